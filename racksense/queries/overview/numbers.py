"""The fleet in a few numbers."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any, get_args

from racksense.queries.clocks import present
from racksense.queries.filter import Filter
from racksense.queries.incidents import latest_incidents
from racksense.queries.metrics import GPU_GAUGES, HOURS, MINUTES, counter_rises, gpu_counters
from racksense.queries.models import AtMoment, FleetFilter, Model, Time
from racksense.queries.overview.readings import latest
from racksense.queries.reader import Reader
from racksense.queries.roster import POWER_CAPPED, Roster, roster_at
from racksense.queries.runs import last_sample
from racksense.queries.statuses import StatusName, current_statuses

_AVERAGED = ("utilization_percent", "memory_percent", "temperature_celsius", "power_watts")


class Census(Model):
    hosts: int
    gpus: int
    """Physical ones."""
    instances: int
    """MIG instances."""
    statuses: dict[StatusName, int]
    """How many GPUs and MIG instances have each."""
    power_capped: int
    """Of the warnings, those whose only reason is power capping."""
    lost: int
    """Of the `agent_missing`, those that have fallen off the bus."""


class Overview(Census):
    clusters: dict[str, Census]
    utilization_percent: float | None
    """Like the next three, from the last minute of each GPU that has reported within 6 min. The mean."""
    memory_percent: float | None
    temperature_celsius: float | None
    power_watts: float | None
    """Their sum."""
    hottest_celsius: float | None
    correctable_errors: int
    """New ECC errors in the last 24 h, counted from a full hour."""
    uncorrectable_errors: int
    open_incidents: int
    critical_incidents: int
    """Of the open ones."""


def overview_of(reader: Reader, asked: FleetFilter) -> Overview:
    roster = roster_at(reader, asked, asked.at).within(asked.cluster)  # first, since the map waits for it
    figures = _averages(reader, asked) | _errors(reader, asked) | _incidents(reader, asked)
    places = defaultdict(list)
    for _, cluster, its in roster.by_host():
        places[cluster].append(its)
    clusters = {name: Census(**_census(roster, hosts)) for name, hosts in sorted(places.items())}
    every_host = [its for hosts in places.values() for its in hosts]
    return Overview(clusters=clusters, **_census(roster, every_host), **figures)


def _census(roster: Roster, hosts: list[range]) -> dict[str, Any]:
    states = Counter(roster.states[place] for its in hosts for place in its)
    statuses = dict.fromkeys(get_args(StatusName), 0)
    for state, count in states.items():
        statuses[state.partition(" ")[0]] += count
    return {
        "hosts": len(hosts),
        "gpus": sum(len(set(roster.gpus[its.start : its.stop])) for its in hosts),
        "instances": sum(len(its) - roster.instances[its.start : its.stop].count(None) for its in hosts),
        "statuses": statuses,
        "power_capped": states[POWER_CAPPED],
        "lost": sum(count for state, count in states.items() if _is_lost(*state.split())),
    }


def _is_lost(status: str, *reasons: str) -> bool:
    return status == "agent_missing" and "lost" in reasons


def _averages(reader: Reader, asked: FleetFilter) -> dict[str, Any]:
    query, readings = latest(reader, asked, "gpu", {name: GPU_GAUGES[name] for name in _AVERAGED})
    return query.select(f"""
        SELECT avg(last_utilization_percent) AS utilization_percent,
            avg(last_memory_percent) AS memory_percent,
            avg(last_temperature_celsius) AS temperature_celsius, sum(last_power_watts) AS power_watts,
            max(last_temperature_celsius) AS hottest_celsius
        FROM {readings}""")[0]


def _errors(reader: Reader, asked: FleetFilter) -> dict[str, Any]:
    at = asked.at or present(reader, asked)
    hour = at - timedelta(seconds=at.timestamp() % 3600)
    first = hour - timedelta(hours=24)
    query = Filter(reader, asked).equal(cluster=asked.cluster)
    scope = query.take()
    # The hour before gives the baselines. A past moment's own hour holds what was yet to come.
    hours = query.between("time", first - timedelta(hours=1), hour - timedelta(seconds=bool(asked.at))).take()
    counters = gpu_counters(HOURS, f"{scope} AND {hours}")
    if asked.at:
        minutes = query.between("time", hour, at).take()
        counters += f" UNION ALL {gpu_counters(MINUTES, f'{scope} AND {minutes}')}"
    return query.select(f"""
        SELECT sum(correctable) AS correctable_errors, sum(uncorrectable) AS uncorrectable_errors
        FROM {counter_rises(counters)} WHERE {query.between("time", first, None).take()}""")[0]


def _incidents(reader: Reader, asked: FleetFilter) -> dict[str, Any]:
    query = Filter(reader, asked).between("time", None, asked.at)
    incidents = latest_incidents(query.take())
    return query.select(f"""
        SELECT count() AS open_incidents, countIf(severity = 'critical') AS critical_incidents
        FROM {incidents} WHERE open AND {query.equal(cluster=asked.cluster).take()}""")[0]


class Summary(Model):
    run: str
    last_sample: Time | None
    """The newest GPU sample. If it is old, so is everything else here."""
    clusters: int
    hosts: int
    gpus: int
    """Physical ones."""
    statuses: dict[StatusName, int]
    """How many GPUs and MIG instances have each."""
    open_incidents: int


def summary_of(reader: Reader, asked: AtMoment) -> Summary:
    query = Filter(reader, asked).between("time", None, asked.at)
    where = query.take()
    (row,) = query.select(f"""
        SELECT uniqExact(cluster) AS clusters, uniqExact(host) AS hosts, uniqExact(host, gpu) AS gpus,
            sumMap(map(toString(status), toInt64(1))) AS statuses,
            (SELECT countIf(open) FROM {latest_incidents(where)}) AS open_incidents,
            {last_sample(where)} AS last_sample
        FROM {current_statuses(where)}""")
    row["statuses"] = dict.fromkeys(get_args(StatusName), 0) | row["statuses"]
    return Summary(run=asked.run or reader.run, **row)
