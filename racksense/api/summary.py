"""The fleet in a few numbers."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query

from racksense.api.access import Admitted
from racksense.api.backend import Served
from racksense.api.queries import AtMoment, Filter, Model, Time
from racksense.config.api import Role
from racksense.queries.incidents import latest_incidents
from racksense.queries.runs import last_sample
from racksense.queries.statuses import StatusName, current_statuses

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


class Identity(Model):
    name: str
    role: Role


@router.get("/summary")
def show_summary(backend: Served, asked: Annotated[AtMoment, Query()]) -> Summary:
    query = Filter(backend, asked).between("time", None, asked.at)
    where = query.take()
    (row,) = query.select(f"""
        SELECT uniqExact(cluster) AS clusters, uniqExact(host) AS hosts, uniqExact(host, gpu) AS gpus,
            sumMap(map(toString(status), toInt64(1))) AS statuses,
            (SELECT countIf(open) FROM {latest_incidents(where)}) AS open_incidents,
            {last_sample(where)} AS last_sample
        FROM {current_statuses(where)}""")
    row["statuses"] = dict.fromkeys(get_args(StatusName), 0) | row["statuses"]
    return Summary(run=asked.run or backend.run, **row)


@router.get("/whoami")
async def show_caller(caller: Admitted) -> Identity:
    """The token's name and role."""
    return Identity(name=caller.name, role=caller.role)
