"""A checked query as ClickHouse SQL. The text is made of our own fragments; every value is bound."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from racksense.queries.questions import zeros
from racksense.queries.questions.checking import LOOKBACK_HOURS, Checked
from racksense.queries.questions.query import COMPARISONS, MAX_ROWS, PERIOD_LABELS, PERIODS, PLACES, Dimension
from racksense.queries.questions.site import Site
from racksense.queries.questions.sources import INCIDENT_STATE, local_time, rack_of
from racksense.queries.sql import END, IN_RUN, START
from racksense.times import to_ms

_FUNCTIONS = {"average": "avg", "max": "max", "min": "min"}

# A longer gap between samples uses no energy that we know of. A source that states no interval gets an hour.
_LONGEST_GAP_MS = "greatest(3 * ifNull(interval_ms, 1200000), 60000)"

# What a person wants to see of an incident or a job, beside its id.
_DETAILS: dict[tuple[str, Dimension], dict[str, str]] = {
    ("incidents", "incident"): {
        "began": local_time("since"),
        "state": INCIDENT_STATE,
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
        **{f"only_{dimension}": wanted for dimension, wanted in query.filters.items()},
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
    if everyone := zeros.everyone(checked, site):
        sql = f"""SELECT k0, sum(v) AS v FROM (SELECT k0, v FROM ({sql})
            UNION ALL SELECT arrayJoin({{everyone:Array(String)}}) AS k0, toFloat64(0) AS v) GROUP BY k0"""
    kept = [f"v {COMPARISONS[name]} {{{name}:Float64}}" for name in query.bounds]
    if inner and measure.adds_up and not kept and (query.count or not zeros.shows_zeros(query)):
        kept = ["v > 0"]
    if query.count:
        by = f"GROUP BY {', '.join(groups)}" if groups else _some(checked)
        counted = _select([*groups, f"countIf({' AND '.join(kept)}) AS n"], f"({sql}) {by}")
        sql = _select([*groups, "n AS v"], f"({counted})")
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


def conditions(checked: Checked) -> list[str]:
    """Of the filters alone."""
    return [_condition(checked, dimension) for dimension in checked.query.filters]


def _condition(checked: Checked, dimension: Dimension) -> str:
    key, wanted = checked.source.keys[dimension], f"{{only_{dimension}:Array(String)}}"
    if dimension == "text":
        return f"arrayExists(words -> positionCaseInsensitiveUTF8({key.sql}, words) > 0, {wanted})"
    return f"hasAny({key.sql}, {wanted})" if key.many else f"toString({key.sql}) IN {wanted}"


def _grouped(checked: Checked, inner: list[str], details: dict[str, str]) -> str:
    query, measure, source = checked.query, checked.measure, checked.source
    keys = [f"{_key(checked, name)} AS {key}" for key, name in zip(inner, query.keys, strict=True)]
    used = [source.keys[name] for name in (*query.keys, *query.filters) if name in source.keys]
    joins = "".join(dict.fromkeys(key.join for key in used))
    where = [IN_RUN, source.where, *_within(checked), *conditions(checked), *_members(checked, inner)]
    devices = [_condition(checked, name) for name in query.filters if name in PLACES]
    rows = f"{_table(checked, devices)} AS source{joins} WHERE {' AND '.join(filter(None, where))}"
    by = f"GROUP BY {', '.join(inner)}" if inner else _some(checked)
    if measure.kind == "load":
        means = _select(
            [*keys, "toStartOfHour(time) AS at", f"{_value(checked, 'average')} AS mean"],
            f"{rows} GROUP BY {', '.join([*inner, 'at', source.device])}",
        )
        sums = _select([*inner, "sum(mean) AS total"], f"({means}) GROUP BY {', '.join([*inner, 'at'])}")
        keys, rows, value = inner, f"({sums})", f"{_FUNCTIONS[query.statistic or 'average']}(total)"
    else:
        value = _value(checked, query.statistic)
    columns = [
        *keys,
        *(f"any({sql}) AS d_{name}" for name, sql in details.items()),
        f"toFloat64({value}) AS v",
    ]
    return f"SELECT * FROM ({_select(columns, f'{rows} {by}')}) WHERE isFinite(v)"


def _select(columns: list[str], rest: str) -> str:
    return f"SELECT {', '.join(columns)} FROM {rest}"


def _some(checked: Checked) -> str:
    """No samples is no data, where no incidents is none."""
    return "HAVING count() > 0" if checked.source.device or not checked.measure.adds_up else ""


def _key(checked: Checked, dimension: Dimension) -> str:
    if dimension in PERIODS:
        time = f"toDateTime({checked.source.time}, {{zone:String}})"
        start = f"toMonday({time})" if dimension == "week" else time
        return f"formatDateTime({start}, '{PERIOD_LABELS[dimension]}')"
    key = checked.source.keys[dimension]
    if not key.many:
        return f"ifNull(toString({key.sql}), '')"
    if dimension in checked.query.filters:
        return f"toString(arrayJoin(arrayIntersect({key.sql}, {{only_{dimension}:Array(String)}})))"
    return f"toString(arrayJoin(arrayDistinct({key.sql})))"


def _members(checked: Checked, inner: list[str]) -> Iterator[str]:
    """Of an incident on many hosts, only n01's own GPUs belong under n01. So with the hosts of a rack."""
    query, named = checked.query, dict(zip(checked.query.keys, inner, strict=True))
    for dimension, key in named.items():
        yield f"{key} != ''"
        if dimension in PERIODS or not (host := checked.source.keys[dimension].host.replace("MEMBER", key)):
            continue
        around: dict[Dimension, str] = {"host": host, "rack": rack_of(host)}
        for place, sql in around.items():
            if place in named:
                yield f"{sql} = {named[place]}"
            elif place in query.filters:
                yield f"{sql} IN {{only_{place}:Array(String)}}"


def _within(checked: Checked) -> list[str]:
    query, source = checked.query, checked.source
    if source.time is None:
        return []
    if source.during:
        return [source.during]
    # An incident's onset, or a rollup's hour, can lie before the history's first moment.
    since = [f"{source.time} >= {f'toStartOfHour({START})' if checked.hourly else START}"]
    return [*(since if query.start or source.device else []), f"{source.time} < {END}"]


def _table(checked: Checked, devices: Sequence[str]) -> str:
    """For counters and energy, each row gets `added`: what came since the last, even before the range.

    A device's first row gets null, so that one sample alone is no data. `devices` are conditions that spare
    that work for the rest of the fleet: ClickHouse moves no filter past a window.
    """
    measure, source = checked.measure, checked.source
    name = f"{source.table}_1h" if checked.hourly else source.table
    if measure.kind == "rise":
        columns = _columns(measure.sql, checked).split(";")
        # After a reset, a counter's value is only a baseline.
        rises = " + ".join(
            f"if({column} > (anyLast({column}) OVER earlier AS c{n}), {column} - c{n}, 0)"
            for n, column in enumerate(columns)
        )
        added = f"if(count() OVER earlier > 0, {rises}, NULL)"
    elif measure.kind == "energy" and checked.hourly:
        # The history's first hour and the present one are not whole.
        seconds = f"dateDiff('second', greatest(time, {START}), least(time + INTERVAL 1 HOUR, {END}))"
        return f"""(SELECT *, {measure.sql}_avg * {seconds} / 3.6e6 AS added FROM {name}
            WHERE {measure.sql}_count > 0)"""
    elif measure.kind == "energy":
        columns = [measure.sql]
        gap = "dateDiff('millisecond', anyLast(toNullable(time)) OVER earlier, time)"
        added = f"if(({gap} AS gap_ms) <= {_LONGEST_GAP_MS}, {measure.sql} * gap_ms / 3.6e9, NULL)"
    else:
        return name
    known = " OR ".join(f"{column} IS NOT NULL" for column in columns)
    return f"""(SELECT *, {added} AS added FROM {name}
        WHERE {IN_RUN} AND time >= {START} - INTERVAL {LOOKBACK_HOURS} HOUR AND time < {END}
            AND {" AND ".join([f"({known})", *devices])}
        WINDOW earlier AS (PARTITION BY {source.device} ORDER BY time
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))"""


def _value(checked: Checked, statistic: str | None) -> str:
    measure = checked.measure
    sql, scale = _columns(measure.sql, checked), _columns(measure.scale, checked)
    times = "" if scale == "1" else f" * {scale}"
    if measure.kind in ("rise", "energy"):
        return f"sum(added){times}"
    if statistic is None:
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
