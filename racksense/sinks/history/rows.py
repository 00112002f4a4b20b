"""Records to Arrow tables, column by column.

To keep a new kind of sample: add its table in a migration, and name it in SAMPLE_TABLES and in _PARTS.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from racksense.schemas.actions import Action
from racksense.schemas.control import Command, Decision
from racksense.schemas.fabric import (
    BgpSample,
    NicInfo,
    NicSample,
    PauseSample,
    PortSample,
    QueueSample,
    SwitchSample,
)
from racksense.schemas.facility import BankSample, Firmware, PartSample, PduSample
from racksense.schemas.findings import Event, Incident, Report, Signal, Status
from racksense.schemas.racks import Rack
from racksense.schemas.telemetry import DeviceEvent, GpuInfo, GpuSample, HostSample, MigSample, Telemetry
from racksense.schemas.tickets import TicketState
from racksense.schemas.topics import Record
from racksense.sinks.history.layout import Table

_TIME = pa.timestamp("ms", "UTC")
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
# Moments are DateTime64 columns, which need no unit in their name.
_MOMENTS = {
    "time_ms": "time",
    "onset_ms": "onset",
    "since_ms": "since",
    "boot_time_ms": "boot_time",
    "expires_ms": "expires",
    "heard_ms": "heard",
    "waiting_since_ms": "waiting_since",
}


class Shape(NamedTuple):
    """A table's row: a record's fields, and the context that the record came in."""

    record: type[msgspec.Struct]
    context: dict[str, Any] = {}
    renamed: dict[str, str | None] = {}
    """Fields whose column has another name, or (None) that are kept in another table."""

    def fields(self) -> list[tuple[str | None, Any]]:
        """The column and Python type of each of the record's fields."""
        names = _MOMENTS | self.renamed
        return [
            (names.get(field.name, field.name), field.type) for field in msgspec.structs.fields(self.record)
        ]


def _reading(source: str, **devices: type) -> dict[str, Any]:
    """A sample's context. `source` names the column of what reported it."""
    moment = {"time": int, "interval_ms": int, "clock_error_ms": int}
    return {"run": str, "cluster": str, source: str} | moment | devices


# Their rows are told apart by the batch that brought them.
SAMPLE_TABLES = {
    "gpu_samples": Shape(
        GpuSample, _reading("host"), {"id": "gpu", "instances": "mig_enabled", "info": None}
    ),
    "mig_samples": Shape(MigSample, _reading("host", gpu=str, index=int)),
    "host_samples": Shape(HostSample, _reading("host")),
    "gpu_info": Shape(GpuInfo, _reading("host", gpu=str, index=int)),
    "device_events": Shape(DeviceEvent, _reading("host")),
    "nic_samples": Shape(NicSample, _reading("host"), {"name": "nic", "priorities": None, "info": None}),
    "pause_samples": Shape(PauseSample, _reading("host", nic=str)),
    "nic_info": Shape(NicInfo, _reading("host", nic=str)),
    "switch_samples": Shape(SwitchSample, _reading("switch")),
    "port_samples": Shape(PortSample, _reading("switch"), {"name": "port", "queues": None}),
    "queue_samples": Shape(QueueSample, _reading("switch", port=str)),
    "bgp_samples": Shape(BgpSample, _reading("switch")),
    "pdu_samples": Shape(PduSample, _reading("pdu")),
    "bank_samples": Shape(BankSample, _reading("pdu"), {"name": "bank"}),
    "part_samples": Shape(PartSample, _reading("source"), {"name": "part"}),
    "firmware": Shape(Firmware, _reading("source")),
}
# The table for each field of a Reading.
_PARTS = {
    "gpus": "gpu_samples",
    "host": "host_samples",
    "events": "device_events",
    "nics": "nic_samples",
    "switch": "switch_samples",
    "ports": "port_samples",
    "bgp_sessions": "bgp_samples",
    "pdu": "pdu_samples",
    "banks": "bank_samples",
    "parts": "part_samples",
    "firmware": "firmware",
}
# Their rows carry an identity, so a second copy replaces the first.
FINDING_TABLES = {
    "statuses": Shape(Status),
    "events": Shape(Event),
    "signals": Shape(Signal, {"run": str, "partition": int, "sequence": int, "position": int}),
    "decisions": Shape(Command, {"run": str, "sequence": int, "refusal": str}),
    "incident_revisions": Shape(Incident),
    "ticket_revisions": Shape(TicketState),
    "action_revisions": Shape(Action),
    # Firmware has a table of its own.
    "rack_revisions": Shape(Rack, renamed={"trays": None}),
}
_PLAIN_RECORDS = {
    Status: "statuses",
    Event: "events",
    Incident: "incident_revisions",
    TicketState: "ticket_revisions",
    Action: "action_revisions",
    Rack: "rack_revisions",
}


class Rows:
    """The rows of one insert into each table."""

    def __init__(self) -> None:
        # Records that share their context stay together: a context is converted once, then repeated.
        self._groups: dict[str, list[tuple[str, tuple[Any, ...], Sequence[Any]]]] = defaultdict(list)

    def __contains__(self, name: str) -> bool:
        return name in self._groups

    def add(self, stream: str, record: Record) -> None:
        if isinstance(record, Telemetry):
            self._add_telemetry(stream, record)
        elif isinstance(record, Report):
            for position, signal in enumerate(record.signals):
                context = (record.run, record.partition, record.sequence, position)
                self._groups["signals"].append((stream, context, [signal]))
        elif isinstance(record, Decision):
            decided = (record.run, record.sequence, record.refusal)
            self._groups["decisions"].append((stream, decided, [record.command]))
        elif name := _PLAIN_RECORDS.get(type(record)):
            self._groups[name].append((stream, (), [record]))

    def _add_telemetry(self, stream: str, telemetry: Telemetry) -> None:
        groups, source = self._groups, (telemetry.run, telemetry.cluster, telemetry.source)
        for reading in telemetry.readings:
            context = (*source, reading.time_ms, telemetry.interval_ms, telemetry.clock_error_ms)
            for field, name in _PARTS.items():
                if part := getattr(reading, field):
                    groups[name].append((stream, context, part if isinstance(part, list) else [part]))
            for gpu in reading.gpus:
                if gpu.instances:
                    groups["mig_samples"].append((stream, (*context, gpu.id, gpu.index), gpu.instances))
                if gpu.info:
                    groups["gpu_info"].append((stream, (*context, gpu.id, gpu.index), [gpu.info]))
            for nic in reading.nics:
                if nic.priorities:
                    groups["pause_samples"].append((stream, (*context, nic.name), nic.priorities))
                if nic.info:
                    groups["nic_info"].append((stream, (*context, nic.name), [nic.info]))
            for port in reading.ports:
                if port.queues:
                    groups["queue_samples"].append((stream, (*context, port.name), port.queues))

    def arrow(self, name: str, table: Table, loaded_ms: int) -> Any:
        shape = (SAMPLE_TABLES | FINDING_TABLES)[name]
        streams, contexts, members = zip(*self._groups[name], strict=True)
        group_of_row = pa.array(np.repeat(np.arange(len(members)), list(map(len, members))))
        columns = {
            "stream": pa.array(streams).take(group_of_row),
            "loaded": pa.repeat(pa.scalar(loaded_ms, _TIME), len(group_of_row)),
        }
        for (column, kind), values in zip(shape.context.items(), zip(*contexts, strict=True), strict=True):
            columns[column] = _array(values, kind, table.columns[column]).take(group_of_row)
        for (field, kind), cells in zip(shape.fields(), _by_field(members), strict=True):
            if field is not None:
                columns[field] = _array(cells, kind, table.columns[field])
        return pa.table(columns)


def _by_field(members: Sequence[Sequence[msgspec.Struct]]) -> Iterator[Sequence[Any]]:
    # Slicing one flat list is faster than zip(*rows), and keeps no tuples for the collector to walk.
    values: list[Any] = []
    for records in members:
        for record in records:
            values += astuple(record)
    width = len(members[0][0].__struct_fields__)
    return (values[field::width] for field in range(width))


def _array(values: Sequence[Any], annotation: Any, column_type: str) -> Any:
    if column_type == "Bool":  # Also for a field of which only its presence is kept.
        return pa.array(list(map(bool, values)) if annotation is bool else [v is not None for v in values])
    if column_type.startswith("Array(Tuple"):
        return pa.array([list(map(astuple, items)) for items in values], _arrow_type(annotation))
    array = pa.array(values, _TIME if "DateTime64" in column_type else _arrow_type(annotation))
    if "Decimal(9, 3)" in column_type:
        # ClickHouse would truncate, and turn 65.1 into 65.099.
        return pc.round(pc.multiply(array, 1000)).cast(pa.int32()).view(pa.decimal32(9, 3))
    return array


@cache
def _arrow_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if get_origin(annotation) is list:
        return pa.list_(_arrow_type(get_args(annotation)[0]))
    if optional := get_args(annotation):
        return _arrow_type(optional[0])
    fields = Shape(annotation).fields()
    return pa.struct(
        [(name, _TIME if name in _MOMENTS.values() else _arrow_type(kind)) for name, kind in fields]
    )
