"""A host's RDMA NICs."""

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from racksense.producers.collectors.lane import Lane
from racksense.producers.collectors.nic import sysfs
from racksense.producers.collectors.nic.affinity import Position, find_gpus, nearest_gpus
from racksense.producers.collectors.nic.port import INFO_SECONDS, Port
from racksense.producers.sampler import Collector
from racksense.schemas.fabric import NicSample
from racksense.schemas.telemetry import Reading
from racksense.times import now_ms

log = logging.getLogger(__name__)

MAX_DEVICES = 64
MAX_PORTS = 4  # In switchdev mode, a device has a further port for each virtual function.
_STUCK_SECONDS = 5


class NicCollector(Collector):
    """Most reads wait for a NIC's firmware, so each device has a lane: one that hangs silences no other."""

    name = "NICs"

    def __init__(self, host: str, sysfs_root: Path) -> None:
        super().__init__(host)
        self._root = sysfs_root
        self._folder = sysfs_root / "class/infiniband"
        self._listed: list[str] = []
        self._surveyed_at = -math.inf
        self._devices: dict[str, _Device] = {}
        self._nearest_gpus: dict[str, list[str]] = {}

    def read(self, deadline: float) -> Reading | None:
        listed = sysfs.names_in(self._folder)
        if listed != self._listed or (listed and time.monotonic() - self._surveyed_at >= INFO_SECONDS):
            self._listed, self._surveyed_at = listed, time.monotonic()
            self._survey()
        for name, device in self._devices.items():
            device.lane.ask(partial(device.read, self._nearest_gpus.get(name, [])), deadline)
        nics = [nic for device in self._devices.values() for nic in device.answer()]
        return Reading(now_ms(), nics=nics) if nics else None

    def close(self) -> None:
        for device in self._devices.values():
            device.lane.close(0)

    def _survey(self) -> None:
        functions = {name: sysfs.target(self._folder / name / "device") for name in self._listed}
        known = set(functions.values())
        # A virtual or sub-function shares its parent's link, which would be counted again.
        kept = [
            name
            for name, function in functions.items()
            if function is None or (sysfs.target(function / "physfn") or function.parent) not in known
        ]
        if len(kept) > MAX_DEVICES > len(self._devices):
            log.warning("only %d of this host's %d RDMA devices are read", MAX_DEVICES, len(kept))
        earlier, late = self._devices, partial(self._report, self.source)
        self._devices = {
            name: earlier.get(name) or _Device(self._folder / name, late) for name in kept[:MAX_DEVICES]
        }
        for gone in earlier.keys() - self._devices.keys():
            earlier[gone].lane.close(0)
        positions = {name: Position.of(path) for name in self._devices if (path := functions[name])}
        self._nearest_gpus = nearest_gpus(positions, find_gpus(self._root))


class _Device:
    def __init__(self, folder: Path, late: Callable[[Reading], None]) -> None:
        self.lane = Lane(f"NIC {folder.name}", late)
        self._folder = folder
        self._ports: dict[int, Port] = {}
        self._stuck = False

    def read(self, nearest_gpus: list[str]) -> Reading | None:
        if not self._ports:  # A device is listed a moment before its ports are.
            numbers = sorted(int(name) for name in sysfs.names_in(self._folder / "ports") if name.isdecimal())
            self._ports = {number: Port(self._folder, number) for number in numbers[:MAX_PORTS] if number}
        nics = [port.read(nearest_gpus) for port in self._ports.values()]
        return Reading(now_ms(), nics=nics) if nics else None

    def answer(self) -> list[NicSample]:
        reading = self.lane.answer()
        was_stuck, self._stuck = self._stuck, self.lane.busy_seconds() > _STUCK_SECONDS
        if self._stuck and not was_stuck:
            log.warning("NIC %s does not answer; it is asked again once it has", self._folder.name)
        return reading.nics if reading else []
