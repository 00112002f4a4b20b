"""What the routes share: the config, the history and their caches."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, TypeAlias

from fastapi import Depends, Request

from racksense.api.cache import Answer, Cache
from racksense.api.cpu_budget import CpuBudget
from racksense.client.racks import RackReader
from racksense.config import Config
from racksense.errors import InputError, RacksenseError
from racksense.inventory import EMPTY, Inventory
from racksense.monitoring import Vitals
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.schemas.telemetry import LIVE
from racksense.services.supervisor import Supervisor
from racksense.sinks.history import History, fleet
from racksense.sinks.history.recordings import Archive, Selection
from racksense.sinks.history.store import BOUNDS, QUERY_SECONDS
from racksense.supervisor.passkeys import Passkeys
from racksense.times import now_ms, to_ms

Row: TypeAlias = dict[str, Any]

# The same process loads the history, and readers must not starve that.
QUERIES_AT_ONCE = 4
SHARED_SECONDS = 2


@dataclass
class Backend:
    config: Config
    vitals: Vitals
    run: str = LIVE
    clock_ms: Callable[[], int] = now_ms  # the run's present, which a demo has yet to reach
    _history: History | None = field(default=None, init=False)
    _query_slots: threading.Semaphore = field(
        default_factory=lambda: threading.Semaphore(QUERIES_AT_ONCE), init=False
    )
    answers: Cache = field(default_factory=lambda: Cache(32), init=False)
    costly_answers: CpuBudget = field(default_factory=CpuBudget, init=False)
    _inventories: Cache = field(default_factory=lambda: Cache(4), init=False)

    @cached_property
    def racks(self) -> RackReader:
        return RackReader(self.config)

    @cached_property
    def supervisor(self) -> Supervisor:
        return Supervisor(self.config, self.select, self.run, self.clock_ms)

    @cached_property
    def passkeys(self) -> Passkeys | None:
        origin = self.config.passkeys.origin
        return Passkeys(self.config.data_dir, origin) if origin else None

    def attach(self, history: History) -> None:
        """The service calls this once it has the history open. Until then, queries are refused."""
        self._history = history
        threading.Thread(target=self._unpack_inventory, name="inventory", daemon=True).start()

    def select(self, sql: str, parameters: Mapping[str, object]) -> list[Row]:
        """`sql` is our own text. Whatever came in a request is among the bound `parameters`."""
        with self._query_slot() as history:
            return history.query_rows(sql + BOUNDS, parameters)

    def columns(self, sql: str, parameters: Mapping[str, object]) -> list[list[Any]]:
        """As `select`, for long answers."""
        with self._query_slot() as history:
            return history.query_columns(sql + BOUNDS, parameters)

    def shared(self, key: Hashable, make: Callable[[], Answer], seconds: float = SHARED_SECONDS) -> Answer:
        """One answer for all who ask the same within `seconds`. They must not change it."""
        return self.answers.get(key, seconds, make)

    def inventory(self, run: str | None = None, at: datetime | None = None) -> Inventory:
        """The one in force at that moment, or the latest; empty if there was none."""
        archive = Archive(self._answer)
        period = Selection(run or self.run, 0, to_ms(at) if at else TIME_RANGE_MS[1])
        digest = fleet.inventory_digest(archive, period)
        if not digest:
            return EMPTY
        return self._inventories.get(digest, math.inf, lambda: fleet.inventory_of(archive, period, digest))

    def _unpack_inventory(self) -> None:
        """A large one takes half a second, which the first visitor is spared."""
        with suppress(RacksenseError):  # A request that needs it will tell.
            self.inventory()

    @contextmanager
    def _query_slot(self) -> Iterator[History]:
        if self._history is None:
            raise RacksenseError("the history is not open yet")
        if not self._query_slots.acquire(timeout=QUERY_SECONDS):
            raise RacksenseError("too many queries are waiting")
        try:
            yield self._history
        except InputError as error:  # Our query, so no fault of the caller's.
            raise RacksenseError(str(error)) from None
        finally:
            self._query_slots.release()

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Runs a query, and returns its result in the shape that an Archive takes."""
        rows = self.select(request["query"], {})
        return {"columns": list(rows[0]) if rows else [], "rows": [row.values() for row in rows]}


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Served = Annotated[Backend, Depends(_backend)]
