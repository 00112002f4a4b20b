"""What a rack's policy does about its health. Each step returns when to take it again."""

from racksense.processors.racks.domains import Domain
from racksense.processors.racks.health import Health
from racksense.processors.remediation.actions import ActionBook, Proposal
from racksense.processors.remediation.drains import Drains
from racksense.processors.state import NEVER, State
from racksense.schemas.racks import Rack

# A customer has one notice under way at a time.
_NEXT_NOTICE_MS = 5000


class LastNotice(State):
    """What its customer last heard."""

    state: str = "whole"
    faulty_trays: int = 0

    def follow(self, rack: Rack, health: Health, book: ActionBook, now_ms: int) -> int:
        """They hear of a fault, of what comes of it, and of its end. Not of planned work, or of doubts."""
        news = rack.state, sum(tray.state == "faulty" for tray in rack.trays)
        is_over = rack.state == "whole" and not health.recovering
        if rack.customer is None:
            self.state, self.faulty_trays = "whole", 0
        elif news != (self.state, self.faulty_trays) and (
            is_over or (health.faults and rack.state != "unknown")
        ):
            value = f"{rack.state} {rack.usable_gpus}/{rack.gpus} {rack.domain}"
            why = "it is whole again" if is_over else _first_fault(health)
            if not book.propose(
                Proposal("notify_customer", f"customer/{rack.customer}", value, None, why), now_ms
            ):
                return now_ms + _NEXT_NOTICE_MS
            self.state, self.faulty_trays = news
        return NEVER


def apply_policy(
    rack: Rack, domain: Domain, health: Health, drains: Drains, repairer: str | None, cap: int, now_ms: int
) -> int:
    """Drains or resumes it, and puts that into its state."""
    target = f"domain/{domain.name}"
    called_for = bool(health.faults) and rack.policy == "drain"
    if rack.in_repair and rack.policy:  # A free rack has no work to move.
        due_ms = drains.drain(target, domain.hosts, f"{repairer} takes it for repair", now_ms, None)
    elif called_for:
        due_ms = drains.drain(target, domain.hosts, _first_fault(health), now_ms, cap)
    elif rack.objections or rack.in_repair:
        due_ms = drains.keep_out(target, now_ms)
    else:
        due_ms = drains.resume(target, "it is whole, and its firmware matches", now_ms)

    drain = drains.by_target.get(target)
    if drain and drain.is_asked and not drain.out:
        rack.state = "draining"
    elif rack.in_repair or (drain and drain.out):
        rack.state, rack.usable_gpus = "down", 0
    if rack.in_repair:
        rack.reasons.append(f"in repair, by {repairer}")
    if drain and rack.state != "whole":
        rack.reasons.append(f"{drain.action.kind} {drain.action.id} is {drain.action.state}")
    elif called_for:
        rack.reasons.append("its drain waits: the cap on drained racks, or a limit on actions, is reached")
    return due_ms


def _first_fault(health: Health) -> str:
    faulty = [f"{tray.name}: {tray.why}" for tray in health.trays if tray.state == "faulty"] or health.reasons
    return faulty[0] + (f", and {len(faulty) - 1} more" if len(faulty) > 1 else "")
