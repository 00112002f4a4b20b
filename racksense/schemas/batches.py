"""Decoding many messages at once, column by column: several times faster than one by one."""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyruhvro

from racksense.schemas.columns import Columns, to_records, widen
from racksense.schemas.framing import Codec, DecodeError
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Record
from racksense.schemas.versions import Schema, all_versions

# Below this, setting up the columns costs more than it saves.
_WORTHWHILE_BYTES = 6000

# pyruhvro ignores bytes after a record, which `decode_body` refuses. A message's fate must not depend on
# its batch, so each body gets one more field, which reads back right only if the record ended before it.
_SEAL = secrets.token_hex(8)
_ENCODED_SEAL = bytes([2 * len(_SEAL)]) + _SEAL.encode()


def decode_batch(codec: Codec, messages: Sequence[bytes | None]) -> list[Record | DecodeError]:
    """One result for each message, in order."""
    positions, columns = decode_telemetry(codec, messages)
    decoded = dict(zip(positions, to_records(columns, Telemetry), strict=True)) if positions else {}
    return [decoded.get(position) or decode_alone(codec, each) for position, each in enumerate(messages)]


def decode_telemetry(codec: Codec, messages: Sequence[bytes | None]) -> tuple[list[int], Columns | None]:
    """Those that it pays to decode together: their positions, and their columns as of the newest version."""
    by_version: dict[Schema, dict[int, bytes]] = {schema: {} for schema in _sealed_schemas()}
    for position, message in enumerate(messages):
        try:
            schema, body = codec.split(message)
        except DecodeError:
            continue
        if schema in by_version:
            by_version[schema][position] = body + _ENCODED_SEAL
    positions: list[int] = []
    parts = []
    for schema, bodies in by_version.items():
        if (columns := _decode_together(schema, list(bodies.values()))) is not None:
            positions += bodies
            parts.append(widen(columns, Telemetry))
    if len(parts) > 1:
        return sorted(positions), pa.concat_arrays(parts).take(np.argsort(positions))
    return positions, next(iter(parts), None)


def decode_alone(codec: Codec, message: bytes | None) -> Record | DecodeError:
    try:
        return codec.decode(message)
    except DecodeError as error:
        return error


def _decode_together(schema: Schema, bodies: list[bytes]) -> Columns | None:
    if bodies and sum(map(len, bodies)) >= _WORTHWHILE_BYTES:
        # One bad message fails them all; decoding each alone then finds it.
        with suppress(ValueError):
            columns = pyruhvro.deserialize_array(bodies, _sealed_schemas()[schema])
            columns.validate(full=True)  # pyruhvro takes any bytes for UTF-8.
            if columns["_seal"].to_pylist() == [_SEAL] * len(bodies):
                return columns.drop_columns("_seal").to_struct_array()
    return None


@cache
def _sealed_schemas() -> dict[Schema, str]:
    """Only our own versions: one from a registry may differ by more than added fields."""
    sealed = {}
    for schema in all_versions():
        if schema.record_type is Telemetry:
            definition = json.loads(schema.text)
            definition["fields"].append({"name": "_seal", "type": "string"})
            sealed[schema] = json.dumps(definition)
    return sealed
