"""An answer against its labels, at three levels: routing, query and value."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from benchmarks.questions.suite import Label, Question
from racksense.assistant.answers import Answer
from racksense.queries.questions.measures import MEASURES
from racksense.queries.questions.query import PERIODS, Query
from racksense.queries.questions.site import Site
from racksense.queries.sql import Row

Reference = Callable[[str], list[Row]]

_DATE = re.compile(r"\b\d{4}-\d\d(?:-\d\d(?: \d\d:\d\d)?)?\b")
_NUMBER = re.compile(r"(?<![\w/.:-])-?\d+(?:,\d{3})*(?:\.\d+)?(?![\w/])")


class Levels(NamedTuple):
    routing: bool = False
    query: bool = False
    value: bool = False


class Mark(NamedTuple):
    question: Question
    answer: Answer | None  # None: asking raised an error
    levels: Levels = Levels()
    unfounded: Sequence[str] = ()
    error: str = ""

    @property
    def is_declined(self) -> bool:
        return self.answer is not None and self.answer.refused

    @property
    def is_right(self) -> bool:
        return all(self.levels) if self.question.outcome == "answered" else self.is_declined

    @property
    def is_confidently_wrong(self) -> bool:
        return self.answer is not None and not self.answer.refused and not self.is_right


def mark(question: Question, answer: Answer, site: Site, reference: Reference) -> Mark:
    """All three levels must hold for one and the same label; the marks are those of the nearest."""
    if answer.refused:
        routed = any(answer.analyst == label.analyst for label in question.labels)
        return Mark(question, answer, Levels(routing=routed))
    best = Levels()
    for label in question.labels:
        if not all(best):
            best = max(best, levels(label, answer, site, reference, most=question.most), key=sum)
    return Mark(question, answer, best, unfounded_numbers(answer, site))


def levels(label: Label, answer: Answer, site: Site, reference: Reference, *, most: bool) -> Levels:
    has_limit = not most and any(query.limit for query in label.query)
    wanted, got = (
        {normalised(query, site, has_limit=has_limit) for query in queries}
        for queries in (label.query, [ran.query for ran in answer.queries])
    )
    return Levels(
        routing=answer.analyst == label.analyst,
        query=wanted == got,
        value=not answer.refused
        and all(same_rows(reference(sql), answer.rows, most=most) for sql in label.sql),
    )


def normalised(query: Query, site: Site, *, has_limit: bool) -> tuple[object, ...]:
    """Equal for two queries that ask the same."""
    measure = MEASURES[query.measure]
    start, end = (
        moment and moment.replace(tzinfo=moment.tzinfo or site.zone) for moment in (query.start, query.end)
    )
    in_time_order = set(query.group_by) & set(PERIODS) and not query.limit
    return (
        query.measure,
        query.statistic or next(iter(measure.statistics), None),
        frozenset((name, frozenset(map(str.casefold, values))) for name, values in query.filters.items()),
        frozenset(query.group_by),
        query.count,
        frozenset(query.bounds.items()),
        max(start or site.first, site.first) if measure.sources[0].time else None,
        min(end or site.now, site.now),
        (query.order or ("time" if in_time_order else "highest")) if query.group_by else None,
        query.limit if has_limit else None,
    )


def same_rows(wanted: list[Row], got: list[Row], *, most: bool) -> bool:
    """By the reference's columns, in any order. The answer may also list groups whose value is 0."""
    columns = set(wanted[0]) if wanted else set()
    left = [row for row in got if columns <= set(row)]
    if most and wanted:
        left = left[: len(wanted)]
    for row in wanted:
        twin = next((each for each in left if all(_same(row[name], each[name]) for name in columns)), None)
        if twin is None:
            return False
        left.remove(twin)
    return all(row.get("value") == 0 for row in left)


def _same(wanted: object, got: object) -> bool:
    """An answer has two decimals, or four below 1."""
    if isinstance(got, int | float) and wanted is not None and not isinstance(wanted, str):
        exact = float(wanted)
        return abs(exact - got) <= (0.00005 if abs(exact) < 1 else 0.005) + 1e-12 * max(abs(exact), 1000)
    return str(wanted) == str(got)


def unfounded_numbers(answer: Answer, site: Site) -> list[str]:
    """Those in the text that are in neither the rows, nor the query, nor the range."""
    queries = [ran.query.model_dump(exclude={"start", "end"}) for ran in answer.queries]
    values = list(_leaves([answer.rows, queries]))
    texts = [value for value in values if isinstance(value, str)]
    numbers = {float(value) for value in values if isinstance(value, int | float)}
    numbers |= {_number(each) for text in texts for each in _NUMBER.findall(_DATE.sub("", text))}

    moments = [site.first, *site.first_of.values(), site.now]
    for ran in answer.queries:
        moments += [moment for moment in (ran.query.start, ran.query.end) if moment]
        moments += [
            datetime.fromtimestamp(value / 1000, UTC)
            for name, value in ran.parameters.items()
            if name.endswith("_ms")
        ]
    # A range that ends at midnight is told by its last day.
    moments += [moment - timedelta(minutes=1) for moment in moments]
    dates = [*texts, *(moment.strftime("%Y-%m-%d %H:%M") for moment in moments)]
    return [
        *(date for date in _DATE.findall(answer.answer) if not any(date in text for text in dates)),
        *(each for each in _NUMBER.findall(_DATE.sub("", answer.answer)) if _number(each) not in numbers),
    ]


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value
