"""The outermost objects of a JSON text, whether it has one, an array of them or one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from racksense.errors import InputError

MAX_OBJECT_CHARACTERS = 2**24
MAX_DAMAGED = 1000

_START = re.compile(r'\{\s*+(?:["}]|\Z)')
_LONGEST_WORD = 16  # An error this near the end may be a word or an escape that was cut in two.
_DECODER = json.JSONDecoder(parse_int=str)  # Integers stay text, however long.


def json_objects(pieces: Iterable[str]) -> Iterator[dict[str, Any] | None]:
    """None for each one that is damaged. Reading goes on after the damage."""
    pieces = iter(pieces)
    text, position, damaged, ended = "", 0, 0, False
    while True:
        if start := _START.search(text, position):
            try:
                found, position = _DECODER.raw_decode(text, start.start())
            except RecursionError:
                raise InputError("its JSON is nested too deeply") from None
            except json.JSONDecodeError as error:
                is_cut = len(text) - error.pos < _LONGEST_WORD or error.msg.startswith("Unterminated")
                if ended or not is_cut:
                    if (damaged := damaged + 1) > MAX_DAMAGED:
                        raise InputError(f"its JSON is damaged in more than {MAX_DAMAGED:,} places") from None
                    position = error.pos
                    yield None
                    continue
            else:
                yield found
                continue
        elif ended:
            return
        text, position = text[start.start() :] if start else "", 0
        if len(text) > MAX_OBJECT_CHARACTERS:
            raise InputError(f"it has a JSON object longer than {MAX_OBJECT_CHARACTERS:,} characters")
        # Doubling, so that a long object is not parsed again for every piece.
        wanted = min(2 * len(text), MAX_OBJECT_CHARACTERS)
        while len(text) <= wanted and not ended:
            piece = next(pieces, None)
            text, ended = text + (piece or ""), piece is None
