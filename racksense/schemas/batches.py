"""Decoding many messages at once, column by column: several times faster than one by one."""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import pyruhvro

from racksense.schemas.columns import Columns, to_records
from racksense.schemas.framing import Codec, DecodeError
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Record
from racksense.schemas.versions import newest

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
    """Those that it pays to decode together: their positions, and their columns."""
    positions, bodies, wanted = [], [], newest(Telemetry)
    for position, message in enumerate(messages):
        try:
            schema, body = codec.split(message)
        except DecodeError:
            continue
        if schema is wanted:
            positions.append(position)
            bodies.append(body + _ENCODED_SEAL)
    if bodies and sum(map(len, bodies)) >= _WORTHWHILE_BYTES:
        # One bad message fails them all; decoding each alone then finds it.
        with suppress(ValueError):
            columns = pyruhvro.deserialize_array(bodies, _sealed_schema())
            columns.validate(full=True)  # pyruhvro takes any bytes for UTF-8.
            if columns["_seal"].to_pylist() == [_SEAL] * len(bodies):
                return positions, columns.drop_columns("_seal").to_struct_array()
    return [], None


def decode_alone(codec: Codec, message: bytes | None) -> Record | DecodeError:
    try:
        return codec.decode(message)
    except DecodeError as error:
        return error


@cache
def _sealed_schema() -> str:
    definition = json.loads(newest(Telemetry).text)
    definition["fields"].append({"name": "_seal", "type": "string"})
    return json.dumps(definition)
