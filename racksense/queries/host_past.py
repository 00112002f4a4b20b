"""What the history held of one host at one moment, as the records that it was made from."""

from racksense.processors.signals import NO_CAUSE
from racksense.queries.commands import last_accepted
from racksense.queries.recordings import Archive
from racksense.queries.sql import archive_moment, latest_revisions
from racksense.queries.statuses import current_statuses
from racksense.schemas.control import Command
from racksense.schemas.findings import Event, Incident, Signal, Status

RECENT_MS = 3_600_000  # What ended within this time is still shown.
MAX_EVENTS = 20
_ONGOING = ("onset", "raised", "cleared")
_AT, _SINCE = archive_moment("at_ms"), archive_moment("since_ms")
_BY_THEN = f"run = %(run)s AND time <= {_AT}"


def runs_with_host(archive: Archive, host: str, at_ms: int) -> list[str]:
    query = " UNION DISTINCT ".join(
        f"SELECT DISTINCT run FROM {table} WHERE {column} = %(host)s AND time <= {_AT}"
        for table, column in (("statuses", "host"), ("signals", "source"), ("events", "host"))
    )
    return sorted(row["run"] for row in archive.select(query, host=host, at_ms=at_ms))


class HostPast:
    def __init__(self, archive: Archive, run: str, host: str, at_ms: int) -> None:
        self._archive = archive
        self._names = {"run": run, "host": host, "at_ms": at_ms}
        self._recent_ms = at_ms - RECENT_MS

    def statuses(self) -> list[tuple[Status, int]]:
        """Each with the time when its status or reasons last changed."""
        where = f"host = %(host)s AND {_BY_THEN}"
        query = f"SELECT last_revision, toUnixTimestamp64Milli(since) AS ms FROM {current_statuses(where)}"
        began_ms = {row["last_revision"]: row["ms"] for row in self._archive.select(query, **self._names)}
        query = f"""SELECT * FROM statuses WHERE {where} AND has(%(revisions)s, revision)
            ORDER BY ifNull(`index`, 0), gpu, ifNull(instance, 0)"""
        statuses = self._archive.findings(Status, query, revisions=list(began_ms), **self._names)
        return [(status, began_ms[status.revision]) for status in statuses]

    def signals(self) -> list[Signal]:
        latest = self._archive.findings(
            Signal,
            # A switch may be the one that tells of the host's NIC.
            f"SELECT * FROM signals WHERE {_BY_THEN}"
            " AND (source = %(host)s OR startsWith(device, concat('nic/', %(host)s, '/')))"
            " ORDER BY time DESC, sequence DESC, position DESC LIMIT 1 BY device, rule",
            **self._names,
        )
        shown = [signal for signal in latest if is_ongoing(signal) or signal.time_ms >= self._recent_ms]
        return sorted(shown, key=lambda signal: (signal.onset_ms, signal.device, signal.rule))

    def incidents(self, signals: list[Signal]) -> list[Incident]:
        """Those that may explain the signals, as they stood. The newest comes first."""
        if not signals:
            return []
        latest = latest_revisions("incident_revisions", f"{_BY_THEN} AND cluster IN %(clusters)s")
        return self._archive.findings(
            Incident,
            f"SELECT * FROM {latest} WHERE (action != 'resolve' OR time >= {_SINCE})"
            " AND (host IS NULL OR host = %(host)s OR arrayExists(e -> e.device IN %(devices)s, evidence))"
            " ORDER BY time DESC, id",
            since_ms=min(signal.onset_ms for signal in signals),
            clusters=tuple({signal.cluster for signal in signals}),
            devices=tuple({signal.device for signal in signals}),
            **self._names,
        )

    def declaration(self) -> Command | None:
        query = last_accepted("lifecycle", f"{_BY_THEN} AND target = concat('host/', %(host)s)", "*")
        return next(iter(self._archive.findings(Command, query, **self._names)), None)

    def commands(self, verbs: tuple[str, ...]) -> list[Command]:
        """Those that were accepted, for any host, in their order."""
        query = (
            f"SELECT * FROM decisions WHERE {_BY_THEN} AND verb IN %(verbs)s AND refusal IS NULL"
            " ORDER BY sequence"
        )
        return self._archive.findings(Command, query, verbs=verbs, **self._names)

    def events(self) -> list[Event]:
        return self._archive.findings(
            Event,
            f"SELECT * FROM events WHERE host = %(host)s AND {_BY_THEN}"
            f" AND time >= {_SINCE} ORDER BY time DESC, revision DESC LIMIT {MAX_EVENTS}",
            since_ms=self._recent_ms,
            **self._names,
        )[::-1]


def is_ongoing(signal: Signal) -> bool:
    # Without a cause there is no recovery to wait for, so `cleared` is its last state.
    return signal.state in _ONGOING and (signal.state, signal.cause) != ("cleared", NO_CAUSE)
