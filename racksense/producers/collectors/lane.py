"""A thread for calls that may never return."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")


class Lane(Generic[Answer]):
    """Runs one job at a time, so a call that hangs costs one thread however long it lasts.

    A lane that missed its last deadline is not waited for until it has met one again. An answer that
    nobody waited for goes to `late`. A job that raises has no answer, and each new cause is logged once.
    """

    def __init__(self, name: str, late: Callable[[Answer], None]) -> None:
        self._name = name
        self._late = late
        self._changed = threading.Condition()
        self._job: Callable[[], Answer | None] | None = None
        self._answer: Answer | None = None
        self._asked_at = self._deadline = 0.0
        self._punctual = True
        self._awaited = self._closed = False
        self._failure: str | None = None
        # A daemon, unlike an executor's thread, lets the process exit while a call hangs.
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def ask(self, job: Callable[[], Answer | None], deadline: float) -> None:
        """Start the job, unless the last one still runs. Deadlines are on `time.monotonic`."""
        with self._changed:
            if self._job is None:
                self._job, self._asked_at, self._deadline = job, time.monotonic(), deadline
                self._awaited = self._punctual
                self._changed.notify_all()

    def answer(self) -> Answer | None:
        """What the job returned, if it did so in time."""
        with self._changed:
            if self._awaited:
                self._changed.wait_for(lambda: self._job is None, self._deadline - time.monotonic())
            answer, self._answer, self._awaited = self._answer, None, False
            return answer

    def busy_seconds(self) -> float:
        """How long the present job has run; 0 without one."""
        with self._changed:
            return 0 if self._job is None else time.monotonic() - self._asked_at

    def close(self, deadline: float) -> bool:
        """End the thread after its present job. False if that still runs at the deadline."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._job is None, deadline - time.monotonic())

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._job is not None or self._closed)
                if (job := self._job) is None:
                    return
            answer = self._attempt(job)
            with self._changed:
                if self._awaited:
                    self._answer = answer
                elif answer is not None:
                    self._late(answer)
                self._job, self._punctual = None, time.monotonic() <= self._deadline
                self._changed.notify_all()

    def _attempt(self, job: Callable[[], Answer | None]) -> Answer | None:
        try:
            answer = job()
        except Exception as error:  # One broken collector must not end the others.
            if repr(error) != self._failure:
                log.error("reading %s failed: %r", self._name, error)
                log.debug("where it failed", exc_info=True)
            self._failure = repr(error)
            return None
        self._failure = None
        return answer
