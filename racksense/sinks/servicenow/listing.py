"""Each incident's delivery state, for operators."""

from pathlib import Path

from msgspec import Struct

from racksense.config.servicenow import ServiceNowConfig
from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.entry import Entry
from racksense.sinks.servicenow.ledger import read_entries
from racksense.times import iso


class Listed(Struct):
    incident: str
    revision: int
    open: bool
    priority: int
    summary: str
    # `shadow`, `folded`, `waiting`, `rejected` or `delivered`.
    delivery: str
    number: str | None
    waiting_since: str | None
    error: str | None
    # In shadow mode, the fields that would open its ticket.
    would_send: dict[str, str] | None
    # The summary that names it, if the storm limit has kept it from a ticket of its own.
    folded_into: str | None = None


def list_tickets(config: ServiceNowConfig, ledger_path: Path) -> list[Listed]:
    return [_listed(entry, config) for entry in read_entries(ledger_path)]


def _listed(entry: Entry, config: ServiceNowConfig) -> Listed:
    incident = entry.incident
    return Listed(
        incident=incident.id,
        revision=incident.revision,
        open=not entry.ended,
        priority=incident.priority,
        summary=text.headline(incident),
        delivery=entry.progress,
        number=entry.delivery.number,
        waiting_since=iso(entry.waiting_since_ms) if entry.behind else None,
        error=entry.delivery.error,
        would_send=None
        if entry.owed or entry.folded_into
        else text.routing(incident, config) | text.content(incident, config, {}),
        folded_into=entry.folded_into,
    )
