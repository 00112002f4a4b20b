"""The three ways in which a rule looks back: a streak, a rise within a window, a share of a window."""

import struct

from racksense.processors.state import State
from racksense.times import span


class Streak(State):
    """Consecutive valid readings on the wrong side of a threshold."""

    since_ms: int
    latest_ms: int

    @property
    def span(self) -> str:
        return span((self.latest_ms - self.since_ms) / 1000)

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


# A spell lives through a dip half as long as it has lasted, up to 30 s. Bursts never add up to one.
_DIP_COST = 2
_MOST_CREDIT_MS = 60_000
_FIRST_CREDIT_MS = 10_000


class Spell(Streak):
    """A streak that forgives short dips, for traffic that comes in phases."""

    read_ms: int = 0
    credit_ms: int = _FIRST_CREDIT_MS

    def goes_on(self, breached: bool, time_ms: int) -> bool:
        elapsed_ms, self.read_ms = time_ms - self.read_ms, time_ms
        if breached:
            self.latest_ms = time_ms
        self.credit_ms = min(_MOST_CREDIT_MS, self.credit_ms + elapsed_ms * (1 if breached else -_DIP_COST))
        return breached or self.credit_ms > 0


# A time and an amount. Packed, because a power-capped GPU adds one with every sample.
_STEP = struct.Struct("<qd")


class Rise(State):
    """How much a counter has gone up within a window."""

    value: int | float | None = None
    read_ms: int = 0
    steps: bytearray | None = None
    total: float = 0

    def follow(
        self, value: float | None, time_ms: int, window_seconds: float, enough: float, timer: bool = False
    ) -> float:
        """Apply one reading and return the rise, which is exact up to `enough`.

        A `timer` counts nanoseconds, so it can't have gone up by much more than the time that passed.
        """
        if value is not None:
            if self.value is not None and value > self.value:
                step = value - self.value
                if timer and (step > _TIMER_SLACK_NS or time_ms - self.read_ms > window_seconds * 1000):
                    step = _time_within(step, time_ms - self.read_ms, window_seconds * 1000)
                self.steps = self.steps or bytearray()
                self.steps += _STEP.pack(time_ms, step)
                self.total += step
            self.value, self.read_ms = value, time_ms
        if self.steps is None:
            return 0
        while self.steps:
            step_ms, step = _STEP.unpack_from(self.steps)
            # Once the newer steps suffice, an older one can never matter again.
            if time_ms - step_ms < window_seconds * 1000 and self.total - step < enough:
                return self.total
            del self.steps[: _STEP.size]
            self.total -= step
        self.forget()
        return 0

    def stands_still(self, value: float | None, time_ms: int) -> bool:
        """A short path: if this is true, the reading has been applied and there is no rise."""
        if value != self.value or self.steps is not None:
            return False
        self.read_ms = time_ms
        return True

    def forget(self) -> None:
        """Drop the rise so far, and keep the counter's value as the baseline."""
        self.steps, self.total = None, 0

    def after(self, time_ms: int) -> tuple[int, float]:
        """When it first rose after that time, and by how much in all."""
        steps = [step for step in _STEP.iter_unpack(self.steps or b"") if step[0] > time_ms]
        return steps[0][0] if steps else self.read_ms, sum(amount for _, amount in steps)

    def since_ms(self) -> int:
        return _STEP.unpack_from(self.steps)[0] if self.steps else self.read_ms


# Exporters refresh counters late and in bursts, so only a jump far beyond the elapsed time is false.
_TIMER_SLACK_NS = 600 * 10**9


def _time_within(step_ns: float, elapsed_ms: int, window_ms: float) -> float:
    if step_ns > elapsed_ms * 1_000_000 + _TIMER_SLACK_NS:
        return 0
    return step_ns if elapsed_ms <= window_ms else round(step_ns * window_ms / elapsed_ms)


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
        self.spans = [(begin, end) for begin, end in self.spans if end > start_ms]
        self.ongoing &= bool(self.spans)
        return 100 * sum(end - max(begin, start_ms) for begin, end in self.spans) / window_ms
