"""Parts of the fleet whose faults are recorded, but open no incident for now."""

from racksense.processors.faults import Fault
from racksense.processors.state import State


class Holds(State):
    # For each node of the topology: what holds it, and until when.
    until_ms: dict[str, dict[str, int]] = {}

    def set(self, node: str, why: str, until_ms: int) -> None:
        self.until_ms.setdefault(node, {})[why] = until_ms

    def forget_expired(self, now_ms: int) -> None:
        self.until_ms = {
            node: lasting
            for node, holds in self.until_ms.items()
            if (lasting := {why: until_ms for why, until_ms in holds.items() if until_ms > now_ms})
        }

    def end_ms(self, fault: Fault) -> int:
        """When the last hold on it ends; 0 if there is none."""
        return max(
            (until_ms for node in fault.groups for until_ms in self.until_ms.get(node, {}).values()),
            default=0,
        )
