"""Limits expensive API answers to a fixed share of a core, however many callers there are."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from racksense.errors import RacksenseError
from racksense.queries.cache import Answer

SHARE_OF_A_CORE = 0.1
MAX_DEBT_SECONDS = 20  # of CPU, so that a person can look at a few moments in a row
ANSWERS_KEPT = 3


class CpuBudget:
    """Making an answer runs up a debt of CPU time, which time pays off. One is made at a time.

    The larger the debt, the longer an answer is kept, which leaves room for new questions. The debt counts
    the whole process, since embedded ClickHouse works in threads of its own.
    """

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.process_time,
    ) -> None:
        self._clock, self._cpu_clock = clock, cpu_clock
        self._paid_off_at = clock()
        self._answers: dict[Hashable, tuple[float, Any]] = {}  # with when each was made, the oldest first
        self._making = threading.Lock()

    def get(self, key: Hashable, seconds: float, make: Callable[[], Answer]) -> Answer:
        """An answer is kept for `seconds` at least."""
        kept: tuple[float, Answer] | None = self._answers.get(key)
        if kept and self._making.locked():
            return kept[1]
        with self._making:
            now, kept = self._clock(), self._answers.get(key)
            paying_seconds = max(0, self._paid_off_at - now)
            wait_seconds = paying_seconds - MAX_DEBT_SECONDS / SHARE_OF_A_CORE
            if kept and (wait_seconds > 0 or now - kept[0] < max(seconds, paying_seconds)):
                return kept[1]
            if wait_seconds > 0:
                raise RacksenseError(
                    f"such answers have used up their share of the CPU; try again in {wait_seconds + 1:.0f} s"
                )
            before = self._cpu_clock()
            try:
                answer = make()
            finally:
                self._paid_off_at = now + paying_seconds + (self._cpu_clock() - before) / SHARE_OF_A_CORE
            others = [each for each in self._answers.items() if each[0] != key]
            self._answers = dict([*others, (key, (self._clock(), answer))][-ANSWERS_KEPT:])
            return answer
