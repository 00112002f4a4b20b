"""A run's present, and how far its samples reach."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query

from racksense.api.backend import Backend, Served
from racksense.api.queries import Filter, InRun, Model, Time
from racksense.queries.runs import last_sample
from racksense.times import moment_of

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


def _last_sample(backend: Backend, asked: InRun) -> datetime | None:
    query = Filter(backend, asked)
    last: datetime | None = query.select(f"SELECT {last_sample(query.take())} AS last")[0]["last"]
    return last
