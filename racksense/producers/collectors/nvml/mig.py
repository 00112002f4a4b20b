"""A GPU's MIG instances, with their utilisation where GPM can tell it (Hopper and later)."""

import re
import time
from contextlib import suppress
from typing import Any

import pynvml as nvml

from racksense.producers.collectors.nvml.device import Device
from racksense.producers.collectors.nvml.values import read_memory
from racksense.schemas.plausible import scrub
from racksense.schemas.telemetry import MigSample

# From "NVIDIA H100 80GB HBM3 MIG 1c.3g.40gb", without the compute instance's share.
_PROFILE = re.compile(r"MIG (?:\d+c\.)?(\S+)$")
_MAX_SLOTS = 64
# GPM needs its two samples further apart than this.
_GPM_GAP_SECONDS = 0.1


class Instances:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._meters: dict[tuple[int, str | None], _Meter] = {}

    def read(self) -> list[MigSample] | None:
        mode = self._device.ask(nvml.nvmlDeviceGetMigMode)
        samples = self._list() if mode and mode[0] == nvml.NVML_DEVICE_MIG_ENABLE else None
        present = {(sample.instance, sample.profile): sample for sample in samples or ()}
        for key in self._meters.keys() - present.keys():
            self._meters.pop(key).close()
        for key, sample in present.items():
            sample.utilization_percent = self._device.ask(self._utilization, key)
            scrub(sample)
        return samples

    def close(self) -> None:
        while self._meters:
            self._meters.popitem()[1].close()

    def _list(self) -> list[MigSample]:
        samples: dict[int, MigSample] = {}
        for slot in range(min(self._device.ask(nvml.nvmlDeviceGetMaxMigDeviceCount) or 0, _MAX_SLOTS)):
            # Handles are reused for other instances, so none is kept.
            if (handle := self._device.ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, slot)) is None:
                continue
            device = Device(handle)
            # A GPU instance has a handle for each of its compute instances.
            if (instance := device.ask(nvml.nvmlDeviceGetGpuInstanceId)) is None or instance in samples:
                continue
            profile = _PROFILE.search(device.ask(nvml.nvmlDeviceGetName) or "")
            samples[instance] = MigSample(instance, profile[1] if profile else None)
            read_memory(device, samples[instance])
        return [samples[instance] for instance in sorted(samples)]

    def _utilization(self, device: Device, key: tuple[int, str | None]) -> float | None:
        if key not in self._meters:
            if not nvml.nvmlGpmQueryDeviceSupport(device).isSupportedDevice:
                raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)
            self._meters[key] = _Meter()
        return self._meters[key].read(device, key[0])


class _Meter:
    """One instance's busy share, between this reading and the last."""

    def __init__(self) -> None:
        self._older: Any = nvml.nvmlGpmSampleAlloc()
        self._newer: Any = nvml.nvmlGpmSampleAlloc()
        self._taken_at: float | None = None
        self._percent: float | None = None

    def read(self, device: Device, instance: int) -> float | None:
        if self._taken_at is not None and time.monotonic() - self._taken_at <= _GPM_GAP_SECONDS:
            return self._percent
        nvml.nvmlGpmMigSampleGet(device, instance, self._older)
        self._older, self._newer = self._newer, self._older
        first, self._taken_at, self._percent = self._taken_at is None, time.monotonic(), None
        if not first:
            request = nvml.c_nvmlGpmMetricsGet_t(
                nvml.NVML_GPM_METRICS_GET_VERSION, 1, self._older, self._newer
            )
            request.metrics[0].metricId = nvml.NVML_GPM_METRIC_GRAPHICS_UTIL
            metric = nvml.nvmlGpmMetricsGet(request).metrics[0]
            self._percent = None if metric.nvmlReturn else round(metric.value, 1)
        return self._percent

    def close(self) -> None:
        for sample in (self._older, self._newer):
            with suppress(nvml.NVMLError):
                nvml.nvmlGpmSampleFree(sample)
