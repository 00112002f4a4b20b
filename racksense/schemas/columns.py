"""Many records as Arrow columns, and back."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import Any, TypeAlias, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyruhvro
from msgspec.structs import astuple
from numpy.typing import NDArray

from racksense.schemas.versions import newest

Columns: TypeAlias = Any  # a pyarrow.StructArray, of the type that pyruhvro gives the record's schema
Places: TypeAlias = NDArray[np.intp]


def to_columns(records: Sequence[msgspec.Struct]) -> Columns:
    """At least one record, all of one class."""
    return _column(records, _arrow_type(type(records[0])))


def to_records(column: Any, struct: type | None) -> list[Any]:
    """An Arrow column as Python values, its records built as `struct`."""
    if column.null_count == len(column):
        return [None] * len(column)
    if struct is None and not pa.types.is_list(column.type):
        values: list[Any] = column.to_pylist()
        return values
    if column.null_count:
        present = iter(to_records(column.drop_null(), struct))
        return [next(present) if valid else None for valid in column.is_valid().to_pylist()]
    if struct is not None and pa.types.is_struct(column.type):
        fields = zip(column.flatten(), structs_within(struct).values(), strict=True)
        return list(map(struct, *(to_records(field, inner) for field, inner in fields)))
    offsets = column.offsets.to_pylist()
    first, items = offsets[0], to_records(column.flatten(), struct)
    return [items[start - first : end - first] for start, end in pairwise(offsets)]


def widen(column: Any, struct: type) -> Columns:
    """Records of an older version as the newest, with the defaults of the fields that they lack."""
    return _widened(column, _arrow_type(struct), struct)


def members(column: Any) -> tuple[Any, Places]:
    """The items of a column of lists, or what a column of optional records has; and the row of each."""
    if pa.types.is_list(column.type):
        lengths = column.value_lengths().fill_null(0).to_numpy()
        return column.flatten(), np.repeat(np.arange(len(column)), lengths)
    return column.drop_null(), np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))


@cache
def structs_within(struct: type) -> dict[str, type | None]:
    """For each field, the class of the records that it holds."""
    return {field.name: struct_within(field.type) for field in msgspec.structs.fields(struct)}


def struct_within(annotation: Any) -> type | None:
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return annotation
    return next(filter(None, map(struct_within, get_args(annotation))), None)


@cache
def _arrow_type(record: type) -> Any:
    return pa.struct(pyruhvro.avro_to_arrow_schema(newest(record).text))


def _widened(column: Any, kind: Any, struct: Any) -> Any:
    if column.type == kind:
        return column
    mask = column.is_null() if column.null_count else None
    if pa.types.is_list(kind):
        items = _widened(column.values, kind.value_type, struct)
        return pa.ListArray.from_arrays(column.offsets, items, kind, mask=mask)
    known = {field.name for field in column.type}
    children = [
        _widened(column.field(field.name), field.type, inner)
        if field.name in known
        else _default(struct, field.name, field.type).take(np.zeros(len(column), np.intp))
        for field, inner in zip(kind, structs_within(struct).values(), strict=True)
    ]
    return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)


@cache
def _default(struct: type[msgspec.Struct], name: str, kind: Any) -> Any:
    """As a column of one row."""
    field = next(field for field in msgspec.structs.fields(struct) if field.name == name)
    value = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return _column([value], kind)


def _column(values: Sequence[Any], kind: Any) -> Any:
    if not values or not pa.types.is_nested(kind):
        return pa.array(values, kind)
    present = [value for value in values if value is not None]
    if not present:
        return pa.nulls(len(values), kind)
    if len(present) < len(values):
        is_null = np.array([value is None for value in values])
        return _column(present, kind).take(pa.array(np.cumsum(~is_null) - 1, mask=is_null))
    if pa.types.is_list(kind):
        offsets = pa.array(accumulate(map(len, values), initial=0), pa.int32())
        items = _column(list(chain.from_iterable(values)), kind.value_type)
        return pa.ListArray.from_arrays(offsets, items, kind)
    # Slicing one flat list is faster than zip(*rows), and keeps no tuples for the collector to walk.
    cells = list(chain.from_iterable(map(astuple, values)))
    children = [_column(cells[place :: len(kind)], field.type) for place, field in enumerate(kind)]
    return pa.StructArray.from_arrays(children, fields=list(kind))
