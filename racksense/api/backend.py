"""What the routes stand on: the history to read, and the control log to write to."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

from fastapi import Depends, Request

from racksense.config import Config
from racksense.errors import InputError, RacksenseError
from racksense.monitoring import Vitals
from racksense.schemas.telemetry import LIVE
from racksense.sinks.history import History
from racksense.times import now_ms

Row: TypeAlias = dict[str, Any]

# The same process loads the history, and readers must not starve that.
QUERIES_AT_ONCE = 4
QUERY_SECONDS = 20


@dataclass
class Backend:
    config: Config
    vitals: Vitals
    run: str = LIVE
    clock_ms: Callable[[], int] = now_ms  # the run's present, which a demo has yet to reach
    tickets_url: str | None = None  # None: the configured ServiceNow's incidents
    _history: History | None = field(default=None, init=False)
    _turns: threading.Semaphore = field(
        default_factory=lambda: threading.Semaphore(QUERIES_AT_ONCE), init=False
    )

    def attach(self, history: History) -> None:
        """The role calls this once it has the history open. Until then, queries are refused."""
        self._history = history

    def select(self, sql: str, parameters: Mapping[str, object]) -> list[Row]:
        """`sql` is our own text. Whatever came in a request is among the bound `parameters`."""
        if self._history is None:
            raise RacksenseError("the history is not open yet")
        if not self._turns.acquire(timeout=QUERY_SECONDS):
            raise RacksenseError("too many queries are waiting")
        try:
            result = self._history.query(f"{sql}\nSETTINGS max_execution_time = {QUERY_SECONDS}", parameters)
        except InputError as error:  # Our query, so no fault of the caller's.
            raise RacksenseError(str(error)) from None
        finally:
            self._turns.release()
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Served = Annotated[Backend, Depends(_backend)]
