"""What history says of one host at one moment, and what became of each of its signals."""

import math
from typing import NamedTuple

from racksense.config import Config
from racksense.processors.incidents.incident import MAX_EVIDENCE
from racksense.processors.signals import NO_CAUSE
from racksense.queries.host_past import HostPast, is_ongoing, runs_with_host
from racksense.queries.recordings import Archive
from racksense.queries.stored import choose_run
from racksense.schemas.catalog.sharing import SHAREABLE
from racksense.schemas.control import Command
from racksense.schemas.findings import Event, Incident, Signal, Status
from racksense.sinks.servicenow import LEDGER_FILE
from racksense.sinks.servicenow.listing import Listed, list_tickets
from racksense.times import iso, span
from racksense.tools.silences import VERBS, Silences


class Ticket(NamedTuple):
    """As it stands now, since the ledger keeps no past."""

    delivery: str  # delivered, waiting, folded, shadow or unknown
    number: str | None
    why: str


class Fate(NamedTuple):
    signal: Signal
    verdict: str  # opened, merged, silenced, waiting, immature, lapsed, no_incident or unclaimed
    why: str
    incident: Incident | None = None
    ticket: Ticket | None = None


class Explanation(NamedTuple):
    run: str
    statuses: list[tuple[Status, int]]  # each with the time when its status or reasons last changed
    # While the host is pending: who declared it. Its faults then show in statuses, but raise no signal.
    pending: Command | None
    fates: list[Fate]
    events: list[Event]


def explain(archive: Archive, config: Config, host: str, at_ms: int, run: str | None = None) -> Explanation:
    run = choose_run(runs_with_host(archive, host, at_ms), run, f"record of {host} by {iso(at_ms)}")
    past = HostPast(archive, run, host, at_ms)
    statuses, signals = past.statuses(), past.signals()
    incidents, silences = past.incidents(signals), Silences(past.commands(VERBS))
    ledger_path = config.data_dir / LEDGER_FILE
    listing = list_tickets(config.servicenow, ledger_path) if incidents and ledger_path.is_file() else []
    ledger = {listed.incident: listed for listed in listing}
    fates = []
    for signal in signals:
        fate = _fate(signal, incidents, silences, at_ms)
        if fate.incident:
            fate = fate._replace(ticket=_ticket(fate.incident, ledger))
        fates.append(fate)
    pending = past.declaration() if any(status.status == "pending" for status, _ in statuses) else None
    return Explanation(run, statuses, pending, fates, past.events())


def _fate(signal: Signal, incidents: list[Incident], silences: Silences, at_ms: int) -> Fate:
    if signal.state == "onset":
        lasted = span((at_ms - signal.onset_ms) / 1000)
        return Fate(signal, "immature", f"held back: its streak is {lasted} old, less than the rule asks for")
    if signal.state == "lapsed":
        lasted = span((signal.time_ms - signal.onset_ms) / 1000)
        return Fate(signal, "lapsed", f"held back: its streak ended after {lasted}, before it matured")
    if signal.cause == NO_CAUSE:
        return Fate(signal, "no_incident", "held back: this rule is recorded, but opens no incident")
    own = _incident_of(signal, incidents)
    if own is None:
        if silencing := silences.over(signal, at_ms):
            command, silence = silencing
            note = f" ({command.note})" if command.note else ""
            held = f"{command.issued_by} silenced {command.target} until {iso(silence.until_ms)}{note}"
            return Fate(signal, "silenced", f"held back: {held}")
        if signal.cause in SHAREABLE and is_ongoing(signal):
            return Fate(signal, "waiting", "held back: waiting for related signals that may share its cause")
        return Fate(signal, "unclaimed", "no incident in the history names it by then")

    incident = _survivor(own, incidents)
    first = incident.evidence[0]
    state = f"resolved as {incident.resolution}".replace("_", " ") if incident.action == "resolve" else "open"
    named = f"{incident.id} ({incident.summary}; P{incident.priority}, {state})"
    if incident is not own:
        return Fate(signal, "merged", f"its incident {own.id} was merged into {named}", incident)
    if (first.device, first.rule) == (signal.device, signal.rule):
        return Fate(signal, "opened", f"opened {named}", incident)
    return Fate(signal, "merged", f"merged into {named}, as {incident.cause} at {incident.culprit}", incident)


def _incident_of(signal: Signal, incidents: list[Incident]) -> Incident | None:
    def closeness(incident: Incident) -> int:
        named = {(evidence.device, evidence.rule) for evidence in incident.evidence}
        if (signal.device, signal.rule) in named:
            return 3
        # New evidence is published a little later, and only the first of a crowd are listed.
        if (incident.cause, incident.culprit) == (signal.cause, signal.device):
            return 2
        rules = {rule.partition(" ")[0] for _, rule in named}  # A port's rule is followed by its name.
        return int(len(named) >= MAX_EVIDENCE and signal.rule.partition(" ")[0] in rules)

    def ended_ms(incident: Incident) -> float:
        survivor = _survivor(incident, incidents)
        return survivor.time_ms if survivor.action == "resolve" else math.inf

    began_ms = signal.time_ms if signal.state == "raised" else signal.onset_ms
    possible = [incident for incident in incidents if closeness(incident) and ended_ms(incident) > began_ms]
    # A duplicate comes before the incident that took it over, since it tells more of the story.
    return max(
        possible, key=lambda each: (ended_ms(each), bool(each.duplicate_of), closeness(each)), default=None
    )


def _survivor(incident: Incident, incidents: list[Incident]) -> Incident:
    """Itself, or the one that it was merged into in the end."""
    by_id = {other.id: other for other in incidents} if incident.duplicate_of else {}
    while merged_into := by_id.pop(incident.duplicate_of or "", None):
        incident = merged_into
    return incident


def _ticket(incident: Incident, ledger: dict[str, Listed]) -> Ticket:
    listed = ledger.get(incident.id)
    if not incident.deliverable:
        return Ticket("shadow", None, "no ticket: a replay opens none without --deliver")
    if listed is None:
        return Ticket("unknown", None, "its ticket is not in this data directory's ledger")
    if listed.folded_into:
        summary = ledger.get(listed.folded_into)
        named = f"ticket {summary.number}" if summary and summary.number else f"summary {listed.folded_into}"
        outlook = "it gets its own when there is room" if listed.open else "it ended there"
        return Ticket("folded", None, f"no ticket: the storm limit folded it into {named}; {outlook}")
    if listed.delivery == "shadow":
        return Ticket("shadow", None, "no ticket: shadow mode, as no [[servicenow.deliver]] entry covers it")
    ticket = f"ticket {listed.number}" if listed.number else "its ticket"
    if listed.delivery == "waiting":
        cause = f": {listed.error}" if listed.error else ""
        return Ticket("waiting", listed.number, f"{ticket} waits for ServiceNow{cause}")
    return Ticket("delivered", listed.number, ticket)
