"""Which NIC is nearest to each GPU on the PCI bus. Their indexes say nothing about that."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from racksense.producers.collectors.nic import sysfs
from racksense.schemas.names import pci_address

_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")  # VGA and 3D controllers. An NVSwitch is neither.
_HOST_BRIDGE = re.compile(r"pci[0-9a-f]{4,}:[0-9a-f]{2}")
_APART = (0, False)


class Position(NamedTuple):
    route: list[str]  # from the host bridge down to the device itself
    numa_node: int | None

    @classmethod
    def of(cls, device: Path) -> "Position":
        """`device` is its folder under /sys/devices, which is nested as the bridges are."""
        route = [part for part in device.parts if _HOST_BRIDGE.fullmatch(part) or pci_address(part)]
        return cls(route, sysfs.number(device / "numa_node"))

    def nearness(self, other: "Position") -> tuple[int, bool]:
        shared_bridges = len({*self.route} & {*other.route})
        return shared_bridges, self.numa_node is not None and self.numa_node == other.numa_node


def find_gpus(root: Path) -> dict[str, Position]:
    """By PCI address."""
    gpus = {}
    bus = root / "bus/pci/devices"
    for name in sysfs.names_in(bus):
        # A host's controller has a VGA device too.
        if sysfs.text(bus / name / "vendor") == _NVIDIA:
            is_gpu = (sysfs.text(bus / name / "class") or "").startswith(_GPU_CLASSES)
            if is_gpu and (address := pci_address(name)) and (device := sysfs.target(bus / name)):
                gpus[address] = Position.of(device)
    return gpus


def nearest_gpus(nics: Mapping[str, Position], gpus: Mapping[str, Position]) -> dict[str, list[str]]:
    """For each NIC, the GPUs that no other NIC is nearer to. NICs that are equally near share a GPU."""
    nearest: dict[str, list[str]] = {name: [] for name in nics}
    for address, gpu in sorted(gpus.items()):
        nearness = {name: gpu.nearness(nic) for name, nic in nics.items()}
        best = max(nearness.values(), default=_APART)
        if best > _APART or len(nics) == 1:
            for name in nics:
                if nearness[name] == best:
                    nearest[name].append(address)
    return nearest
