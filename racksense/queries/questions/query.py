"""The typed query: all that an analyst, a model or an MCP client can ask of the history."""

from datetime import datetime
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_ROWS = 400
MAX_QUESTION_CHARACTERS = 500

Dimension: TypeAlias = Literal[
    "cluster", "rack", "host", "gpu", "model", "code", "status",
    "nic", "switch", "port", "pdu", "breaker",
    "incident", "cause", "severity", "priority", "state",
    "job", "user", "account", "partition", "effect",
    "pattern", "program", "level", "text",
    "part", "supplier", "technician", "skill",
    "hour", "day", "week", "month",
]  # fmt: skip
Statistic: TypeAlias = Literal["average", "max", "min"]
Outcome: TypeAlias = Literal["answered", "off_topic", "unanswerable", "ambiguous", "no_data"]

PERIODS: tuple[Dimension, ...] = ("hour", "day", "week", "month")
PLACES: frozenset[Dimension] = frozenset(
    ["cluster", "rack", "host", "gpu", "nic", "switch", "port", "pdu", "breaker"]
)
PERIOD_LABELS = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "week": "%Y-%m-%d", "month": "%Y-%m"}
COMPARISONS = {"above": ">", "at_least": ">=", "below": "<", "at_most": "<="}

_Values = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=600)]], Field(min_length=1, max_length=20)
]


class Query(BaseModel):
    """One measure, filtered, grouped and ordered over a range of time."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    measure: str = Field(max_length=60)
    """What to count or read."""
    statistic: Statistic | None = None
    """For a reading or a duration. Default: the measure's first."""
    filters: dict[Dimension, _Values] = {}
    """Keep only what has one of these values, for each dimension."""
    group_by: list[Dimension] = Field(default=[], max_length=2)
    """A row for each value of these."""
    count: Dimension | None = None
    """Answer with how many of these have any of the measure, or meet the bounds."""
    above: float | None = None
    """Keep only groups whose value is greater."""
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None
    start: datetime | None = None
    """Included. Default: the start of the history. Without a zone, it is in the asker's."""
    end: datetime | None = None
    """Not included. Default: now."""
    order: Literal["highest", "lowest"] | None = None
    """Which values come first. Default: the highest, or time order for a period."""
    limit: int | None = Field(default=None, ge=1, le=MAX_ROWS)
    """Keep so many groups, and those tied with the last."""

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if len(set(self.keys)) < len(self.keys):
            raise ValueError("a dimension can be grouped or counted only once")
        if "text" in self.keys:
            raise ValueError("text is only a filter; group by pattern")
        if set(self.filters) & set(PERIODS):
            raise ValueError("choose a time with start and end, not with a filter")
        if self.bounds and not self.keys:
            raise ValueError("a bound needs group_by or count, to say what it keeps")
        if any(moment and not 2000 <= moment.year < 2100 for moment in (self.start, self.end)):
            raise ValueError("start and end must lie between the years 2000 and 2100")
        return self

    @property
    def keys(self) -> list[Dimension]:
        return [*self.group_by, *([self.count] if self.count else [])]

    @property
    def bounds(self) -> dict[str, float]:
        return {name: value for name in COMPARISONS if (value := getattr(self, name)) is not None}


class DeclinedError(Exception):
    """No answer is better than a wrong one. The message says why, to the person who asked."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome: Outcome = outcome
