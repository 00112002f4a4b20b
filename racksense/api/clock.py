"""A run's present, and how far its samples reach."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query

from racksense.api.backend import Backend, Served
from racksense.api.queries import Filter, InRun, Model, Time, moment_of

router = APIRouter(tags=["Overview"])


class Clock(Model):
    run: str
    now: Time
    """The run's present: the server's time, or a replay's last sample."""
    ticking: bool
    """False for a replay."""
    last_sample: Time | None
    """The newest GPU sample."""


@router.get("/clock")
def show_clock(backend: Served, asked: Annotated[InRun, Query()]) -> Clock:
    """The run's present, and the age of its data."""
    run = asked.run or backend.run
    last = backend.shared(("last_sample", run), lambda: _last_sample(backend, asked))
    ticking = run == backend.run
    now = last if last and not ticking else moment_of(backend.clock_ms())
    return Clock(run=run, now=now, ticking=ticking, last_sample=last)


def present(backend: Backend, asked: InRun) -> datetime:
    """What a route takes for `at` or `until` when none is given."""
    if asked.run in (None, backend.run):
        return moment_of(backend.clock_ms())
    return show_clock(backend, InRun(run=asked.run)).now


def last_sample(where: str) -> str:
    """The hourly rollup says where to look, so that the samples of months are not read."""
    last_hour = f"(SELECT max(time) FROM stored_gpu_samples_1h WHERE {where} AND {_in_last_day(where)})"
    return f"(SELECT maxOrNull(time) FROM stored_gpu_samples WHERE {where} AND time >= {last_hour})"


def _in_last_day(where: str) -> str:
    """Read in the order of the table's key, which stops at the first row."""
    last_day = (
        f"SELECT toDate(time) FROM stored_gpu_samples_1h WHERE {where} ORDER BY run DESC, 1 DESC LIMIT 1"
    )
    return f"toDate(time) >= ifNull(({last_day}), toDate(0))"


def _last_sample(backend: Backend, asked: InRun) -> datetime | None:
    query = Filter(backend, asked)
    last: datetime | None = query.select(f"SELECT {last_sample(query.take())} AS last")[0]["last"]
    return last
