"""Follow-ups worth offering after an answer. Each is a typed query, so no reader can mistake it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, ValidationError

from racksense.assistant.wording import singular
from racksense.queries.questions.checking import Checked, check
from racksense.queries.questions.query import PERIODS, DeclinedError, Dimension, Query
from racksense.queries.questions.site import Site

_BREAKDOWNS = 3
# The most telling first.
_WORTH_SEEING: tuple[Dimension, ...] = (
    *("cause", "status", "code", "pattern", "part", "skill", "effect"),
    *("cluster", "host", "gpu", "rack", "switch", "pdu", "breaker", "user"),
)
_DAY = timedelta(days=1)


class FollowUp(BaseModel):
    question: str
    query: Query


def follow_ups(query: Query, site: Site) -> list[FollowUp]:
    """`query` is one that was answered."""
    found = []
    for question, changes in _variations(check(query, site), site):
        with suppress(DeclinedError, ValidationError):
            varied = Query.model_validate(query.model_dump() | changes)
            check(varied, site)
            found.append(FollowUp(question=question, query=varied))
    return found


def _variations(checked: Checked, site: Site) -> Iterator[tuple[str, dict[str, Any]]]:
    query, span = checked.query, checked.end - checked.start
    # A bound keeps its meaning only while its groups stay.
    if query.count or not query.bounds:
        others = [
            name
            for name in _WORTH_SEEING
            if name in checked.measure.dimensions
            and name not in query.keys
            and len(query.filters.get(name, ())) != 1
            and len(site.names.get(name, ())) != 1
            and name != query.measure.removesuffix("s")
        ]
        for name in (
            *others[:_BREAKDOWNS],
            *([_period(span)] if set(PERIODS).isdisjoint(query.keys) else []),
        ):
            yield f"By {singular(name)}", {"group_by": [name], "order": None, "limit": None}
    if query.statistic == "average":
        yield "And the peak?", {"statistic": "max"}
    if checked.source.time is None or checked.measure.kind == "report":
        return
    if query.start or query.end:
        yield "And in all the history?", {"start": None, "end": None}
    for words, days in (("24 hours", 1), ("7 days", 7)):
        start = site.now - days * _DAY
        if site.first_in(checked.source.needs) < start and abs(checked.start - start) > _DAY / 24:
            groups = [
                _period(days * _DAY) if name in PERIODS and not query.bounds else name
                for name in query.group_by
            ]
            yield f"And in the last {words}?", {"start": start, "end": None, "group_by": groups}


def _period(span: timedelta) -> Dimension:
    return "hour" if span <= 3 * _DAY else "day" if span <= 90 * _DAY else "month"
