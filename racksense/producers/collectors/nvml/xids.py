"""Xids, reported as they happen."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_void_p, cast
from typing import Any

import pynvml as nvml

from racksense.producers.collectors.nvml.device import Device
from racksense.schemas.telemetry import DeviceEvent, Reading
from racksense.times import now_ms

log = logging.getLogger(__name__)

# A storm repeats one Xid thousands of times a second, and the repeats say nothing new.
REPEAT_SECONDS = 1

_WAIT_MS = 500
_NO_INSTANCE = 0xFFFFFFFF
_UNKNOWN_XID = 999


class XidListener:
    def __init__(self, report: Callable[[Reading], None]) -> None:
        self._report = report
        self._events: Any = None
        self._gpus: dict[int | None, tuple[str, str | None]] = {}
        self._reported_at: dict[tuple[object, ...], float] = {}
        self._watching = threading.Event()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="Xids", daemon=True)
        try:
            self._events = nvml.nvmlEventSetCreate()
        except nvml.NVMLError as error:
            log.warning("NVML gives no Xid events: %s", error)
        else:
            self._thread.start()

    def watch(self, device: Device, gpu: str, pci_address: str | None) -> None:
        if self._events is None:
            return
        self._gpus[_address(device._as_parameter_)] = (gpu, pci_address)
        try:
            nvml.nvmlDeviceRegisterEvents(device, nvml.nvmlEventTypeXidCriticalError, self._events)
        except nvml.NVMLError as error:
            log.warning("NVML gives no Xid events for %s: %s", gpu, error)
        else:
            self._watching.set()

    def close(self, *, wait: bool) -> None:
        self._stop.set()
        self._watching.set()
        if wait and self._events is not None:
            self._thread.join()
            with suppress(nvml.NVMLError):
                nvml.nvmlEventSetFree(self._events)

    def _listen(self) -> None:
        self._watching.wait()
        while not self._stop.is_set():
            try:
                self._tell(nvml.nvmlEventSetWait_v2(self._events, _WAIT_MS))
            except nvml.NVMLError as error:
                # With a lost GPU in the set, a wait can fail at once, again and again.
                if error.value != nvml.NVML_ERROR_TIMEOUT:
                    self._stop.wait(_WAIT_MS / 1000)

    def _tell(self, data: Any) -> None:
        address, code, instance = key = (_address(data.device), data.eventData, data.gpuInstanceId)
        if (now := time.monotonic()) - self._reported_at.get(key, -math.inf) < REPEAT_SECONDS:
            return
        recent = {each: at for each, at in self._reported_at.items() if now - at < REPEAT_SECONDS}
        self._reported_at = recent | {key: now}
        gpu, pci_address = self._gpus.get(address, (None, None))
        event = DeviceEvent(
            kind="xid",
            origin="nvml",
            code=code if code < _UNKNOWN_XID else None,
            gpu=gpu,
            pci_address=pci_address,
            instance=None if instance == _NO_INSTANCE else instance,
        )
        self._report(Reading(now_ms(), events=[event]))


def _address(handle: Any) -> int | None:
    return cast(handle, c_void_p).value
