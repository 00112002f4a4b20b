"""The list of GPUs that are critical, missing or in warning."""

from pydantic import Field

from racksense.queries.models import Model
from racksense.queries.overview.readings import FleetFilter
from racksense.queries.reader import Reader
from racksense.queries.roster import POWER_CAPPED, roster_at
from racksense.queries.statuses import MAX_PAGE_GPUS, Gpu

_URGENCY = {"critical": 0, "warning": 1, "agent_missing": 2}


class UnhealthyFilter(FleetFilter):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_GPUS)


class UnhealthyGpus(Model):
    total: int
    items: list[Gpu]
    """The first `limit`: the most urgent status first, and then the newest."""


def unhealthy_gpus(reader: Reader, asked: UnhealthyFilter) -> UnhealthyGpus:
    roster = roster_at(reader, asked, asked.at).within(asked.cluster)
    urgencies = {state: _URGENCY.get(state.split()[0]) for state in set(roster.states) - {POWER_CAPPED}}
    unhealthy = sorted(
        (urgency, -roster.since_ms[place], place)
        for place, urgency in enumerate(map(urgencies.get, roster.states))
        if urgency is not None
    )
    return UnhealthyGpus(
        total=len(unhealthy), items=[roster.gpu(place) for _, _, place in unhealthy[: asked.limit]]
    )
