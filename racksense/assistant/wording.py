"""Rows as sentences. Nothing here computes a number: each is a row's, or the query's own."""

from datetime import datetime, time, timedelta

from racksense.assistant.checking import Checked
from racksense.assistant.query import PERIODS, Dimension
from racksense.assistant.site import Row, Site

SPOKEN_ROWS = 8

_PLURALS = {
    "gpu": "GPUs",
    "nic": "NICs",
    "pdu": "PDUs",
    "switch": "switches",
    "status": "statuses",
    "severity": "severities",
    "priority": "priorities",
}
_STATISTICS = {"average": "average ", "max": "peak ", "min": "lowest ", None: ""}


def number(value: float, unit: str = "") -> str:
    digits = f"{value:,.4f}".rstrip("0").removesuffix(".")
    return f"{digits} {unit}".rstrip()


def name(text: str) -> str:
    """A device chose it, so it is kept short, on one line, and in quotes unless it is one word."""
    text = "".join(sign if sign.isprintable() else " " for sign in text)
    return text if " " not in text and len(text) <= 80 else f"“{text[:120]}{'…' * (len(text) > 120)}”"


def scope(checked: Checked, site: Site) -> str:
    """All that narrows the question, so that a misreading shows."""
    filters = [
        f"{dimension} {' or '.join(map(name, values))}" for dimension, values in checked.query.filters.items()
    ]
    is_narrowed = checked.query.start or checked.query.end
    dated = f"{checked.source.dated} " if checked.source.dated and is_narrowed else ""
    return "".join(f"{each}, " for each in filters) + dated + period(checked, site)


def period(checked: Checked, site: Site) -> str:
    start, end = checked.start.astimezone(site.zone), checked.end.astimezone(site.zone)
    if checked.source.time is None:
        return f"as of {_minute(end)} {site.zone}"
    if start.time() != time() or end.time() != time():
        return f"from {_minute(start)} to {_minute(end)} {site.zone}"
    first, last = start.date(), end.date() - timedelta(days=1)
    return f"on {first} {site.zone}" if first == last else f"from {first} to {last} {site.zone}"


def sentence(checked: Checked, rows: list[Row], site: Site, *, is_cut: bool) -> str:
    query, measure = checked.query, checked.measure
    what = f"{_STATISTICS[query.statistic]}{measure.title}"
    if rows and "warning_celsius" in rows[0]:
        what += f", which is to say at {number(rows[0]['warning_celsius'], '°C')} or more"
    bounds = " and ".join(
        f"{word.replace('_', ' ')} {number(value, measure.unit)}" for word, value in query.bounds.items()
    )
    by = " and ".join(query.group_by)
    if query.count:
        what = f"number of {_plural(query.count)} with {what} {bounds}".rstrip()
    elif bounds:
        what = f"{what} {bounds}"
    if query.limit and by:
        extreme = "lowest" if query.order == "lowest" else "highest"
        what = f"{what}, {extreme} by {by}"
    elif by and by != query.measure.removesuffix("s"):  # Incidents by incident are just a list.
        what = f"{what} by {by}"

    head = f"{what[0].upper()}{what[1:]} ({scope(checked, site)})"
    unit = "" if query.count else measure.unit
    if not rows:
        return f"{head}: none."
    if not by:
        return f"{head}: {number(rows[0]['value'], unit)}."
    if len(rows) > SPOKEN_ROWS and query.group_by[0] in PERIODS and not query.order:
        low, high = (extreme(rows, key=lambda row: row["value"]) for extreme in (min, max))
        marks = {"first": rows[0], "last": rows[-1], "highest": high, "lowest": low}
        spoken = [f"{mark}, {_item(checked, row, unit)}" for mark, row in marks.items()]
    else:
        spoken = [_item(checked, row, unit) for row in rows[:SPOKEN_ROWS]]
    more = " The rows have more." if len(rows) > SPOKEN_ROWS else ""
    cut = " They too are cut short; narrow the question to see the rest." if is_cut else ""
    return f"{head}: {'; '.join(spoken)}.{more}{cut}"


def _item(checked: Checked, row: Row, unit: str) -> str:
    label = ", ".join(name(row[dimension]) for dimension in checked.query.group_by)
    if "summary" in row:
        label = f"{name(row['summary'])} ({row['began']}, {row['state']})"
    elif "name" in row:
        label = f"{label} ({row['state']})"
    is_list = checked.measure.sql == "count()" and ("summary" in row or "name" in row)
    is_list |= checked.query.measure.removesuffix("s") in checked.query.group_by
    return label if is_list and row["value"] == 1 else f"{label}: {number(row['value'], unit)}"


def _plural(dimension: Dimension) -> str:
    return _PLURALS.get(dimension, f"{dimension}s")


def _minute(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M")
