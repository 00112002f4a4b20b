"""[rules.racks]: what takes a tray out, and who allocates a rack. [rules.drains]: what may be drained."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import Field

from racksense.config.causes import CauseName, CausePattern
from racksense.config.section import Name, Section
from racksense.schemas.racks import NAME

_TRAY_CAUSES = ["gpu_lost", "gpu_memory", "gpu_fault", "host_silent", "leak"]
Hold = Annotated[float, Field(ge=0, le=604_800)]


class OutsideRacks(Section):
    """Racks that another scheduler allocates. They are never reserved."""

    rack: Name = "*"  # a shell-style pattern, for the rack's name or the domain's
    cluster: Name = "*"
    policy: Literal["degrade", "drain"] = "degrade"
    customer: Annotated[str, Field(pattern=f"^{NAME.pattern}$")] = "scheduler"


class RackRules(Section):
    # A critical signal of one of these takes its whole tray out of the usable GPUs.
    tray_causes: Annotated[list[CauseName], Field(max_length=100)] = _TRAY_CAUSES
    # A domain that only its GPUs tell of is not whole with fewer than this.
    discovered_gpus: Annotated[int, Field(ge=0, le=100_000)] = 0
    firmware_mismatch_seconds: Hold = 30
    # After planned work, the next tray of a rolling upgrade has this long to begin.
    firmware_upgrade_seconds: Hold = 600
    outside: Annotated[list[OutsideRacks], Field(max_length=1000)] = []

    def outside_of(self, cluster: str, rack: str, domain: str) -> OutsideRacks | None:
        for entry in self.outside:
            named = fnmatchcase(rack, entry.rack) or fnmatchcase(domain, entry.rack)
            if named and fnmatchcase(cluster, entry.cluster):
                return entry
        return None


class DrainRules(Section):
    # The critical incidents that drain their host.
    causes: Annotated[list[CausePattern], Field(max_length=100)] = []
    # Drained, or about to be, at one time in one cluster. An operator's repair is never held up.
    max_hosts: Annotated[int, Field(ge=0, le=100_000)] = 8
    max_racks: Annotated[int, Field(ge=0, le=100_000)] = 2

    def covers(self, cause: str) -> bool:
        return any(fnmatchcase(cause, pattern) for pattern in self.causes)
