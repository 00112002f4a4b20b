"""The outcome against what should have been. Each check gives, for each kind of failure, its cases."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from racksense.config.servicenow import ServiceNowConfig
from racksense.schemas.findings import Event, Incident, Report, Status
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Record
from racksense.sinks.history import History
from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.entry import Entry
from racksense.sinks.servicenow.ticket import CANCELLED, CLOSED, RESOLVED, Stamp

Failures = dict[str, list[object]]
Ticket = Mapping[str, Any]

_MINUTE_MS, _HOUR_MS = 60_000, 3_600_000
_BUCKETS = {"_1m": _MINUTE_MS, "_1h": _HOUR_MS}


def latest(incidents: Iterable[Incident]) -> dict[str, Incident]:
    return {each.id: each for each in sorted(incidents, key=lambda each: each.revision)}


@dataclass
class TicketCheck:
    expected: Mapping[str, bool]  # for each incident of the undisturbed run, whether it is still open
    names: Mapping[str, str]  # what `expected` calls each incident of this run, by its id
    revisions: Sequence[Incident]  # of this run
    foreign: Sequence[Ticket]
    ended_by_people: Mapping[str, int]  # by the ticket's number: its incident's revision at that time
    titled_by_people: Collection[str] = ()

    def failures(self, tickets: Sequence[Ticket]) -> Failures:
        ours = self._by_incident(tickets)
        lost, doubled, left_open, behind = [], [], [], []
        for name, is_open in self.expected.items():
            kept = [each for each in ours[name] if _stamp(each).phase != "duplicate"]
            active = [each for each in ours[name] if each["state"] not in (RESOLVED, CLOSED, CANCELLED)]
            overruled = bool(kept) and self._is_overruled(kept[-1])
            if not kept or (is_open and not active and not overruled):
                lost.append(name)
            # A fault that returns or gets worse after a person closed its ticket is owed a new one.
            if len(active) > 1 or sum(each["state"] != CLOSED for each in kept) > 1:
                doubled.append(name)
            if active and not is_open:
                left_open.append(name)
            if kept and not overruled and not self._is_in_step(kept[-1]):
                behind.append(name)
        return {
            "tickets lost": lost,
            "duplicates left": doubled,
            "recovered faults left open": left_open,
            "tickets for no fault": [name for name in ours if name not in self.expected],
            "tickets behind their incident": behind,
            "work notes repeated": [
                note for each in tickets for note, count in Counter(each["work_notes"]).items() if count > 1
            ],
            "foreign tickets touched": [each["number"] for each in self.foreign if each not in tickets],
        }

    def _is_overruled(self, ticket: Ticket) -> bool:
        """A person's ending stands only until the fault returns or gets worse."""
        if (ended_at := self.ended_by_people.get(ticket["number"])) is None:
            return False
        own = {each.revision: each for each in self.revisions if each.id == ticket["correlation_id"]}
        entry = Entry(own[min(own)])
        for revision in sorted(own):
            entry.advance(own[revision], 0)
        return not entry.has_news_since(Stamp(revision=ended_at))

    def _is_in_step(self, ticket: Ticket) -> bool:
        incident = latest(each for each in self.revisions if each.id == ticket["correlation_id"])[
            ticket["correlation_id"]
        ]
        due = text.content(incident, ServiceNowConfig(), {})
        fields = ["impact", "urgency"] + ["short_description"] * (
            ticket["number"] not in self.titled_by_people
        )
        return _stamp(ticket).revision == incident.revision and all(
            ticket[name] == due[name] for name in fields
        )

    def _by_incident(self, tickets: Sequence[Ticket]) -> dict[str, list[Ticket]]:
        foreign, ours = {each["number"] for each in self.foreign}, defaultdict(list)
        for ticket in tickets:
            if ticket["number"] not in foreign:
                ours[self.names.get(ticket["correlation_id"], ticket["correlation_id"])].append(ticket)
        return ours


def passing_duplicates(tickets: Sequence[Ticket]) -> int:
    return sum(_stamp(each).phase == "duplicate" for each in tickets)


def _stamp(ticket: Ticket) -> Stamp:
    return Stamp.parse(ticket["correlation_display"])


def differing(published: Iterable[Record], expected: Iterable[Record]) -> list[object]:
    """Repeats are allowed, if they are exact."""
    return sorted(set(map(repr, published)) ^ set(map(repr, expected)))


def contradicting(published: Iterable[Status | Event | Incident]) -> list[object]:
    """Revisions that were sent again with other contents."""
    versions = defaultdict(set)
    for record in published:
        versions[_identity(record)].add(repr(record))
    return [sorted(each) for each in versions.values() if len(each) > 1]


def _identity(record: Status | Event | Incident) -> tuple[str, str, int]:
    if isinstance(record, Incident):
        return "incident_revisions", record.id, record.revision
    return "statuses" if isinstance(record, Status) else "events", record.host, record.revision


@dataclass
class HistoryCheck:
    """Rows are counted by their identity, so that a loss and a repeat can't cancel out."""

    run: str
    telemetry: Sequence[Telemetry]  # each message once
    findings: Sequence[Record]  # as the topics hold them
    restamped_hosts: Collection[str]  # whose times are the broker's, and so are known only roughly

    def failures(self, history: History) -> Failures:
        expected, stored = self.expected_rows(), self._stored_rows(history)
        failures: Failures = {}
        for kind, rolled_up in (("history rows", False), ("samples in rollups", True)):
            for fate, rows in (("lost", expected - stored), ("counted twice", stored - expected)):
                failures[f"{kind} {fate}"] = [row for row in rows.elements() if is_rollup(row) == rolled_up]
        return failures

    def expected_rows(self) -> Counter[tuple[Any, ...]]:
        rows: Counter[tuple[Any, ...]] = Counter()
        for message in self.telemetry:
            for reading in message.readings:
                samples = [("gpu_samples", gpu.id, gpu.energy_millijoules) for gpu in reading.gpus]
                samples += [("host_samples", "", reading.host.disk_read_bytes)] if reading.host else []
                for table, device, counter in samples:
                    rows[
                        table, message.source, device, self._time(message.source, reading.time_ms), counter
                    ] += 1
                    for suffix, bucket_ms in _BUCKETS.items():
                        bucket = self._time(message.source, reading.time_ms // bucket_ms * bucket_ms)
                        rows[table + suffix, message.source, device, bucket] += 1
        identities = set()
        for record in self.findings:
            if isinstance(record, Report):
                identities |= {
                    ("signals", record.partition, record.sequence, n) for n in range(len(record.signals))
                }
            else:
                identities.add(_identity(record))
        return rows + Counter(identities)

    def _stored_rows(self, history: History) -> Counter[tuple[Any, ...]]:
        def select(columns: str, table: str) -> list[tuple[Any, ...]]:
            return history.query(
                f"SELECT {columns} FROM {table} WHERE run = {{run:String}}", {"run": self.run}
            ).rows

        rows: Counter[tuple[Any, ...]] = Counter()
        time_ms = "toUnixTimestamp64Milli(toDateTime64(time, 3))"
        for table, device, counter in (
            ("gpu_samples", "gpu", "energy_millijoules"),
            ("host_samples", "''", "disk_read_bytes"),
        ):
            for host, name, at_ms, value in select(f"host, {device}, {time_ms}, {counter}", table):
                rows[table, host, name, self._time(host, at_ms), value] += 1
            for suffix in _BUCKETS:
                for host, name, at_ms, count in select(f"host, {device}, {time_ms}, samples", table + suffix):
                    rows[table + suffix, host, name, self._time(host, at_ms)] += count
        for table, columns in {
            "statuses": "host, revision",
            "events": "host, revision",
            "incident_revisions": "id, revision",
            "signals": "partition, sequence, position",
        }.items():
            rows.update((table, *row) for row in select(columns, table))
        return rows

    def _time(self, host: str, time_ms: int) -> int:
        """A restamped sample need only lie within hours of the run, which a day's error does not."""
        if host not in self.restamped_hosts:
            return time_ms
        return 0 if abs(time_ms - self.telemetry[0].readings[0].time_ms) < 3 * _HOUR_MS else time_ms


def is_rollup(row: tuple[Any, ...]) -> bool:
    return row[0].endswith(tuple(_BUCKETS))


def lost_by_agent(arrived: Iterable[Telemetry], spooled: Iterable[Telemetry]) -> list[object]:
    """What lay in the spool at a kill and never came, and any hole in a start's numbering."""
    marks = {(each.epoch, each.sequence) for each in arrived}
    owed = marks | {(each.epoch, each.sequence) for each in spooled}
    last = dict(sorted(owed))
    return sorted({(epoch, number) for epoch in last for number in range(last[epoch] + 1)} - marks)
