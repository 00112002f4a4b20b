"""Question files, and the independent SQL in them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from racksense.config.loading import load
from racksense.queries.questions.measures import MEASURES, Analyst
from racksense.queries.questions.query import Outcome, Query
from racksense.queries.sql import Row, Select

FOLDER = Path(__file__).parent
PARTS = {"tuning": FOLDER / "tuning.toml", "held-out": FOLDER / "held_out.toml"}

_SHORTHANDS = (FOLDER / "shorthands.sql").read_text("utf-8")
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Label(BaseModel):
    """One honest way to answer."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    analyst: Analyst | None = None
    query: Annotated[list[Query], _ONE_OR_MORE] = []
    sql: Annotated[list[str], _ONE_OR_MORE] = []


class Question(Label):
    text: str
    after: Query | None = None
    outcome: Outcome = "answered"
    most: bool = False
    also: list[Label] = []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.outcome != "answered":
            if self.analyst or self.query or self.sql or self.also or self.most:
                raise ValueError("a question that is declined has no analyst, query, sql, also or most")
        elif not (self.analyst and self.sql and all(label.query for label in (self, *self.also))):
            raise ValueError("a question that is answered needs analyst, query and sql")
        if unknown := {query.measure for label in self.labels for query in label.query} - set(MEASURES):
            raise ValueError(f"there is no measure {min(unknown)}")
        return self

    @property
    def labels(self) -> list[Label]:
        """An alternative has the question's analyst and SQL unless it gives its own."""
        return [
            Label(analyst=each.analyst or self.analyst, query=each.query, sql=each.sql or self.sql)
            for each in (self, *self.also)
            if each.query
        ]


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    labels: str  # who made them
    question: list[Question]


def read_questions(path: Path) -> list[Question]:
    return load(path, _File).question


def reference_rows(sql: str, select: Select) -> list[Row]:
    return select(f"{_SHORTHANDS} SELECT * FROM ({sql})", {})
