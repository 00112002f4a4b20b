"""What history says of one host at one moment, and what became of each of its signals."""

import math
from typing import NamedTuple

from racksense.config import Config
from racksense.processors.incidents.incident import MAX_EVIDENCE
from racksense.processors.signals import NO_CAUSE
from racksense.queries.stored import choose_run
from racksense.schemas.catalog.sharing import SHAREABLE
from racksense.schemas.control import Command
from racksense.schemas.findings import Event, Incident, Signal, Status
from racksense.sinks.history.recordings import Archive, moment
from racksense.sinks.history.statuses import beginnings
from racksense.sinks.servicenow import LEDGER_FILE
from racksense.sinks.servicenow.listing import Listed, list_tickets
from racksense.times import iso, span
from racksense.tools.silences import VERBS, Silences

RECENT_MS = 3_600_000  # What ended within this time is still shown.
MAX_EVENTS = 20

_ONGOING = ("onset", "raised", "cleared")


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
    by_then = f"time <= {moment(at_ms)}"
    candidates = archive.select(
        f"SELECT DISTINCT run FROM (SELECT run FROM statuses WHERE host = %(host)s AND {by_then}"
        f" UNION ALL SELECT run FROM signals WHERE source = %(host)s AND {by_then}"
        f" UNION ALL SELECT run FROM events WHERE host = %(host)s AND {by_then}) ORDER BY run",
        host=host,
    )
    run = choose_run([row["run"] for row in candidates], run, f"record of {host} by {iso(at_ms)}")
    past = _Past(archive, run, host, at_ms)
    statuses, signals = past.statuses(), past.signals()
    incidents, silences = past.incidents(signals), past.silences()
    ledger_path = config.data_dir / LEDGER_FILE
    listing = list_tickets(config.servicenow, ledger_path) if incidents and ledger_path.is_file() else []
    ledger = {listed.incident: listed for listed in listing}
    fates = []
    for signal in signals:
        fate = _fate(signal, incidents, silences, at_ms)
        if fate.incident:
            fate = fate._replace(ticket=_ticket(fate.incident, ledger))
        fates.append(fate)
    pending = past.declaration() if any(status.status == "pending" for status in statuses) else None
    return Explanation(run, past.with_beginnings(statuses), pending, fates, past.events())


class _Past:
    def __init__(self, archive: Archive, run: str, host: str, at_ms: int) -> None:
        self._archive = archive
        self._names = {"run": run, "host": host}
        self._by_then = f"run = %(run)s AND time <= {moment(at_ms)}"
        self._recent_ms = at_ms - RECENT_MS

    def statuses(self) -> list[Status]:
        latest = (
            f"host = %(host)s AND {self._by_then} ORDER BY time DESC, revision DESC LIMIT 1 BY gpu, instance"
        )
        statuses = self._archive.findings(Status, f"SELECT * FROM statuses WHERE {latest}", **self._names)
        removals = self._archive.findings(
            Event,
            f"SELECT * FROM events WHERE kind IN ('gpu_retired', 'instance_removed') AND {latest}, kind",
            **self._names,
        )
        present = [
            status
            for status in statuses
            if not any(
                (event.gpu == status.gpu and event.time_ms >= status.time_ms)
                and (event.kind == "gpu_retired" or event.instance == status.instance)
                for event in removals
            )
        ]
        return sorted(present, key=lambda status: (status.index or 0, status.gpu, status.instance or 0))

    def with_beginnings(self, statuses: list[Status]) -> list[tuple[Status, int]]:
        rows = self._archive.select(
            "SELECT held_gpu, nullIf(held_slot, -1) AS instance, toUnixTimestamp64Milli(began) AS began_ms"
            f" FROM {beginnings(f'host = %(host)s AND {self._by_then}')}",
            **self._names,
        )
        began_ms = {(row["held_gpu"], row["instance"]): row["began_ms"] for row in rows}
        return [(each, began_ms.get((each.gpu, each.instance)) or each.time_ms) for each in statuses]

    def signals(self) -> list[Signal]:
        latest = self._archive.findings(
            Signal,
            # A switch may be the one that tells of the host's NIC.
            f"SELECT * FROM signals WHERE {self._by_then}"
            " AND (source = %(host)s OR startsWith(device, concat('nic/', %(host)s, '/')))"
            " ORDER BY time DESC, sequence DESC, position DESC LIMIT 1 BY device, rule",
            **self._names,
        )
        shown = [signal for signal in latest if _is_ongoing(signal) or signal.time_ms >= self._recent_ms]
        return sorted(shown, key=lambda signal: (signal.onset_ms, signal.device, signal.rule))

    def incidents(self, signals: list[Signal]) -> list[Incident]:
        """Those that may explain the signals, as they stood. The newest comes first."""
        if not signals:
            return []
        return self._archive.findings(
            Incident,
            f"SELECT * FROM (SELECT * FROM incident_revisions WHERE {self._by_then}"
            " AND cluster IN %(clusters)s ORDER BY id, revision DESC LIMIT 1 BY id)"
            " WHERE (host IS NULL OR host = %(host)s OR arrayExists(e -> e.device IN %(devices)s, evidence))"
            f" AND (action != 'resolve' OR time >= {moment(min(signal.onset_ms for signal in signals))})"
            " ORDER BY time DESC, id",
            clusters=tuple({signal.cluster for signal in signals}),
            devices=tuple({signal.device for signal in signals}),
            **self._names,
        )

    def declaration(self) -> Command | None:
        commands = self._archive.findings(
            Command,
            f"SELECT * FROM decisions WHERE {self._by_then} AND verb = 'lifecycle' AND refusal IS NULL"
            " AND target = concat('host/', %(host)s) ORDER BY sequence DESC LIMIT 1",
            **self._names,
        )
        return next(iter(commands), None)

    def silences(self) -> Silences:
        query = (
            f"SELECT * FROM decisions WHERE {self._by_then} AND verb IN %(verbs)s AND refusal IS NULL"
            " ORDER BY sequence"
        )
        return Silences(self._archive.findings(Command, query, verbs=VERBS, **self._names))

    def events(self) -> list[Event]:
        return self._archive.findings(
            Event,
            f"SELECT * FROM events WHERE host = %(host)s AND {self._by_then}"
            f" AND time >= {moment(self._recent_ms)} ORDER BY time DESC, revision DESC LIMIT {MAX_EVENTS}",
            **self._names,
        )[::-1]


def _is_ongoing(signal: Signal) -> bool:
    # Without a cause there is no recovery to wait for, so `cleared` is its last state.
    return signal.state in _ONGOING and (signal.state, signal.cause) != ("cleared", NO_CAUSE)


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
        if signal.cause in SHAREABLE and _is_ongoing(signal):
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
