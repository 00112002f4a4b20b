"""Summing up what an open incident keeps doing, so that a flapping fault writes a few notes a day."""

from racksense.processors.state import State
from racksense.schemas.findings import Signal
from racksense.times import iso

# Each note doubles the wait for the next. After a quiet spell as long as the longest, it starts again.
_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 300_000, 7_200_000
# The signals of one return are raised over a few minutes, on one device or on many.
_ONE_RETURN_MS = 120_000


class Repeats(State):
    """The returns of an incident's faults that no note has reported yet."""

    returns: int = 0
    first_ms: int = 0
    last_ms: int = 0
    latest: str = ""
    due_ms: int | None = None  # of the next note
    pause_ms: int = 0
    paused_until_ms: int = 0

    def add_return(self, signal: Signal) -> None:
        if not self.returns:
            self.first_ms = signal.time_ms
        if not self.returns or signal.time_ms - self.last_ms > _ONE_RETURN_MS:
            self.returns, self.last_ms = self.returns + 1, signal.time_ms
        self.latest = f"{signal.device}: {signal.text}"

    def add_change(self, text: str) -> None:
        self.latest = text

    def is_untold(self, return_ms: int) -> bool:
        return self.returns > 0 and self.first_ms <= return_ms

    def take_note(self, now_ms: int) -> str:
        """Empty if there is nothing to tell."""
        self.due_ms = None
        if not self.latest:
            return ""
        if self.returns > 1:
            headline = f"It has come back {self.returns} times since {iso(self.first_ms)}, last as"
        else:
            headline = "It is back:" if self.returns else "New evidence:"
        note, self.latest, self.returns = f"{headline} {self.latest.removesuffix('.')}.", "", 0
        was_quiet = now_ms - self.paused_until_ms > _LONGEST_PAUSE_MS
        self.pause_ms = _FIRST_PAUSE_MS if was_quiet else min(2 * self.pause_ms, _LONGEST_PAUSE_MS)
        self.paused_until_ms = now_ms + self.pause_ms
        return note
