"""Answers that many pollers share."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

Answer = TypeVar("Answer")


@dataclass
class _Entry:
    making: threading.Lock = field(default_factory=threading.Lock)
    expires: float | None = None  # None until it has an answer
    answer: Any = None


class Cache:
    """Of those who ask for one key together, one does the work. A failure is not kept."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, seconds: float, make: Callable[[], Answer]) -> Answer:
        with self._lock:
            now = time.monotonic()
            for stale in [
                name for name, each in self._entries.items() if each.expires and each.expires <= now
            ]:
                del self._entries[stale]
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
            if len(self._entries) > self._size:
                self._entries.popitem(last=False)
        with entry.making:
            if entry.expires is None:
                entry.answer = make()
                entry.expires = time.monotonic() + seconds
            answer: Answer = entry.answer
            return answer

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
