"""The supervisor's loop. It runs beside the history, and shares what it sees with the API."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from racksense.client.connection import connect
from racksense.config import Config
from racksense.errors import RacksenseError
from racksense.queries.runs import last_heard_ms
from racksense.queries.sql import Select
from racksense.supervisor.act import commands
from racksense.supervisor.facts import Observation
from racksense.supervisor.observe import observe, recall
from racksense.supervisor.report import Report, assess

log = logging.getLogger(__name__)

_DECISION_SECONDS = 30
_FIRST_TURN_SECONDS = 30  # The history has to open, and to catch up a little.
_STOP_SECONDS = 3
# Reading that takes longer stretches the interval in proportion: it shares its process with the history.
_READING_SECONDS = 5


class Supervisor:
    def __init__(self, config: Config, select: Select, run: str, clock_ms: Callable[[], int] | None) -> None:
        """A run without a clock is over, and is judged as it stood at its end."""
        self._config, self._select, self._run = config, select, run
        self._clock_ms = clock_ms or (lambda: last_heard_ms(select, run))
        self._observing = threading.Lock()
        self._seen: Observation | None = None
        self._seen_at = 0.0
        self.interval_seconds = config.supervisor.interval_seconds
        self._report: Report | None = None
        self._sent: set[str] = set()

    def report(self) -> Report:
        """Its evidence may be an interval old. Proposals and answers are read anew."""
        seen = self._observe(self.interval_seconds)
        record, last = recall(self._select, self._run, seen.time_ms), self._report
        if last is None or last.seen is not seen or last.record != record:
            last = self._report = assess(seen, record, self._config)
        return last

    def turn(self) -> None:
        """Observe, orient, decide, and put the proposals into the control log."""
        self._observe(0)
        wanted = commands(self.report().plan, self._clock_ms())
        if fresh := [command for command in wanted if command.key not in self._sent]:
            for decision in connect(self._config).decide(fresh, _DECISION_SECONDS):
                command = decision.command
                log.info("supervisor: %s %r: %s", command.verb, command.target, decision.refusal or "sent")
        self._sent = {command.key for command in wanted}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Monitoring goes on whatever becomes of a turn."""
        settings, done = self._config.supervisor, threading.Event()

        def work() -> None:
            pause_seconds = min(settings.interval_seconds, _FIRST_TURN_SECONDS)
            while settings.propose and not done.wait(pause_seconds):
                try:
                    self.turn()
                except RacksenseError as error:
                    log.log(logging.DEBUG if done.is_set() else logging.WARNING, "supervisor: %s", error)
                except Exception:
                    log.exception("the supervisor's turn failed")
                pause_seconds = self.interval_seconds

        thread = threading.Thread(target=work, name="supervisor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join(_STOP_SECONDS)

    def _observe(self, oldest_seconds: float) -> Observation:
        def is_stale() -> bool:
            # An empty fleet costs nothing to read again, and a newcomer is waiting to see the first host.
            is_empty = self._seen is None or not self._seen.hours
            return is_empty or time.monotonic() - self._seen_at >= oldest_seconds

        # While one thread reads, the others make do with what was seen before.
        if is_stale() and self._observing.acquire(blocking=self._seen is None or not oldest_seconds):
            try:
                if is_stale():
                    self._read()
            finally:
                self._observing.release()
        assert self._seen is not None
        return self._seen

    def _read(self) -> None:
        settings, started = self._config.supervisor, time.monotonic()
        try:
            self._seen = observe(
                self._select, self._run, self._clock_ms(), settings.goal_days, self._config.rules
            )
            self._seen_at = time.monotonic()
        finally:  # A query that has timed out was costly too.
            stretch = max(1, (time.monotonic() - started) / _READING_SECONDS)
            self.interval_seconds = settings.interval_seconds * stretch
