"""The list of GPUs that are critical, missing or in warning."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from racksense.api.backend import Served
from racksense.api.gpus import MAX_PAGE_GPUS, Gpu
from racksense.api.overview.readings import FleetFilter
from racksense.api.queries import Model
from racksense.api.roster import POWER_CAPPED, roster_at

_URGENCY = {"critical": 0, "warning": 1, "agent_missing": 2}

router = APIRouter()


class UnhealthyFilter(FleetFilter):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_GPUS)


class UnhealthyGpus(Model):
    total: int
    items: list[Gpu]
    """The first `limit`: the most urgent status first, and then the newest."""


@router.get("/trouble")
def list_trouble(backend: Served, asked: Annotated[UnhealthyFilter, Query()]) -> UnhealthyGpus:
    """GPUs and MIG instances that are critical, missing, or in warning for more than power capping."""
    roster = roster_at(backend, asked, asked.at).within(asked.cluster)
    urgencies = {state: _URGENCY.get(state.split()[0]) for state in set(roster.states) - {POWER_CAPPED}}
    unhealthy = sorted(
        (urgency, -roster.since_ms[place], place)
        for place, urgency in enumerate(map(urgencies.get, roster.states))
        if urgency is not None
    )
    return UnhealthyGpus(
        total=len(unhealthy), items=[roster.gpu(place) for _, _, place in unhealthy[: asked.limit]]
    )
