"""How far an incident's ticket has got."""

from msgspec import Struct

DELIVERIES = ("shadow", "folded", "waiting", "rejected", "delivered")


class TicketState(Struct):
    """An incident's ticket, sent at each change. Each revision is whole: keep the highest."""

    run: str
    """`live`, or the name of a replay."""
    incident: str
    """The incident's id, or that of a storm's summary. Also the message's key."""
    revision: int
    """Rises with each change, with gaps."""
    time_ms: int
    """When this revision came about, by the wall clock."""
    summary: str
    """The title that racksense gives it. May hold text from the device."""
    delivery: str
    """`shadow` (nothing is sent), `folded` (held by the storm limit), `waiting`, `rejected` (ServiceNow
    refused its last change, which is tried again) or `delivered` (it is in step with the incident)."""
    number: str | None = None
    """Such as INC0010001; null until ServiceNow has it."""
    url: str | None = None
    """Its page in ServiceNow."""
    state: str | None = None
    """As last seen there: `new`, `in_progress`, `on_hold`, `resolved`, `closed`, `cancelled`, or the
    instance's own code."""
    waiting_since_ms: int | None = None
    """Since when it has been behind its incident."""
    error: str | None = None
    """Why the last try failed. May hold text from ServiceNow."""
    folded_into: str | None = None
    """The `incident` of the summary that names it."""
