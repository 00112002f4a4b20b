"""The load on each breaker, and what the thermal guard has been doing."""

from datetime import timedelta
from typing import Literal, TypeAlias

from racksense.inventory import Inventory
from racksense.queries.clocks import present
from racksense.queries.filter import Filter
from racksense.queries.models import (
    AtMoment,
    DeviceLimit,
    Listed,
    Model,
    Page,
    PagedAtMoment,
    Text,
    Time,
)
from racksense.queries.reader import Reader
from racksense.queries.sql import Row

BankState: TypeAlias = Literal["tripped", "overloaded", "no_headroom", "ok", "unknown"]

_LOOK_BACK = timedelta(hours=1)
_GUARD_NEWS = timedelta(days=1)


class Bank(Model):
    feed: str
    """PDU/BANK."""
    cluster: str | None
    racks: list[str]
    hosts: int
    state: BankState
    """From its last reading alone, while the rules also ask that a load lasts. `unknown`: it is silent."""
    time: Time | None
    """Of that reading. Null, like its values, if there was none in the hour before."""
    current_amps: float | None
    rated_amps: float | None
    power_watts: float | None
    load_percent: float | None
    limit_percent: float
    """The `breaker_load_percent` of this server's config."""
    failover_percent: float | None
    """Its load if the worst of the banks that share its hosts failed."""


class BankFilter(AtMoment, Listed):
    limit: DeviceLimit = 100
    rack: Text | None = None


class GuardedGpu(Model):
    cluster: str
    host: str
    gpu: str
    tier: int
    """0 to 3, as its guard last told."""
    highest_tier: int
    """In the day before."""
    escalated: bool
    """Tier 2 recurred or lasted in that day."""
    time: Time
    """When the guard last spoke of it."""
    text: str
    """What it said: a change of tier, an act, a forecast or an escalation."""


def guarded_gpus(reader: Reader, asked: PagedAtMoment) -> Page[GuardedGpu]:
    at = asked.at or present(reader, asked)
    where = Filter(reader, asked).equal(origin="guard").between("time", None, at)
    told, lately = where.take(), where.between("told", at - _GUARD_NEWS, None).take()
    # The events of one reading share its time, and only their place in the table tells which was last.
    source = f"""(
        SELECT any(e.cluster) AS cluster, host, assumeNotNull(e.gpu) AS gpu, max(told) AS time,
            ifNull(argMaxIf(code, turn, kind = 'guard'), 0) AS tier,
            greatest(tier, ifNull(maxIf(code, kind = 'guard' AND {lately}), 0)) AS highest_tier,
            toBool(countIf(kind = 'guard_escalation' AND {lately})) AS escalated,
            ifNull(argMax(e.text, turn), '') AS text
        FROM (
            SELECT *, time AS told, (time, loaded, _part_offset) AS turn FROM stored_device_events
            WHERE {told} AND gpu IS NOT NULL
        ) AS e
        GROUP BY host, gpu HAVING tier > 0 OR countIf({lately}) > 0)"""
    return where.page(GuardedGpu, source, {"-tier": "Int64", "host": "String", "gpu": "String"}, asked)


def banks_at(reader: Reader, asked: AtMoment) -> list[Bank]:
    inventory = reader.inventory(asked.run, asked.at)
    at = asked.at or present(reader, asked)
    where = Filter(reader, asked).between("time", at - _LOOK_BACK, at)
    rows = where.select(f"""
        SELECT concat(pdu, '/', bank) AS feed, cluster, time, breaker_tripped, current_amps, rated_amps,
            power_watts, ifNull(interval_ms, 0) AS interval_ms
        FROM bank_samples WHERE {where.take()} ORDER BY time DESC LIMIT 1 BY pdu, bank""")
    last = {row["feed"]: row for row in rows}
    silence_ms = reader.config.rules.source_silence_seconds * 1000
    fresh = {
        feed: row
        for feed, row in last.items()
        if at - row["time"] <= timedelta(milliseconds=max(silence_ms, 3 * row["interval_ms"]))
    }
    banks = []
    for feed in last.keys() | inventory.hosts_on_feed.keys():
        row, hosts = last.get(feed, {}), inventory.hosts_on_feed.get(feed, [])
        cluster = row.get("cluster") or hosts[0].cluster
        limit = reader.config.rules.resolve(cluster or "").breaker_load_percent
        load = _percent(row.get("current_amps"), row)
        failover = _percent(_failover_amps(feed, fresh, inventory), row)
        banks.append(
            Bank(
                feed=feed,
                cluster=cluster,
                racks=sorted({host.rack for host in hosts if host.rack}),
                hosts=len(hosts),
                state=_state(fresh.get(feed), load, limit, failover),
                load_percent=load,
                limit_percent=limit,
                failover_percent=failover,
                **{name: row.get(name) for name in ("time", "current_amps", "rated_amps", "power_watts")},
            )
        )
    return banks


def _failover_amps(feed: str, fresh: dict[str, Row], inventory: Inventory) -> float | None:
    own = fresh.get(feed, {}).get("current_amps")
    taken = [
        amps * inventory.partners_of_feed(other)[feed]
        for other in inventory.partners_of_feed(feed)
        if (amps := fresh.get(other, {}).get("current_amps")) is not None
    ]
    return own + max(taken) if own is not None and taken else None


def _percent(amps: float | None, row: Row) -> float | None:
    return round(100 * amps / row["rated_amps"], 1) if amps is not None and row["rated_amps"] else None


def _state(row: Row | None, load: float | None, limit: float, failover: float | None) -> BankState:
    if row and row["breaker_tripped"]:
        return "tripped"
    if row is None or (row["breaker_tripped"] is None and row["current_amps"] is None):
        return "unknown"
    if (load or 0) > limit:
        return "overloaded"
    return "no_headroom" if (failover or 0) > 100 else "ok"
