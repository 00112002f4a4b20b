"""Decoding many messages at once, column by column: several times faster than one by one."""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, get_args

import msgspec
import pyarrow as pa
import pyruhvro

from racksense.schemas.framing import Codec, DecodeError, decode_body
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Record
from racksense.schemas.versions import Schema, newest

# Below this, setting up the columns costs more than it saves.
_WORTHWHILE_BYTES = 6000

# pyruhvro ignores bytes after a record, which `decode_body` refuses. A message's fate must not depend on
# its batch, so each body gets one more field, which reads back right only if the record ended before it.
_SEAL = secrets.token_hex(8)
_ENCODED_SEAL = bytes([2 * len(_SEAL)]) + _SEAL.encode()


def decode_batch(codec: Codec, messages: Sequence[bytes | None]) -> list[Record | DecodeError]:
    """One result for each message, in order."""
    results: dict[int, Record | DecodeError] = {}
    bodies: dict[Schema, dict[int, bytes]] = {}
    for position, message in enumerate(messages):
        try:
            schema, body = codec.split(message)
            bodies.setdefault(schema, {})[position] = body
        except DecodeError as error:
            results[position] = error
    for schema, group in bodies.items():
        results.update(zip(group, _decode_all(schema, list(group.values())), strict=True))
    return [results[position] for position in range(len(messages))]


def _decode_all(schema: Schema, bodies: list[bytes]) -> list[Record | DecodeError]:
    if schema is newest(Telemetry) and sum(map(len, bodies)) >= _WORTHWHILE_BYTES:
        # One bad message fails the whole batch; the slow way then finds it.
        with suppress(ValueError):
            columns = pyruhvro.deserialize_array([body + _ENCODED_SEAL for body in bodies], _sealed(schema))
            if columns["_seal"].to_pylist() == [_SEAL] * len(bodies):
                return _values(columns.to_struct_array(), Telemetry)
    results: list[Record | DecodeError] = []
    for body in bodies:
        try:
            results.append(decode_body(schema, body))
        except DecodeError as error:
            results.append(error)
    return results


@cache
def _sealed(schema: Schema) -> str:
    definition = json.loads(schema.text)
    definition["fields"].append({"name": "_seal", "type": "string"})
    return json.dumps(definition)


def _values(column: Any, struct: type | None) -> list[Any]:
    """An Arrow column as Python values, its records built as `struct`."""
    if column.null_count == len(column):
        return [None] * len(column)
    if column.null_count and pa.types.is_nested(column.type):
        present = iter(_values(column.drop_null(), struct))
        return [next(present) if valid else None for valid in column.is_valid().to_pylist()]
    if pa.types.is_list(column.type):
        items = _values(column.values, struct)
        return [items[start:end] for start, end in pairwise(column.offsets.to_pylist())]
    if struct is not None:
        return list(map(struct, *(_values(column.field(name), inner) for name, inner in _fields(struct))))
    values: list[Any] = column.to_pylist()
    return values


@cache
def _fields(struct: type) -> list[tuple[str, type | None]]:
    return [(field.name, _struct_within(field.type)) for field in msgspec.structs.fields(struct)]


def _struct_within(annotation: Any) -> type | None:
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return annotation
    return next(filter(None, map(_struct_within, get_args(annotation))), None)
