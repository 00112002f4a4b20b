"""The fleet's samples as the Avro messages that its agents would send, encoded column by column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyruhvro

from benchmarks.bench.fleet import GPUS_PER_HOST, Fleet
from racksense.producers.collectors.nvml.gpu import INFO_REPEAT_SECONDS
from racksense.schemas.telemetry import LIVE, Telemetry
from racksense.schemas.versions import newest

CLUSTER = "bench"

_SCHEMA = newest(Telemetry)
_HEADER = b"\xc3\x01" + _SCHEMA.fingerprint
_TELEMETRY = pa.struct(pyruhvro.avro_to_arrow_schema(_SCHEMA.text))
_READING = _TELEMETRY["readings"].type.value_type
_GPU, _NIC = _READING["gpus"].type.value_type, _READING["nics"].type.value_type
_PAUSE = _NIC["priorities"].type.value_type
_HOSTS_AT_ONCE = 250  # Few enough that encoding them never holds up the sending for long.


class Messages:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, count = fleet, fleet.shape.gpus
        self._random = np.random.default_rng(count)  # A fleet that has grown needs new epochs.
        self._epochs = self._random.integers(2**63, size=len(fleet.hosts))
        self._ids = pa.array(fleet.ids)
        self._index = index = np.arange(count) % GPUS_PER_HOST
        self._nic_names = pa.array([f"mlx5_{slot}" for slot in range(GPUS_PER_HOST)]).take(index)
        slots = [f"0000:{0x18 + 0x10 * slot:02x}:00.0" for slot in range(GPUS_PER_HOST)]
        gpu = {
            "model": "NVIDIA H100 80GB HBM3",
            "driver_version": "570.86.15",
            "vbios_version": "96.00.74.00.0D",
            "power_min_limit_watts": 200.0,
            "power_max_limit_watts": 700.0,
        }
        gpus = [gpu | {"serial": f"16529{n:08}", "pci_address": slots[slot]} for n, slot in enumerate(index)]
        self._gpu_info = pa.array(gpus, _GPU["info"].type)
        nic = {"firmware_version": "28.39.1002", "link_layer": "Ethernet"}
        nics = [nic | {"interface": f"ens{n}np0", "nearest_gpus": [slot]} for n, slot in enumerate(slots)]
        self._nic_info = pa.array(nics, _NIC["info"].type).take(index)

    def round(self, start_ms: int) -> Iterator[tuple[int, str, bytes]]:
        """Each host's next message, with its time and its name. They are spread evenly over the round."""
        fleet, hosts = self._fleet, len(self._fleet.hosts)
        interval_ms, steps = fleet.shape.interval_seconds * 1000, fleet.shape.readings_per_message
        times_ms = start_ms + np.arange(hosts) * steps * interval_ms // hosts
        times_ms += self._random.integers(3, size=hosts)
        readings = pa.concat_arrays([self._readings(times_ms - n * interval_ms) for n in range(steps)[::-1]])
        by_host = np.arange(steps * hosts).reshape(steps, hosts).T.ravel()
        telemetry = _records(
            _TELEMETRY,
            hosts,
            readings=_lists(readings.take(by_host), steps),
            run=pa.repeat(LIVE, hosts),
            cluster=pa.repeat(CLUSTER, hosts),
            source=pa.array(fleet.hosts),
            epoch=self._epochs,
            sequence=np.full(hosts, fleet.step // steps),
            interval_ms=np.full(hosts, interval_ms),
        )
        for first in range(0, hosts, _HOSTS_AT_ONCE):
            part = slice(first, min(first + _HOSTS_AT_ONCE, hosts))
            batch = pa.RecordBatch.from_struct_array(telemetry.take(np.arange(part.start, part.stop)))
            (bodies,) = pyruhvro.serialize_record_batch(batch, _SCHEMA.text, 1)
            messages = [_HEADER + body for body in bodies.to_pylist()]
            yield from zip(times_ms[part].tolist(), fleet.hosts[part], messages, strict=True)

    def _readings(self, times_ms: np.ndarray) -> pa.Array:
        fleet, count = self._fleet, self._fleet.shape.gpus
        columns, rows = fleet.advance(), np.arange(count)
        turn = (rows // GPUS_PER_HOST + fleet.step) % (INFO_REPEAT_SECONDS // fleet.shape.interval_seconds)
        with_info = pa.array(rows, mask=(turn > 0) & (fleet.step > 0))
        zeros = np.zeros(count, int)
        columns |= {"hardware_thermal_violation_ns": zeros, "power_brake_violation_ns": zeros}
        info = self._gpu_info.take(with_info)
        gpus = _records(_GPU, count, id=self._ids, index=self._index, info=info, **columns)
        parts = {"gpus": _lists(gpus, GPUS_PER_HOST)}
        if fleet.shape.nics:
            counters = dict.fromkeys(("frames_received", "frames_sent", "received_us", "sent_us"), zeros)
            pauses = _lists(_records(_PAUSE, count, priority=zeros + 3, **counters), 1)
            info = self._nic_info.take(with_info)
            nics = _records(_NIC, count, name=self._nic_names, priorities=pauses, info=info, **fleet.nics())
            parts["nics"] = _lists(nics, GPUS_PER_HOST)
            parts["host"] = _records(_READING["host"].type, len(times_ms), **fleet.host_metrics())
        return _records(_READING, len(times_ms), time_ms=times_ms, **parts)


def _records(kind: pa.StructType, count: int, /, **columns: Any) -> pa.Array:
    """A field that is not given is null, or an empty list."""

    def column(field: pa.Field) -> pa.Array:
        if field.name in columns:
            return pa.array(columns[field.name]).cast(field.type)
        return pa.nulls(count, field.type) if field.nullable else pa.repeat(pa.scalar([], field.type), count)

    return pa.StructArray.from_arrays(list(map(column, kind)), fields=list(kind))


def _lists(items: pa.Array, length: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(items) + 1, length, dtype=np.int32), items)
