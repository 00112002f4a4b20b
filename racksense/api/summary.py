"""The fleet in a few numbers."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query

from racksense.api.access import Admitted
from racksense.api.backend import Backend, Served
from racksense.api.gpus import StatusName, current_statuses
from racksense.api.incidents import latest_incidents
from racksense.api.queries import Filter, InRun, Model, Moment, Time
from racksense.config.api import Role

router = APIRouter(tags=["Overview"])


class Summary(Model):
    run: str
    last_sample: Time | None
    """The newest GPU sample. If it is old, so is everything else here."""
    clusters: int
    hosts: int
    gpus: int
    """Physical ones."""
    statuses: dict[StatusName, int]
    """How many GPUs and MIG instances have each."""
    open_incidents: int


class SummaryFilter(InRun):
    at: Moment | None = None
    """As things stood then. Default: now."""


class Identity(Model):
    name: str
    role: Role


@router.get("/summary")
def show_summary(backend: Served, asked: Annotated[SummaryFilter, Query()]) -> Summary:
    return summarise(backend, asked)


@router.get("/whoami")
async def show_caller(caller: Admitted) -> Identity:
    """The token's name and role."""
    return Identity(name=caller.name, role=caller.role)


def summarise(backend: Backend, asked: SummaryFilter) -> Summary:
    query = Filter(backend, asked).between("time", None, asked.at)
    where = query.take()
    # The hourly rollup says where to look, so that the samples of months are not read.
    last_hour = f"(SELECT max(time) FROM stored_gpu_samples_1h WHERE {where})"
    (row,) = query.select(f"""
        SELECT uniqExact(cluster) AS clusters, uniqExact(host) AS hosts, uniqExact(host, gpu) AS gpus,
            sumMap(map(toString(status), toInt64(1))) AS statuses,
            (SELECT countIf(open) FROM {latest_incidents(where)}) AS open_incidents,
            (SELECT maxOrNull(time) FROM stored_gpu_samples WHERE {where} AND time >= {last_hour})
                AS last_sample
        FROM {current_statuses(where)}""")
    row["statuses"] = dict.fromkeys(get_args(StatusName), 0) | row["statuses"]
    return Summary(run=asked.run or backend.run, **row)
