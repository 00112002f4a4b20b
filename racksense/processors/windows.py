"""The three ways in which a rule looks back: a streak, a rise within a window, a share of a window."""

from racksense.processors.state import State


class Streak(State):
    """Consecutive valid readings on the wrong side of a threshold."""

    since_ms: int
    latest_ms: int

    def lasted(self, seconds: float) -> bool:
        return self.latest_ms - self.since_ms >= seconds * 1000


def follow_streak(
    streaks: dict[str, Streak], name: str, breached: bool | None, time_ms: int
) -> Streak | None:
    """Apply one reading. An unknown one (None) neither starts, lengthens nor ends the streak."""
    if breached:
        streaks.setdefault(name, Streak(time_ms, time_ms)).latest_ms = time_ms
    elif breached is not None:
        streaks.pop(name, None)
    return streaks.get(name)


class Rise(State):
    """How much a counter has gone up within a window."""

    value: int | float | None = None
    read_ms: int = 0
    steps: list[tuple[int, int | float]] | None = None

    def follow(
        self, value: float | None, time_ms: int, window_seconds: float, enough: float, *, timer: bool = False
    ) -> float:
        """Apply one reading and return the rise, which is exact up to `enough`.

        A `timer` counts nanoseconds, so it can't have gone up by much more than the time that passed.
        """
        if value is not None:
            if self.value is not None and value > self.value:
                step = value - self.value
                if timer:
                    step = _time_within(step, time_ms - self.read_ms, window_seconds * 1000)
                if step:
                    self.steps = [*(self.steps or ()), (time_ms, step)]
            self.value, self.read_ms = value, time_ms
        if self.steps is None:
            return 0
        total: float = 0
        kept = 0
        for step_ms, step in reversed(self.steps):
            # Once the newer steps suffice, older ones can never matter again.
            if total >= enough or time_ms - step_ms >= window_seconds * 1000:
                break
            total += step
            kept += 1
        self.steps = self.steps[-kept:] if kept else None
        return total

    def since_ms(self) -> int:
        return self.steps[0][0] if self.steps else self.read_ms


# Exporters refresh counters late and in bursts, so only a jump far beyond the elapsed time is false.
_TIMER_SLACK_MS = 600_000


def _time_within(step_ns: float, elapsed_ms: int, window_ms: float) -> float:
    if step_ns > (elapsed_ms + _TIMER_SLACK_MS) * 1_000_000:
        return 0
    return step_ns if elapsed_ms <= window_ms else step_ns * window_ms / elapsed_ms


class Share(State):
    """How much of a window was spent beyond a threshold. A reading holds until the next valid one."""

    spans: list[tuple[int, int]] = []
    ongoing: bool = False
    raised: bool = False

    def follow(self, breached: bool | None, time_ms: int, window_seconds: float) -> float:
        """Apply one reading and return the share in percent."""
        if breached is not None:
            if self.ongoing:
                self.spans[-1] = (self.spans[-1][0], time_ms)
            elif breached:
                self.spans.append((time_ms, time_ms))
            self.ongoing = breached
        window_ms = window_seconds * 1000
        start_ms = time_ms - window_ms
        self.spans = [span for span in self.spans if span[1] > start_ms]
        self.ongoing &= bool(self.spans)
        return 100 * sum(end - max(begin, start_ms) for begin, end in self.spans) / window_ms
