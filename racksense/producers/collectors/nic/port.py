"""One port of an RDMA device: its files in sysfs, and the statistics of its network interfaces."""

import math
import re
import time
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from racksense.producers.collectors.nic import names, sysfs
from racksense.producers.collectors.nic.ethtool import Statistics
from racksense.producers.collectors.nic.tally import Tally
from racksense.schemas.fabric import NicInfo, NicSample
from racksense.schemas.names import pci_address
from racksense.schemas.plausible import scrub

SURVEY_SECONDS = 60
INFO_SECONDS = 300

_COUNTER_FOLDERS = ("counters", "counters_ext", "hw_counters")
_REPRESENTOR = re.compile(r"(c\d+)?pf\d+.*")  # It stands for a virtual function on the NIC's own switch.


class Port:
    def __init__(self, device: Path, number: int) -> None:
        """`device` is in /sys/class/infiniband."""
        self._device = device
        self._number = number
        self._folder = device / "ports" / str(number)
        self._tally = Tally(device.name if number == 1 else f"{device.name}:{number}")
        self._files: dict[str, Path] = {}
        self._interfaces: dict[str, Statistics] = {}
        self._bond: _Bond | None = None
        self._info = NicInfo()
        self._sent_info: NicInfo | None = None
        self._surveyed_at = self._info_sent_at = -math.inf

    def read(self, nearest_gpus: list[str]) -> NicSample:
        now = time.monotonic()
        if now - self._surveyed_at >= SURVEY_SECONDS:
            self._surveyed_at = now
            self._survey()
        # Where both have a name, as `tx_bytes`, only the one in sysfs is about RDMA.
        raw: dict[str, Any] = self._statistics()
        raw |= {name: sysfs.number(path) for name, path in self._files.items()}
        raw[names.RATE] = names.rate_gigabits(sysfs.text(self._folder / names.RATE) or "")
        for name in ("state", "phys_state"):
            raw[name] = names.link_up(name, sysfs.text(self._folder / name) or "")
            if raw[name] is not None:
                break
        sample = self._tally.sample(raw)
        for part in (sample, *(sample.priorities or ())):
            scrub(part)
        info = replace(self._info, nearest_gpus=nearest_gpus)
        if info != self._sent_info or now - self._info_sent_at >= INFO_SECONDS:
            sample.info = self._sent_info = info
            self._info_sent_at = now
        return sample

    def _statistics(self) -> dict[str, int]:
        members = {name: statistics.read() for name, statistics in self._interfaces.items()}
        return self._bond.add(members) if self._bond else next(iter(members.values()), {})

    def _survey(self) -> None:
        self._files = {
            name: self._folder / folder / name
            for folder in _COUNTER_FOLDERS
            for name in sysfs.names_in(self._folder / folder)
            if name in names.COUNTERS
        }
        interface = self._interface()
        function = sysfs.target(self._device / "device")
        self._info = NicInfo(
            firmware_version=sysfs.text(self._device / "fw_ver"),
            board_id=sysfs.text(self._device / "board_id"),
            pci_address=pci_address(function.name) if function else None,
            interface=interface.name if interface else None,
            link_layer=sysfs.text(self._folder / "link_layer"),
            guid=_guid(self._device),
        )
        # Those of an IP-over-InfiniBand interface say nothing of RDMA.
        members = _bonded(interface) if interface and self._info.link_layer != "InfiniBand" else []
        self._interfaces = {
            name: self._interfaces.get(name) or Statistics(name, names.COUNTERS) for name in members
        }
        for statistics in self._interfaces.values():
            statistics.forget_names()
        if len(members) > 1 and self._bond is None:
            self._bond = _Bond()

    def _interface(self) -> Path | None:
        net = self._device / "device/net"
        # The shortest name, because a child such as ib0.8001 is listed beside its parent.
        found = [
            net / name
            for name in sorted(sysfs.names_in(net), key=len)
            if not _REPRESENTOR.fullmatch(sysfs.text(net / name / "phys_port_name") or "")
        ]
        own = [path for path in found if (sysfs.number(path / "dev_port") or 0) == self._number - 1]
        return next(iter(own or (found if self._number == 1 else ())), None)


def _guid(device: Path) -> str | None:
    """A virtual function that has not been given one reads all zeros."""
    guid = sysfs.text(device / "node_guid") or ""
    return guid if guid.strip("0:") else None


def _bonded(interface: Path) -> list[str]:
    """The interface, and those in a bond with it that have left their RDMA traffic to its device."""
    bond = interface / "master"
    others = [
        name
        for name in (sysfs.text(bond / "bonding/slaves") or "").split()
        if name != interface.name and not sysfs.names_in(bond / f"lower_{name}/device/infiniband")
    ]
    return [interface.name, *others]


class _Bond:
    """Its members' counters as one. A member that joins, leaves or is reset moves none of them."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], int] = {}
        self._totals: dict[str, int] = {}

    def add(self, members: dict[str, dict[str, int]]) -> dict[str, int]:
        totals: dict[str, int] = {}
        for member, values in members.items():
            for name, value in values.items():
                last = self._last.get((member, name), value if name in self._totals else 0)
                totals[name] = totals.get(name, self._totals.get(name, 0)) + max(value - last, 0)
                self._last[member, name] = value
        self._totals |= totals
        return totals
