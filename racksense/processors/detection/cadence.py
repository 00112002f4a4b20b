"""When a device counts as silent."""

from statistics import median_low

from racksense.config.rules import Thresholds
from racksense.processors.state import State

_INTERVALS_KEPT = 5


class Cadence(State):
    read_ms: int | None = None  # the time of its newest reading
    heard_ms: int = 0  # later than that while a spool drains
    limit_ms: int = 0
    # Its last few intervals, kept only while one of them is long enough to matter.
    intervals_ms: list[int] | None = None

    def follow(self, time_ms: int, now_ms: int, declared_ms: int, thresholds: Thresholds) -> bool:
        """Apply a reading that is newer than the last. True if a gap lies between the two."""
        floor_ms, factor = thresholds.silence_seconds * 1000, thresholds.silence_intervals
        interval_ms = declared_ms if self.read_ms is None else time_ms - self.read_ms
        gap = self.read_ms is not None and interval_ms > self.limit_ms
        if self.intervals_ms is None and interval_ms * factor <= floor_ms:
            self.limit_ms = int(floor_ms)
        else:
            earlier = self.intervals_ms or [declared_ms if self.read_ms is None else 0] * _INTERVALS_KEPT
            recent = [*earlier[1:], interval_ms]
            self.limit_ms = int(max(floor_ms, factor * median_low(recent)))
            self.intervals_ms = recent if max(recent) * factor > floor_ms else None
        self.read_ms = time_ms
        self.heard_ms = time_ms if time_ms > now_ms else now_ms
        return gap

    def is_new(self, time_ms: int) -> bool:
        return self.read_ms is None or time_ms > self.read_ms

    def silent_at_ms(self, not_before_ms: int) -> int:
        """The first moment at which it has been quiet for longer than its limit."""
        return max(self.heard_ms, not_before_ms) + self.limit_ms + 1
