"""Typed queries and their pages. A request's values are only ever bound, never written into SQL."""

import base64
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Self, TypeVar

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

from racksense.api.backend import Backend, Row
from racksense.errors import InputError
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.text.hostlist import one_host
from racksense.times import iso, to_ms

MAX_PAGE_ITEMS = 1000

Item = TypeVar("Item", bound=BaseModel)

_KEY_TYPES = {"String": str, "Int64": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]}


def _plausible(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not TIME_RANGE_MS[0] <= to_ms(moment) < TIME_RANGE_MS[1]:
        raise ValueError("must lie between the years 2000 and 2100")
    return moment


Text = Annotated[str, Field(min_length=1, max_length=600)]
OneHost = Annotated[Text, AfterValidator(one_host)]
Moment = Annotated[datetime, AfterValidator(_plausible)]
Time = Annotated[
    datetime,
    PlainSerializer(lambda moment: iso(to_ms(moment))),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class Model(BaseModel):
    """A mistyped name is refused, since a filter that is passed over looks like an answer."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class InRun(Model):
    run: Text | None = None
    """The name of a replay that the history holds. Default: the server's own run."""


class AtMoment(InRun):
    at: Moment | None = None
    """As things stood then. Default: now."""


class Listed(Model):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_ITEMS)
    cursor: str | None = Field(default=None, max_length=4000)
    """The `next` of the page before."""


class Paged(InRun, Listed):
    pass


class Page(Model, Generic[Item]):
    # A Page[...] has no source, and pydantic's search for one is slow enough to delay every start.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    next: str | None = Field(description="The cursor of the next page; null on the last.")


class Filter:
    """Conditions on one run, with their parameters. One whose value is None is left out."""

    def __init__(self, backend: Backend, asked: InRun) -> None:
        self._backend = backend
        self._parameters: dict[str, object] = {"run": asked.run or backend.run}
        self._conditions = ["run = {run:String}"]

    def equal(self, **columns: str | int | None) -> Self:
        for column, value in columns.items():
            if value is not None:
                self._conditions.append(f"`{column}` = {self.bind(value)}")
        return self

    def among(self, column: str, values: Sequence[str]) -> Self:
        name = f"p{len(self._parameters)}"
        self._parameters[name] = list(values)
        self._conditions.append(f"`{column}` IN {{{name}:Array(String)}}")
        return self

    def between(self, column: str, first: datetime | None, last: datetime | None) -> Self:
        for comparison, moment in ((">=", first), ("<=", last)):
            if moment is not None:
                bound = f"fromUnixTimestamp64Milli({self.bind(to_ms(moment))})"
                self._conditions.append(f"`{column}` {comparison} {bound}")
        return self

    def take(self) -> str:
        """The conditions so far, as SQL. Those that follow are for another part of the query."""
        conditions, self._conditions = self._conditions, []
        return " AND ".join(conditions) or "1"

    def select(self, sql: str) -> list[Row]:
        return self._backend.select(sql, self._parameters)

    def columns(self, sql: str) -> list[list[Any]]:
        return self._backend.columns(sql, self._parameters)

    def rows(self, item: type[Item], source: str) -> list[Item]:
        """What meets the conditions in `source`, a table or a subquery with the item's columns."""
        return [
            item(**row) for row in self.select(f"SELECT {_columns(item)} FROM {source} WHERE {self.take()}")
        ]

    def page(self, item: type[Item], source: str, order: Mapping[str, str], asked: Paged) -> Page[Item]:
        """`order` holds expressions that together tell rows apart, each with its type.

        The cursor is the last row's values of them, so rows that arrive meanwhile shift no page.
        """
        key = f"tuple({', '.join(order)})"
        if asked.cursor is not None:
            self._conditions.append(f"{key} > tuple({', '.join(map(self.bind, _read(asked.cursor, order)))})")
        rows = self.select(
            f"SELECT {_columns(item)}, {key} AS page_key FROM {source} WHERE {self.take()}"
            f" ORDER BY {', '.join(order)} LIMIT {self.bind(asked.limit + 1)}"
        )
        keys = [row.pop("page_key") for row in rows]
        following = _write(keys[asked.limit - 1]) if len(rows) > asked.limit else None
        return Page(items=[item(**row) for row in rows[: asked.limit]], next=following)

    def bind(self, value: str | int) -> str:
        """The value's placeholder."""
        name = f"p{len(self._parameters)}"
        self._parameters[name] = value if isinstance(value, str) else int(value)
        return f"{{{name}:{'String' if isinstance(value, str) else 'Int64'}}}"


def page_of(items: Sequence[Item], order: Sequence[str], asked: Listed) -> Page[Item]:
    """For a list that is already in memory. `order` names text fields that together tell items apart."""

    def key(item: Item) -> list[Any]:
        return [getattr(item, name) for name in order]

    after = [] if asked.cursor is None else _read(asked.cursor, dict.fromkeys(order, "String"))
    rest = sorted((item for item in items if key(item) > after), key=key)
    following = _write(key(rest[asked.limit - 1])) if len(rest) > asked.limit else None
    return Page(items=rest[: asked.limit], next=following)


def moment_of(time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms / 1000, UTC)


def newest_first(column: str) -> dict[str, str]:
    return {f"-toUnixTimestamp64Milli(`{column}`)": "Int64"}


def _columns(item: type[BaseModel]) -> str:
    return ", ".join(f"`{name}`" for name in item.model_fields)


def _write(key: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def _read(cursor: str, order: Mapping[str, str]) -> list[str | int]:
    try:
        values = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=list[str | int])
        kinds = [_KEY_TYPES[kind] for kind in order.values()]
        return [msgspec.convert(value, kind) for value, kind in zip(values, kinds, strict=True)]
    except (ValueError, msgspec.DecodeError):
        raise InputError("cursor: not the `next` of a page of this list") from None
