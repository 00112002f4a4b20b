"""What happened at the site: incidents, and the jobs that ran through them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random

from benchmarks.questions.site.fleet import FIRST, GPUS, HOSTS, NICS, NOW, RACKS, Gpu, at
from racksense.inventory import Host

# Each cause: how many come by chance, the kind of their culprit, and what their summary says.
CAUSES = {
    "gpu_overheat": (14, "gpu", "is too hot"),
    "gpu_memory": (11, "gpu", "has memory errors"),
    "gpu_fault": (17, "gpu", "needs a reset"),
    "gpu_lost": (7, "gpu", "fell off the bus"),
    "host_silent": (9, "host", "is silent"),
    "congestion": (13, "leaf", "is congested"),
    "load_balancing": (4, "leaf", "reorders packets"),
    "link": (15, "nic", "has a bad link"),
    "miscabling": (2, "nic", "is miscabled"),
    "breaker_trip": (6, "breaker", "has tripped"),
    "breaker_overload": (8, "breaker", "is overloaded"),
    "power_supply": (10, "host", "has a failed power supply"),
    "power_brake": (3, "host", "is under the power brake"),
    "fan": (19, "host", "has a failed fan"),
    "cooling": (5, "rack", "has hot inlet air"),
    "leak": (3, "domain", "has a leak"),
    "nvlink_domain": (4, "domain", "has lost NVLinks"),
    "telemetry_lost": (5, "pdu", "sends nothing"),
}
FATAL = ("gpu_memory", "gpu_fault", "gpu_lost", "host_silent", "breaker_trip", "leak", "nvlink_domain")
SLOWING = ("congestion", "load_balancing", "link", "power_brake")

_TROUBLE = dict(zip(HOSTS, (2, 1, 7, 3, 2, 3, 1, 2, 5, 1, 4, 2), strict=True))
_USERS = {f"user-0{n}": account for n, account in enumerate(("vision", "speech", "robotics") * 3, 1) if n < 9}
_ENDINGS = {"completed": 80, "failed": 5, "out_of_memory": 2, "timeout": 5, "cancelled": 6, "preempted": 2}
_NAMES = ("pretrain", "finetune", "evaluate", "sweep", "distil")
_SLOW_JOB = 4711


@dataclass(frozen=True)
class Incident:
    cause: str
    culprit: str
    gpus: tuple[Gpu, ...]
    cluster: str
    since: datetime
    until: datetime | None
    slowdown_percent: float | None = None

    @property
    def hosts(self) -> set[str]:
        return {gpu.host.name for gpu in self.gpus}

    @property
    def is_critical(self) -> bool:
        return self.cause in FATAL or (self.slowdown_percent or 0) > 25


@dataclass(frozen=True)
class Job:
    hosts: tuple[Host, ...]
    submitted: datetime
    started: datetime | None
    ended: datetime | None
    state: str
    user: str
    name: str
    partition: str
    id: int = 0

    @property
    def account(self) -> str:
        return _USERS[self.user]


_SLOWED = Job(
    tuple(RACKS["r4"]), at(6, 13, 14, 52), at(6, 13, 15, 10), at(6, 14, 9, 40), "completed",
    "user-03", "pretrain", "batch",
)  # fmt: skip


def moment(random: Random, start: datetime = FIRST, end: datetime = NOW) -> datetime:
    return start + timedelta(seconds=random.randrange(int((end - start).total_seconds())))


def troubled_gpu(random: Random, hosts: list[str] | None = None) -> Gpu:
    """Some hosts, and one slot in each, have more than their share."""
    gpus = [gpu for gpu in GPUS if hosts is None or gpu.host.name in hosts]
    return random.choices(gpus, [_TROUBLE[gpu.host.name] * (1 + 2 * (gpu.index == 2)) for gpu in gpus])[0]


def incidents(random: Random) -> list[Incident]:
    def by_chance(cause: str, start: datetime, end: datetime, hosts: list[str] | None = None) -> Incident:
        hosts = hosts or [
            name for name, host in HOSTS.items() if host.nvlink_domain or CAUSES[cause][1] != "domain"
        ]
        slowdown = random.randrange(50, 400) / 10 if cause in SLOWING else None
        since, minutes = moment(random, start, end), random.randrange(70, 200 if cause in FATAL else 600)
        return _incident(cause, troubled_gpu(random, hosts).slot, since, minutes, slowdown)

    found = [by_chance(cause, at(1, 2), at(6, 12)) for cause, (n, *_) in CAUSES.items() for _ in range(n)]
    # April is the bad month.
    found += [by_chance("gpu_memory", at(4, 3), at(4, 27), ["n05", "n06", "n09"]) for _ in range(34)]
    found += [
        _incident("fan", "n11/0", at(6, 9, 3, 12), 310),
        _incident("breaker_trip", "n04/0", at(6, 10, 16, 41), 95),
        _incident("gpu_overheat", "n10/3", at(6, 11, 13, 5), 190),
        _incident("congestion", "n07/0", at(6, 13, 21, 20), 255, 31.0),
        _incident("gpu_lost", "n02/1", at(6, 14, 11, 2), 140),
        _incident("power_supply", "n12/0", at(6, 15, 8, 30), None),
        _incident("cooling", "n01/0", at(6, 15, 13, 15), 220),
        _incident("link", "n11/2", at(6, 16, 9, 48), 170, 12.5),
        _incident("gpu_fault", "n04/3", at(6, 16, 19, 25), 80),
        _incident("gpu_overheat", "n05/1", at(6, 16, 23, 10), 150),
        _incident("gpu_memory", "n09/2", at(6, 17, 2, 17), None),
        _incident("nvlink_domain", "n05/0", at(6, 17, 7, 44), None),
        _incident("fan", "n03/0", at(6, 17, 10, 6), None),
    ]
    return sorted(found, key=lambda incident: incident.since)


def _incident(
    cause: str, slot: str, since: datetime, minutes: int | None, slowdown: float | None = None
) -> Incident:
    """Its culprit is the thing of the cause's kind that the GPU in `slot` depends on."""
    gpu = next(each for each in GPUS if each.slot == slot)
    host, nic = gpu.host, gpu.host.nics[gpu.index // 2]
    on_host = [each for each in GPUS if each.host is host]
    in_rack = [each for each in GPUS if each.host.rack == host.rack]
    on_leaf = [Gpu(HOSTS[each.host], index) for each in NICS if each.leaf == nic.leaf for index in each.gpus]
    culprit, gpus = {
        "gpu": (f"gpu/{gpu.id}", [gpu]),
        "host": (f"host/{host.name}", on_host),
        "nic": (nic.node, [Gpu(host, index) for index in nic.gpus]),
        "leaf": (f"leaf/{nic.leaf}", on_leaf),
        "breaker": (f"breaker/{host.feeds[gpu.index % 2]}", on_host),
        "pdu": (f"pdu/{host.feeds[0].partition('/')[0]}", []),
        "rack": (f"rack/{host.rack}", in_rack),
        "domain": (f"rack/{host.rack}", in_rack),
    }[CAUSES[cause][1]]
    until = since + timedelta(minutes=minutes) if minutes else None
    return Incident(cause, culprit, tuple(gpus), host.cluster, since, until, slowdown)


def jobs(random: Random, all_incidents: list[Incident]) -> list[Job]:
    found = [_SLOWED]
    for rack, hosts in RACKS.items():
        fatal = [each for each in all_incidents if each.cause in FATAL and each.gpus[0].host.rack == rack]
        free = [(FIRST, _SLOWED.started), (_SLOWED.ended, NOW)] if rack == "r4" else [(FIRST, NOW)]
        for start, end in free:
            found += _one_after_another(random, hosts, fatal, start, end)
    for rack in ("r1", "r3", "r3", "r3", "r5", "r6", "r6"):
        submitted = moment(random, at(6, 17, 9))
        found.append(Job(tuple(RACKS[rack]), submitted, None, None, "pending", *_owner(random)))
    found.sort(key=lambda job: job.submitted)
    return [replace(job, id=id_) for id_, job in enumerate(found, _SLOW_JOB - found.index(_SLOWED))]


def _one_after_another(
    random: Random, rack: list[Host], fatal: list[Incident], free: datetime, end: datetime
) -> Iterator[Job]:
    while True:
        owner = _owner(random)
        hosts = tuple(random.sample(rack, 1) if random.random() < 0.3 else rack)
        submitted = moment(random, free, free + timedelta(minutes=40))
        started = submitted + timedelta(seconds=random.randrange(5, 1200 if owner[2] == "debug" else 9000))
        ended = started + timedelta(seconds=random.randrange(900, 7200 if owner[2] == "debug" else 100_000))
        state = random.choices(list(_ENDINGS), list(_ENDINGS.values()))[0]
        for incident in fatal:
            if started < incident.since < ended and incident.hosts & {host.name for host in hosts}:
                ended = incident.since + timedelta(seconds=random.randrange(20, 300))
                state = "failed" if incident.cause in ("gpu_memory", "gpu_fault") else "node_fail"
                break
        if ended >= end:
            if end == NOW and started < NOW:
                yield Job(hosts, submitted, started, None, "running", *owner)
            return
        yield Job(hosts, submitted, started, ended, state, *owner)
        free = ended


def _owner(random: Random) -> tuple[str, str, str]:
    user = random.choices(list(_USERS), (5, 3, 9, 2, 4, 1, 6, 2))[0]
    return user, random.choice(_NAMES), random.choices(("batch", "debug", "preempt"), (7, 1, 2))[0]
