"""A checked query as ClickHouse SQL. The text is made of our own fragments; every value is bound."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from racksense.assistant import sources
from racksense.assistant.checking import Checked
from racksense.assistant.query import COMPARISONS, MAX_ROWS, PERIODS, DeclinedError, Dimension
from racksense.assistant.site import Site
from racksense.assistant.sources import Key
from racksense.times import to_ms

START = "fromUnixTimestamp64Milli({start_ms:Int64})"
END = "fromUnixTimestamp64Milli({end_ms:Int64})"
IN_RUN = "run = {run:String}"

_FUNCTIONS = {"average": "avg", "max": "max", "min": "min"}
_LABELS = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "week": "%Y-%m-%d", "month": "%Y-%m"}
_PLACES: tuple[Dimension, ...] = ("cluster", "rack", "host", "gpu", "nic")

# What a person wants to see of an incident or a job, beside its id.
_DETAILS: dict[tuple[str, Dimension], dict[str, str]] = {
    ("incidents", "incident"): {
        "began": "formatDateTime(since, '%F %R', {zone:String})",
        "state": "if(open, 'open', 'resolved')",
        "summary": "summary",
    },
    ("jobs", "job"): {"name": "name", "state": "toString(state)"},
}


class Statement(NamedTuple):
    sql: str
    parameters: dict[str, object]


def bind(sql: str, checked: Checked, site: Site, **more: object) -> Statement:
    """Gives the text those parameters that it names."""
    query = checked.query
    offered: dict[str, object] = {
        "run": site.run,
        "start_ms": to_ms(checked.start),
        "end_ms": to_ms(checked.end),
        "zone": str(site.zone),
        "racked": list(site.rack_of),
        "racks": list(site.rack_of.values()),
        "clusters": site.names.get("cluster", []),
        "warning_celsius": site.warning_celsius,
        "limit": query.limit,
        **{f"only_{dimension}": values for dimension, values in query.filters.items()},
        **query.bounds,
        **more,
    }
    return Statement(" ".join(sql.split()), {name: offered[name] for name in re.findall(r"\{(\w+):", sql)})


def compile_query(checked: Checked, site: Site) -> Statement:
    """Its rows have a column for each group, and `value`. There is one more than MAX_ROWS if some are cut."""
    query, measure = checked.query, checked.measure
    inner = [f"k{place}" for place in range(len(query.keys))]
    groups = inner[: len(query.group_by)]
    details = (
        _DETAILS.get((checked.source.table, query.group_by[-1]), {}) if groups and not query.count else {}
    )
    shown = [f"d_{name}" for name in details]

    sql = _grouped(checked, inner, details)
    if everyone := _everyone(checked, site):
        sql = f"""SELECT k0, sum(v) AS v FROM (SELECT k0, v FROM ({sql})
            UNION ALL SELECT arrayJoin({{everyone:Array(String)}}) AS k0, toFloat64(0) AS v) GROUP BY k0"""
    kept = [f"v {COMPARISONS[name]} {{{name}:Float64}}" for name in query.bounds]
    if inner and measure.adds_up and not kept and (query.count or not everyone):
        kept = ["v > 0"]
    if query.count:
        by = f"GROUP BY {', '.join(groups)}" if groups else _some(checked)
        sql = f"SELECT {', '.join([*groups, f'''countIf({' AND '.join(kept)}) AS n'''])} FROM ({sql}) {by}"
        sql = f"SELECT {', '.join([*groups, 'n AS v'])} FROM ({sql})"
    elif kept:
        sql = f"SELECT * FROM ({sql}) WHERE {' AND '.join(kept)}"

    by_value = f"v {'ASC' if query.order == 'lowest' else 'DESC'}"
    if query.limit and groups:
        sql = f"SELECT * FROM ({sql}) ORDER BY {by_value} LIMIT {{limit:UInt32}} WITH TIES"
    periods = [key for key, name in zip(groups, query.group_by, strict=True) if name in PERIODS]
    order = [*([] if query.order else periods), by_value, *(f"{key} DESC" for key in shown[:1]), *groups]
    columns = [
        *(f"{key} AS `{name}`" for key, name in zip(groups, query.group_by, strict=True)),
        *(f"d_{name} AS `{name}`" for name in details),
        "round(v, if(abs(v) < 1, 4, 2)) AS value",
        *(["{warning_celsius:Float64} AS warning_celsius"] if "{warning_celsius" in sql else []),
    ]
    sql = f"SELECT {', '.join(columns)} FROM ({sql}) ORDER BY {', '.join(order)} LIMIT {MAX_ROWS + 1}"
    return bind(sql, checked, site, everyone=everyone)


def conditions(checked: Checked) -> Iterator[str]:
    """Of the filters alone."""
    for dimension in checked.query.filters:
        key, values = checked.source.keys[dimension], f"{{only_{dimension}:Array(String)}}"
        if dimension == "text":
            yield f"arrayExists(words -> positionCaseInsensitiveUTF8({key.sql}, words) > 0, {values})"
        else:
            yield f"hasAny({key.sql}, {values})" if key.many else f"toString({key.sql}) IN {values}"


def _grouped(checked: Checked, inner: list[str], details: dict[str, str]) -> str:
    query, measure, source = checked.query, checked.measure, checked.source
    keys = [f"{_key(checked, name)} AS {key}" for key, name in zip(inner, query.keys, strict=True)]
    used = [source.keys[name] for name in (*query.keys, *query.filters) if name in source.keys]
    joins = "".join(dict.fromkeys(key.join for key in used))
    where = [IN_RUN, source.where, *_within(checked), *conditions(checked), *(f"{k} != ''" for k in inner)]
    rows = f"FROM {_table(checked)} AS source{joins} WHERE {' AND '.join(w for w in where if w != '1')}"
    by = f"GROUP BY {', '.join(inner)}" if inner else _some(checked)
    if measure.kind == "load":
        means = f"""SELECT {", ".join([*keys, _value(checked, "average")])} AS mean, toStartOfHour(time) AS at
            {rows} GROUP BY {", ".join([*inner, source.device])}, at"""
        sums = f"SELECT {', '.join([*inner, 'sum(mean)'])} AS total FROM ({means}) GROUP BY {', '.join([*inner, 'at'])}"
        keys, rows, value = inner, f"FROM ({sums})", f"{_FUNCTIONS[query.statistic or 'average']}(total)"
    else:
        value = _value(checked, query.statistic or "")
    columns = [
        *keys,
        *(f"any({sql}) AS d_{name}" for name, sql in details.items()),
        f"toFloat64({value}) AS v",
    ]
    return f"SELECT * FROM (SELECT {', '.join(columns)} {rows} {by}) WHERE isFinite(v)"


def _some(checked: Checked) -> str:
    """No samples is no data, where no incidents is none."""
    return "HAVING count() > 0" if checked.source.device or not checked.measure.adds_up else ""


def _key(checked: Checked, dimension: Dimension) -> str:
    if dimension in PERIODS:
        time = f"toDateTime({checked.source.time}, {{zone:String}})"
        return (
            f"formatDateTime({f'toMonday({time})' if dimension == 'week' else time}, '{_LABELS[dimension]}')"
        )
    key: Key = checked.source.keys[dimension]
    if not key.many:
        return f"ifNull(toString({key.sql}), '')"
    if dimension in checked.query.filters:
        return f"toString(arrayJoin(arrayIntersect({key.sql}, {{only_{dimension}:Array(String)}})))"
    return f"toString(arrayJoin(arrayDistinct({key.sql})))"


def _within(checked: Checked) -> list[str]:
    query, source = checked.query, checked.source
    if source.time is None:
        return []
    if source is sources.JOBS and "state" not in query.filters and not set(query.keys) & {*PERIODS, "state"}:
        return [f"ifNull(started, submitted) < {END}", f"(ended IS NULL OR ended >= {START})"]
    # An incident's onset, or a rollup's hour, can lie before the history's first moment.
    since = [f"{source.time} >= {f'toStartOfHour({START})' if checked.hourly else START}"]
    return [*(since if query.start or source.device else []), f"{source.time} < {END}"]


def _table(checked: Checked) -> str:
    """Counters and energy need each row's predecessor, also that of the range's first row."""
    measure, source = checked.measure, checked.source
    table = f"{source.table}_1h" if checked.hourly else source.table
    if measure.kind == "rise":
        counters = _columns(measure.sql, checked).split(";")
        rises = (
            f"if({each} > (anyLast({each}) OVER earlier AS c{n}), {each} - c{n}, 0)"
            for n, each in enumerate(counters)
        )
        added, known = " + ".join(rises), " OR ".join(f"{each} IS NOT NULL" for each in counters)
    elif measure.kind == "energy" and checked.hourly:
        return f"(SELECT *, {measure.sql}_avg / 1000 AS added FROM {table} WHERE {measure.sql}_count > 0)"
    elif measure.kind == "energy":
        gap = "dateDiff('millisecond', anyLast(toNullable(time)) OVER earlier, time)"
        added = f"if(({gap} AS gap_ms) <= greatest(3 * ifNull(interval_ms, 1200000), 60000), {measure.sql} * gap_ms / 3.6e9, 0)"
        known = f"{measure.sql} IS NOT NULL"
    else:
        return table
    return f"""(SELECT *, {added} AS added FROM {table}
        WHERE {IN_RUN} AND time >= {START} - INTERVAL 3 HOUR AND time < {END} AND ({known})
        WINDOW earlier AS (PARTITION BY {source.device} ORDER BY time
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))"""


def _value(checked: Checked, statistic: str) -> str:
    measure = checked.measure
    sql, scale = _columns(measure.sql, checked), _columns(measure.scale, checked)
    times = "" if scale == "1" else f" * {scale}"
    if measure.kind in ("rise", "energy"):
        return f"sum(added){times}"
    if measure.kind in ("tally", "ratio"):
        return sql
    if not checked.hourly:
        return f"{_FUNCTIONS[statistic]}({sql}{times})"
    if statistic == "average":
        # With a whole-number weight, ClickHouse cuts each value to a whole number too.
        return f"avgWeighted({sql}_avg{times}, toFloat64({sql}_count))"
    return f"{statistic}({sql}_{statistic}{times})"


def _columns(sql: str, checked: Checked) -> str:
    highest, lowest = ("_max", "_min") if checked.hourly else ("", "")
    return sql.replace("{highest}", highest).replace("{lowest}", lowest)


def _everyone(checked: Checked, site: Site) -> list[str]:
    """The groups that must show though they have no rows: who has the fewest may have none at all."""
    query = checked.query
    wants_least = query.order == "lowest" or query.below is not None or query.at_most is not None
    if not checked.measure.adds_up or checked.source.device or not query.keys:
        return []
    dimension = query.keys[0]
    if len(query.keys) == 1 and dimension in PERIODS:
        return _periods(dimension, checked, site)
    if len(query.keys) == 1 and dimension in query.filters:
        return query.filters[dimension]
    if not wants_least:
        return []
    if len(query.keys) > 1:
        raise DeclinedError("unanswerable", "I can look for the fewest by only one thing at a time.")
    places = {name: set(query.filters[name]) for name in _PLACES if name in query.filters}
    if dimension not in _PLACES or not places:
        return [] if dimension in ("state", "cause") else site.names.get(dimension, [])
    members = site.names[dimension if dimension in ("gpu", "nic") else "host"]
    found = [_place(member, site) for member in members]
    return sorted({place[dimension] for place in found if all(place[k] in places[k] for k in places)} - {""})


def _place(name: str, site: Site) -> dict[Dimension, str]:
    host = name.partition("/")[0]
    cluster, rack = site.cluster_of.get(host, ""), site.rack_of.get(host, "")
    return {"cluster": cluster, "rack": rack, "host": host, "gpu": name, "nic": name}


def _periods(period: Dimension, checked: Checked, site: Site) -> list[str]:
    step = timedelta(hours=1 if period == "hour" else 12)
    steps = int((checked.end - checked.start) / step)
    labels = set()
    for moment in (
        *(checked.start + n * step for n in range(steps + 1)),
        checked.end - timedelta(milliseconds=1),
    ):
        local = min(moment, checked.end - timedelta(milliseconds=1)).astimezone(site.zone)
        labels.add((local - timedelta(days=local.weekday() * (period == "week"))).strftime(_LABELS[period]))
        if len(labels) > 50 * MAX_ROWS:
            raise DeclinedError("unanswerable", f"That is too long a time to go through by {period}.")
    return sorted(labels)
