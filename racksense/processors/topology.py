"""What is part of what in one cluster, as its agents have discovered it."""

from racksense.schemas.findings import GpuSlot


class Topology:
    """Nodes are named as culprits are: gpu/ID, host/NAME, cluster/NAME."""

    def __init__(self, cluster: str, rosters: dict[str, list[GpuSlot]]) -> None:
        self._cluster = f"cluster/{cluster}"
        self._rosters = rosters

    def groups(self, device: str, host: str) -> list[str]:
        """The device itself and all that it is part of, narrowest first."""
        return list(dict.fromkeys([device, f"host/{host}", self._cluster]))

    def size(self, group: str, member_kind: str) -> int:
        if member_kind == "host":
            return len(self._rosters)
        return len(self._rosters.get(group.removeprefix("host/"), ()))

    def gpus(self, device: str, host: str) -> list[GpuSlot]:
        """The GPUs that a fault of this device touches."""
        kind, _, name = device.partition("/")
        roster = self._rosters.get(host, [])
        if kind == "gpu":
            return [slot for slot in roster if slot.id == name] or [GpuSlot(name, host)]
        return roster
