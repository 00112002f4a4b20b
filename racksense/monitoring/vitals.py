"""What one role knows about itself. Keeping it costs next to nothing; only a server ever reads it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from racksense.errors import RacksenseError
from racksense.monitoring.catalogue import DETECTOR_COUNTS, HEALTHY, LOOP_AGE, Metric

log = logging.getLogger(__name__)

Series: TypeAlias = Mapping[tuple[str, ...], float]  # by the values of the metric's labels
Probe: TypeAlias = Callable[[], float | Series]


class Health(NamedTuple):
    status: str  # ok, starting or stuck
    waiting_for: list[str]  # loops


class Pulse:
    """A loop's sign of progress."""

    def __init__(self, limit_seconds: float, clock: Callable[[], float]) -> None:
        self.limit_seconds = limit_seconds
        self.started = False
        self._clock = clock
        self._last = clock()

    def beat(self) -> None:
        self._last, self.started = self._clock(), True

    def beating(self, check: Callable[[], bool]) -> Callable[[], bool]:
        """For long work that asks between its steps whether to stop: each question is a beat."""

        def beat_and_check() -> bool:
            self.beat()
            return check()

        return beat_and_check

    def age_seconds(self) -> float:
        return self._clock() - self._last


class Vitals:
    """Safe to share between threads."""

    def __init__(
        self, role: str = "", stuck_seconds: float = 120, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.role = role
        self._stuck_seconds = stuck_seconds
        self._clock = clock
        self._lock = threading.Lock()
        self._pulses: dict[str, Pulse] = {}
        self._counts: dict[Metric, dict[tuple[str, ...], float]] = {}
        self._probes: list[tuple[Metric, Probe]] = []
        self.watch(HEALTHY, lambda: {(role,): self.health().status == "ok"})
        self.watch(
            LOOP_AGE, lambda: {(loop,): each.age_seconds() for loop, each in self._pulses.copy().items()}
        )

    def pulse(self, loop: str, extra_seconds: float = 0) -> Pulse:
        """The role is healthy only while this beats. `extra_seconds` allows for a step that may take long."""
        return self._pulses.setdefault(loop, Pulse(self._stuck_seconds + extra_seconds, self._clock))

    def count(self, metric: Metric, amount: float = 1, *labels: str) -> None:
        """Count 0 at the start, or Prometheus won't see the first rise."""
        with self._lock:
            series = self._counts.setdefault(metric, {})
            series[labels] = series.get(labels, 0) + amount

    def take_counts(self, counts: Counter[str]) -> None:
        """Move a detector's counts here, where they outlast it."""
        for key, metric in DETECTOR_COUNTS.items():
            self.count(metric, counts.pop(key, 0))

    def watch(self, metric: Metric, probe: Probe) -> None:
        """Asked at each scrape, from another thread, so that it tells the truth about a role that hangs."""
        self._probes.append((metric, probe))

    def health(self) -> Health:
        pulses = sorted(self._pulses.copy().items())
        if stuck := [loop for loop, pulse in pulses if pulse.age_seconds() > pulse.limit_seconds]:
            return Health("stuck", stuck)
        starting = [loop for loop, pulse in pulses if not pulse.started]
        return Health("starting" if starting or not pulses else "ok", starting)

    def read(self) -> Iterator[tuple[Metric, Series]]:
        with self._lock:
            found = {metric: dict(series) for metric, series in self._counts.items()}
        for metric, probe in self._probes[:]:
            try:
                value = probe()
            except RacksenseError as error:  # The other metrics may say why.
                log.debug("no value for %s: %s", metric.name, error)
                continue
            found.setdefault(metric, {}).update(value if isinstance(value, Mapping) else {(): value})
        return iter(sorted(found.items()))
