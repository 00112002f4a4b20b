"""Every GPU and MIG instance with its place, status and one reading, in columns that stay small."""

from collections import defaultdict
from typing import Literal

from racksense.inventory import Inventory, Nic
from racksense.queries.metrics import GPU_GAUGES
from racksense.queries.models import FleetFilter, Model
from racksense.queries.overview.readings import latest, nic_gigabits
from racksense.queries.reach import Reach, Touching, reach_at
from racksense.queries.reader import Reader
from racksense.queries.roster import Roster, roster_at
from racksense.queries.statuses import StatusName


class MapFilter(FleetFilter):
    metric: Literal["utilization_percent", "temperature_celsius", "power_watts", "nic_gigabits"] | None = None


class Hosts(Model):
    name: list[str]
    cluster: list[str]
    rack: list[str | None]
    cells: list[int]
    """How many of the cells, taken in order, are its own."""


class Cells(Model):
    """One for each GPU or MIG instance, in the order of `/gpus`, which has their ids."""

    index: list[int | None]
    instance: list[int | None]
    state: list[int]
    """A place in `states`."""
    rail: list[int | None]
    """A place in `rails`: that of its first NIC."""
    incident: list[int | None]
    """A place in `incidents`: the most urgent that touches it."""
    value: list[float | None] | None
    """The `metric`, as a mean from its last minute. For `nic_gigabits`, the mean of both directions over
    75 s, summed over its NICs. Only utilisation is a MIG instance's own."""


class State(Model):
    status: StatusName
    reasons: list[str]


class MapRail(Model):
    stripe: str | None
    rail: str | None
    leaf: str | None


class GpuMap(Model):
    hosts: Hosts
    cells: Cells
    states: list[State]
    rails: list[MapRail]
    incidents: list[Touching]
    """The 2,000 most urgent of the open ones."""


def map_of(reader: Reader, asked: MapFilter) -> GpuMap:
    inventory = reader.inventory(asked.run, asked.at)
    roster = roster_at(reader, asked, asked.at).within(asked.cluster)
    reach = reach_at(reader, asked, asked.at, inventory)
    hosts = list(roster.by_host())
    states = {state: place for place, state in enumerate(dict.fromkeys(roster.states))}
    rails: dict[tuple[str | None, ...], int] = {}
    cells = Cells(
        index=roster.indexes,
        instance=roster.instances,
        state=[states[state] for state in roster.states],
        rail=[
            rails.setdefault((nic.stripe, nic.rail, nic.leaf), len(rails)) if nic else None
            for nic in _first_nics(roster, hosts, inventory)
        ],
        incident=_incidents(roster, hosts, reach),
        value=_values(reader, asked, roster, inventory) if asked.metric else None,
    )
    return GpuMap(
        hosts=Hosts(
            name=[name for name, _, _ in hosts],
            cluster=[cluster for _, cluster, _ in hosts],
            rack=[host.rack if (host := inventory.hosts.get(name)) else None for name, _, _ in hosts],
            cells=[len(places) for _, _, places in hosts],
        ),
        cells=cells,
        states=[
            State.model_validate({"status": each[0], "reasons": each[1:]}) for each in map(str.split, states)
        ],
        rails=[MapRail(stripe=stripe, rail=rail, leaf=leaf) for stripe, rail, leaf in rails],
        incidents=reach.incidents,
    )


def _first_nics(
    roster: Roster, hosts: list[tuple[str, str, range]], inventory: Inventory
) -> list[Nic | None]:
    found: list[Nic | None] = []
    for name, _, places in hosts:
        nics = host.nics if (host := inventory.hosts.get(name)) else ()
        first: dict[int | None, Nic] = {index: nic for nic in reversed(nics) for index in nic.gpus}
        found += map(first.get, roster.indexes[places.start : places.stop])
    return found


def _incidents(roster: Roster, hosts: list[tuple[str, str, range]], reach: Reach) -> list[int | None]:
    found: list[int | None] = [None] * len(roster.gpus)
    for host, _, places in hosts:
        for touch in reversed(reach.touches.get(host, ())):
            for place in places:
                if touch.takes_in(roster.gpus[place], roster.indexes[place]):
                    found[place] = touch.incident
    return found


def _values(reader: Reader, asked: MapFilter, roster: Roster, inventory: Inventory) -> list[float | None]:
    values: list[float | None]
    if asked.metric == "nic_gigabits":
        of_slot: defaultdict[tuple[str, int | None], float] = defaultdict(float)
        for end, rate in nic_gigabits(reader, asked).items():
            for index in nic.gpus if (nic := inventory.nics.get(end)) else ():
                of_slot[end[0], index] = round(of_slot[end[0], index] + rate, 1)
        values = list(map(of_slot.get, zip(roster.hosts, roster.indexes, strict=True)))
    else:
        gauges = {"value": GPU_GAUGES[str(asked.metric)]}
        query, readings = latest(reader, asked, "gpu", gauges)
        of_gpu = dict(zip(*query.columns(f"SELECT gpu, round(last_value, 1) FROM {readings}"), strict=True))
        values = list(map(of_gpu.get, roster.gpus))
        if asked.metric == "utilization_percent" and roster.instances.count(None) < len(values):
            query, readings = latest(reader, asked, "mig", gauges)
            *names, own = query.columns(f"SELECT gpu, instance, round(last_value, 1) FROM {readings}")
            of_instance = dict(zip(zip(*names, strict=True), own, strict=True))
            for place, instance in enumerate(roster.instances):
                if instance is not None:
                    values[place] = of_instance.get((roster.gpus[place], instance))
    # What a GPU read before it fell silent says nothing of it now.
    silent = {state for state in set(roster.states) if state.startswith("agent_missing")}
    return [None if state in silent else value for state, value in zip(roster.states, values, strict=True)]
