"""The state of a ticket, as it is published for the history and the console."""

from urllib.parse import quote

from msgspec.structs import replace

from racksense.schemas.tickets import TicketState
from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.entry import Entry
from racksense.sinks.servicenow.ticket import CANCELLED, CLOSED, IN_PROGRESS, NEW, ON_HOLD, RESOLVED

_STATE_NAMES: dict[str | None, str] = {
    NEW: "new",
    IN_PROGRESS: "in_progress",
    ON_HOLD: "on_hold",
    RESOLVED: "resolved",
    CLOSED: "closed",
    CANCELLED: "cancelled",
}


def next_state(entry: Entry, last: TicketState | None, now_ms: int) -> TicketState | None:
    """None if nothing has changed since `last`."""
    delivery = entry.delivery
    state = TicketState(
        run=entry.incident.run,
        incident=entry.incident.id,
        # From the clock, so that a ledger which was lost and rebuilt still has the last word.
        revision=max(now_ms, last.revision + 1 if last else 0),
        time_ms=now_ms,
        summary=text.headline(entry.incident),
        delivery=entry.progress,
        number=delivery.number,
        url=delivery.sys_id and f"{delivery.instance_url}/incident.do?sys_id={quote(delivery.sys_id, '')}",
        state=_STATE_NAMES.get(delivery.state, delivery.state),
        waiting_since_ms=entry.waiting_since_ms if entry.behind else None,
        error=delivery.error,
        folded_into=entry.folded_into,
    )
    return None if last and replace(state, revision=last.revision, time_ms=last.time_ms) == last else state
