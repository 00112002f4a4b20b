"""The SQL that makes a measure's value of rows, whether they are samples or their hourly rollups."""

from collections.abc import Sequence

from racksense.queries.questions.checking import LOOKBACK_HOURS, Checked
from racksense.queries.sql import END, IN_RUN, START

FUNCTIONS = {"average": "avg", "max": "max", "min": "min"}

# A longer gap between samples uses no energy that we know of. A source that states no interval gets an hour.
_LONGEST_GAP_MS = "greatest(3 * ifNull(interval_ms, 1200000), 60000)"


def table(checked: Checked, devices: Sequence[str]) -> str:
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


def value(checked: Checked, statistic: str | None) -> str:
    measure = checked.measure
    sql, scale = _columns(measure.sql, checked), _columns(measure.scale, checked)
    times = "" if scale == "1" else f" * {scale}"
    if measure.kind in ("rise", "energy"):
        return f"sum(added){times}"
    if statistic is None:
        return sql
    if not checked.hourly:
        return f"{FUNCTIONS[statistic]}({sql}{times})"
    if statistic == "average":
        # With a whole-number weight, ClickHouse cuts each value to a whole number too.
        return f"avgWeighted({sql}_avg{times}, toFloat64({sql}_count))"
    return f"{statistic}({sql}_{statistic}{times})"


def _columns(sql: str, checked: Checked) -> str:
    highest, lowest = ("_max", "_min") if checked.hourly else ("", "")
    return sql.replace("{highest}", highest).replace("{lowest}", lowest)
