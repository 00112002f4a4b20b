"""Observe: what the history says of each host. Every value is bound, and every answer has a limit."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from racksense.config.rules import Rules
from racksense.processors.detection.xids import classify
from racksense.schemas.catalog.causes import AT_RISK, NO_WEAR
from racksense.schemas.telemetry import DeviceEvent
from racksense.supervisor import sql
from racksense.supervisor.facts import (
    DAY_MS,
    Evidence,
    Hours,
    Observation,
    Proposal,
    Record,
    Technician,
)
from racksense.supervisor.orient import WINDOW_DAYS

Select: TypeAlias = Callable[[str, Mapping[str, object]], list[dict[str, Any]]]

# Each query is then short, whatever the size of the fleet.
HOSTS_AT_A_TIME = 1000
MAX_EVIDENCE_ROWS = 50_000  # of each query
MAX_ROWS = 500_000

_HARDWARE_CLASSES = ("reset", "reboot", "nvlink")
_MEMORY_NOTICES = (63, 92, 94)  # They ask for nothing, but a kernel log has no other sign of wear.


def observe(select: Select, run: str, now_ms: int, goal_days: float, rules: Rules) -> Observation:
    values = {
        "run": run,
        "since_ms": now_ms - WINDOW_DAYS * DAY_MS,
        "until_ms": now_ms,
        "codes": hardware_xids(rules),
        "no_wear": sorted({*NO_WEAR, AT_RISK}),
    }
    fleet = _rows(select, sql.FLEET, values)
    clusters = {host: cluster for host, cluster, _ in fleet}
    in_service = {host: cluster for host, cluster, retired in fleet if not retired}
    newest = "SELECT * FROM ({}) ORDER BY time_ms DESC, host"
    sources = [
        _rows(select, newest.format(query), values, MAX_EVIDENCE_ROWS)
        for query in (sql.XIDS, sql.INCIDENTS, sql.JOBS)
    ]
    names, spent = sorted(clusters), []
    for start in range(0, len(names), HOSTS_AT_A_TIME):
        some = values | {"first_host": names[start], "last_host": names[: start + HOSTS_AT_A_TIME][-1]}
        sources.append(_rows(select, newest.format(sql.GROWTH), some, MAX_EVIDENCE_ROWS))
        spent += _rows(select, sql.HOURS, some | {"since_ms": now_ms - round(goal_days * DAY_MS)})
    return Observation(
        now_ms,
        in_service,
        [Evidence(*row) for rows in sources for row in rows if row[0] in in_service],
        [Hours(clusters[row[0]], *row) for row in spent if row[0] in clusters],
        [Technician(*row) for row in _rows(select, sql.TECHNICIANS, values)],
        any(len(rows) == MAX_EVIDENCE_ROWS for rows in sources),
    )


def recall(select: Select, run: str, now_ms: int) -> Record:
    """Quick, so that an answer shows at once."""
    values = {"run": run, "since_ms": now_ms - WINDOW_DAYS * DAY_MS, "until_ms": 2**42}
    proposals = [Proposal(*row) for row in reversed(_rows(select, sql.PROPOSALS, values))]
    return Record(
        proposals,
        dict(_rows(select, sql.CLEARED, values)),
        frozenset(host for (host,) in _rows(select, sql.DRAINED, values)),
        frozenset(host for (host,) in _rows(select, sql.TICKETED, values)),
    )


def runs(select: Select) -> list[str]:
    return [run for (run,) in _rows(select, sql.RUNS, {"run": ""})]


def last_heard_ms(select: Select, run: str) -> int:
    """The present of a run that is not going on: the time of its last GPU sample or finding."""
    return int(_rows(select, sql.LAST_HEARD, {"run": run})[0][0])


def hardware_xids(rules: Rules) -> list[int]:
    """As the rules class them, so that a site's own [rules.xid] counts here too."""
    classes = {code: classify(DeviceEvent("xid", "", code), rules)[0] for code in {*range(256), *rules.xid}}
    return sorted(
        code
        for code, kind in classes.items()
        if kind in _HARDWARE_CLASSES or (code in _MEMORY_NOTICES and kind == "informational")
    )


def _rows(select: Select, query: str, values: Mapping[str, object], limit: int = MAX_ROWS) -> list[Any]:
    return [tuple(row.values()) for row in select(f"SELECT * FROM ({query}) LIMIT {limit}", values)]
