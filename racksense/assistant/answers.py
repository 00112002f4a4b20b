"""Running typed queries, and the answer that every way of asking gives."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

from pydantic import BaseModel, ConfigDict

from racksense.assistant import wording
from racksense.assistant.reports import REPORTS
from racksense.errors import RacksenseError
from racksense.queries.questions.checking import Checked, check
from racksense.queries.questions.compiling import Statement, compile_query
from racksense.queries.questions.measures import Analyst, analyst_of
from racksense.queries.questions.query import (
    MAX_QUESTION_CHARACTERS,
    MAX_ROWS,
    PERIODS,
    DeclinedError,
    Outcome,
    Query,
)
from racksense.queries.questions.site import Site, unknown_names
from racksense.queries.sql import Row, Select
from racksense.text.quoting import quoted

MAX_QUERIES = 3

_SHOWN_VALUES = 50
# ClickHouse's names for a statement that met its bounds. They reach us as text, perhaps over the socket.
_TOO_MUCH = {"(TIMEOUT_EXCEEDED)": "time", "(MEMORY_LIMIT_EXCEEDED)": "memory"}


class Reader(Protocol):
    """A way to understand questions. All that it can bring about is that typed queries are run."""

    def read(self, question: str, site: Site, previous: Query | None) -> Sequence[Query]:
        """`previous` is what a follow-up builds on. Raises DeclinedError rather than guess."""


class Ran(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    query: Query
    """Send the last one back as `previous` to ask a follow-up."""
    sql: str
    parameters: dict[str, Any]
    """A long list is shortened here."""
    unit: str
    """Of the column `value`."""
    row_count: int
    """How many of the answer's rows are this statement's; they come in the same order."""


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    answer: str
    refused: bool
    """True for every outcome but `answered`."""
    outcome: Outcome
    analyst: Analyst | None = None
    """Whose query it was."""
    run: str
    queries: list[Ran] = []
    rows: list[Row] = []

    @classmethod
    def declining(cls, error: DeclinedError, site: Site) -> Self:
        return cls(answer=str(error), refused=True, outcome=error.outcome, run=site.run)


def ask(question: str, reader: Reader, site: Site, select: Select, previous: Query | None = None) -> Answer:
    try:
        if len(question) > MAX_QUESTION_CHARACTERS:
            raise DeclinedError("ambiguous", f"A question may have {MAX_QUESTION_CHARACTERS} characters.")
        if not question.strip():
            raise DeclinedError("ambiguous", "The question is empty.")
        queries = reader.read(question, site, previous)
    except DeclinedError as error:
        return Answer.declining(error, site)
    return answer(queries, site, select)


def answer(queries: Sequence[Query], site: Site, select: Select) -> Answer:
    """If one of the queries is declined, so is the whole: half an answer would pass for all of it."""
    ran: list[Ran] = []
    rows: list[Row] = []
    analyst, told = None, []
    try:
        if not 0 < len(queries) <= MAX_QUERIES:
            raise DeclinedError("ambiguous", "Ask one thing at a time.")
        for checked in [check(query, site) for query in queries]:
            analyst = analyst or analyst_of(checked.query)
            told.append(_Inquiry(checked, site, select, ran, rows).tell())
    except DeclinedError as error:
        found = Answer.declining(error, site)
    else:
        found = Answer(answer=" ".join(told), refused=False, outcome="answered", run=site.run)
    return found.model_copy(update={"analyst": analyst, "queries": ran, "rows": rows})


class _Inquiry:
    """One query's statements. It adds each, and its rows, to the answer's."""

    def __init__(self, checked: Checked, site: Site, select: Select, ran: list[Ran], rows: list[Row]) -> None:
        self._checked, self._site, self._history, self._ran, self._rows = checked, site, select, ran, rows

    def tell(self) -> str:
        checked, site = self._checked, self._site
        if checked.measure.kind == "report":
            return REPORTS[checked.query.measure](checked, site, self._run)
        self._require_names()
        rows = self._run(compile_query(checked, site))
        if not rows and not self._has_data():
            what = f"{checked.measure.title} ({wording.scope(checked, site)})"
            raise DeclinedError("no_data", f"The history has no data on {what}.")
        periods = [name for name in checked.query.group_by if name in PERIODS]
        # Its start would pass for the trend.
        if periods and len(rows) > MAX_ROWS and not checked.query.order:
            raise DeclinedError(
                "unanswerable", f"That is over {MAX_ROWS} rows by {periods[0]}. Narrow the range."
            )
        return wording.sentence(checked, rows[:MAX_ROWS], site, is_cut=len(rows) > MAX_ROWS)

    def _require_names(self) -> None:
        """A name that nothing has would give a confident zero."""
        for dimension, unknown in unknown_names(self._select, self._site.run, self._checked.query.filters):
            raise DeclinedError("no_data", f"The history has no {dimension} {quoted(unknown)}.")

    def _select(self, sql: str, parameters: Mapping[str, object]) -> list[Row]:
        try:
            return self._history(sql, parameters)
        except RacksenseError as error:
            if lacking := next((what for name, what in _TOO_MUCH.items() if name in str(error)), None):
                why = f"That takes more {lacking} than a question may. Ask about a shorter time."
                raise DeclinedError("unanswerable", why) from None
            raise

    def _has_data(self) -> bool:
        """No rows can mean that nothing met the bounds, or that nothing was measured."""
        query = self._checked.query
        whole = Query(measure=query.measure, **query.model_dump(include={"statistic", "filters", "start"}))
        if not (query.bounds or (query.keys and self._checked.measure.adds_up)):
            return False
        return bool(self._select(*compile_query(self._checked._replace(query=whole), self._site)))

    def _run(self, statement: Statement) -> list[Row]:
        query = self._checked.query
        rows = self._select(*statement)
        shown = {
            name: [*value[:_SHOWN_VALUES], "…"]
            if isinstance(value, list) and value[_SHOWN_VALUES:]
            else value
            for name, value in statement.parameters.items()
        }
        unit, kept = "" if query.count else self._checked.measure.unit, rows[:MAX_ROWS]
        self._ran.append(
            Ran(query=query, sql=statement.sql, parameters=shown, unit=unit, row_count=len(kept))
        )
        self._rows += ({key: _whole(value) for key, value in row.items()} for row in kept)
        return rows


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
