"""Slurm's way of naming many hosts at once, such as r[1-2]n[01-04,07],login."""

import re
from functools import lru_cache
from itertools import product
from math import prod

from racksense.schemas.jobs import MAX_HOST_BYTES, MAX_HOSTS_PER_JOB
from racksense.schemas.names import MAX_NAME_CHARACTERS
from racksense.text.quoting import quoted

_NAME = re.compile(r"((?:[\w.-]++|\[[^][]*+\])++)(?:, ?|\Z)", re.A)
_BRACKETS = re.compile(r"\[([^]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_NO_HOSTS = ("", "none", "none assigned", "(null)")
_MAX_BRACKETS = 8


@lru_cache(256)
def expand(text: str) -> tuple[str, ...]:
    """Raises ValueError with the reason."""
    if text.lower() in _NO_HOSTS:
        return ()
    hosts: dict[str, None] = {}
    position = count = size_bytes = 0
    while position < len(text):
        match = _NAME.match(text, position)
        if match is None or len(pieces := _BRACKETS.split(match[1])) > 2 * _MAX_BRACKETS + 1:
            raise ValueError(f"{quoted(text)} is not a list of hosts")
        position = match.end()
        ranges = [_ranges(piece, text) for piece in pieces[1::2]]
        # Counted before any is made.
        count += prod(sum(len(numbers) for numbers, _ in each) for each in ranges)
        if count > MAX_HOSTS_PER_JOB:
            raise ValueError(f"{quoted(text)} has more than {MAX_HOSTS_PER_JOB:,} hosts")
        choices = [[piece] for piece in pieces]
        choices[1::2] = [[f"{n:0{width}}" for numbers, width in each for n in numbers] for each in ranges]
        for name in map("".join, product(*choices)):
            if len(name) > MAX_NAME_CHARACTERS or (size_bytes := size_bytes + len(name)) > MAX_HOST_BYTES:
                raise ValueError(f"the names in {quoted(text)} are too long")
            hosts[name] = None
    return tuple(hosts)


def _ranges(inside: str, text: str) -> list[tuple[range, int]]:
    """Each with the width that its numbers are padded to."""
    ranges = []
    for part in inside.split(","):
        match = _RANGE.fullmatch(part)
        if match is None or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ValueError(f"{quoted(text)} is not a list of hosts")
        ranges.append((numbers, len(match[1])))
    return ranges
