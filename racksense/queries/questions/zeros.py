"""The groups that must show though they have no rows: whoever has the fewest may have none at all."""

from datetime import datetime, timedelta

from racksense.queries.questions.checking import Checked
from racksense.queries.questions.query import (
    MAX_ROWS,
    PERIOD_LABELS,
    PERIODS,
    DeclinedError,
    Dimension,
    Query,
)
from racksense.queries.questions.site import Site

_PLACES: tuple[Dimension, ...] = ("cluster", "rack", "host", "gpu", "nic")
_MOST_PERIODS = 50 * MAX_ROWS


def shows_zeros(query: Query) -> bool:
    """A ranking of the most leaves them out. A trend, a comparison and a search for the fewest need them."""
    is_named = len(query.keys) == 1 and query.keys[0] in (*PERIODS, *query.filters)
    return _wants_least(query) or (is_named and not query.count)


def everyone(checked: Checked, site: Site) -> list[str]:
    """A device without samples is not among them, since nothing is known of it."""
    query = checked.query
    if not (checked.measure.adds_up and query.keys and shows_zeros(query)) or checked.source.device:
        return []
    dimension, *others = query.keys
    if others:
        raise DeclinedError("unanswerable", "I can look for the fewest by only one thing at a time.")
    if dimension in PERIODS:
        return _periods(dimension, checked, site)
    if dimension in ("incident", "job"):
        return []
    if dimension in query.filters:
        return query.filters[dimension]
    places = {name: set(query.filters[name]) for name in _PLACES if name in query.filters}
    if dimension not in _PLACES or not places:
        return [] if dimension in ("state", "cause") else site.names.get(dimension, [])
    found = (_place(name, site) for name in site.names[dimension if dimension in ("gpu", "nic") else "host"])
    return sorted({place[dimension] for place in found if all(place[k] in places[k] for k in places)} - {""})


def _wants_least(query: Query) -> bool:
    return query.order == "lowest" or query.below is not None or query.at_most is not None


def _place(name: str, site: Site) -> dict[Dimension, str]:
    host = name.partition("/")[0]
    cluster, rack = site.cluster_of.get(host, ""), site.rack_of.get(host, "")
    return {"cluster": cluster, "rack": rack, "host": host, "gpu": name, "nic": name}


def _periods(period: Dimension, checked: Checked, site: Site) -> list[str]:
    step, last = timedelta(hours=1 if period == "hour" else 12), checked.end - timedelta(milliseconds=1)
    steps = (last - checked.start) // step + 1
    if steps > _MOST_PERIODS:
        raise DeclinedError("unanswerable", f"That is too long a time to go through by {period}.")
    moments = [*(checked.start + n * step for n in range(steps)), last]
    return sorted({period_of(period, moment, site) for moment in moments})


def period_of(period: Dimension, moment: datetime, site: Site) -> str:
    """As the rows name it."""
    local = moment.astimezone(site.zone)
    return (local - timedelta(days=local.weekday() * (period == "week"))).strftime(PERIOD_LABELS[period])
