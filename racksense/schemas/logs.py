"""System logs, reduced to what recurs in them."""

from msgspec import Struct

MINUTE_MS = 60_000


class LogPattern(Struct, gc=False):
    """The lines of one pattern that a host logged in one minute."""

    time_ms: int
    """The start of the minute."""
    program: str
    """`kernel`, or the tag of whatever else logged them."""
    level: str | None
    """The worst among them: `error` (or worse), `warning` or `info`. Null if the log has no levels."""
    pattern: str
    """The message, with its numbers, addresses, ids and paths masked. Text from the host."""
    lines: int
    """How many."""
    example: str
    """The first of them, at most 250 characters. Text from the host."""
    first_second: int = 0
    """Within the minute, of the first of them. Counts that begin at different seconds add up, as those on
    both sides of a rotation or restart; of those that begin at the same, the highest holds."""
