"""The fabric's routes. They share one picture of each moment, since making it reads every NIC and port."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query

from racksense.api.backend import SHARED_SECONDS, Backend, Served
from racksense.api.clock import present
from racksense.api.fabric.models import Fabric, FabricIncident, Switch
from racksense.api.fabric.picture import Picture
from racksense.api.fabric.readings import read
from racksense.api.queries import AtMoment, Filter
from racksense.queries.incidents import latest_incidents
from racksense.schemas.catalog.causes import causes_in

MAX_INCIDENTS = 1000

router = APIRouter(prefix="/fabric", tags=["Fabric"])


@router.get("")
def show_fabric(backend: Served, asked: Annotated[AtMoment, Query()]) -> Fabric:
    """Traffic and congestion by spine, leaf, rail and stripe; who sends pause frames; cabling and BGP."""
    return _picture(backend, asked).fabric


@router.get("/switches/{name:path}")
def show_switch(
    backend: Served, name: Annotated[str, Path(max_length=600)], asked: Annotated[AtMoment, Query()]
) -> Switch:
    """Each port of a leaf or spine. Without switch data, its NICs' counters stand in."""
    if found := _picture(backend, asked).switch(name):
        return found
    raise HTTPException(404, "no such switch is in the inventory or has reported")


def _picture(backend: Backend, asked: AtMoment) -> Picture:
    def make() -> Picture:
        inventory = backend.inventory(asked.run, asked.at)
        at = asked.at or present(backend, asked)
        where = Filter(backend, asked).between("time", None, asked.at)
        rows = where.select(f"""
            SELECT {", ".join(FabricIncident.model_fields)}, arrayMap(e -> e.device, evidence) AS devices
            FROM {latest_incidents(where.take())} WHERE open AND cause IN {causes_in("fabric")}
            ORDER BY priority, since, id LIMIT {MAX_INCIDENTS}""")
        devices = [row.pop("devices") for row in rows]
        incidents = [(FabricIncident(**row), its) for row, its in zip(rows, devices, strict=True)]
        paused_per_second = backend.config.rules.pause_frames_per_second
        return Picture(inventory, read(backend, asked, at), at, incidents, paused_per_second)

    return backend.costly_answers.get(("fabric", asked.run or backend.run, asked.at), SHARED_SECONDS, make)
