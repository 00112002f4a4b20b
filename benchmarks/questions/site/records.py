"""The rows of the site's small tables."""

from collections.abc import Iterator
from datetime import timedelta
from random import Random

from benchmarks.questions.site.fleet import FIRST, GPUS, HOSTS, NICS, NOW, PLAN, RACKS, Gpu, at
from benchmarks.questions.site.happenings import CAUSES, Incident, Job, moment, troubled_gpu
from racksense.inventory.packing import pack
from racksense.queries.sql import Row

_XIDS = {"gpu_memory": 48, "gpu_fault": 119, "gpu_lost": 79, "nvlink_domain": 74}
_REBOOTED = ("gpu_lost", "host_silent", "breaker_trip", "gpu_fault")

# Each: program, level, pattern, what stood in its gaps, and in how many minutes it was logged.
_LOGS = (
    ("kernel", "error", "NVRM: Xid (PCI:<*>): <*>, Graphics Exception", "13", 170),
    ("kernel", "error", "Out of memory: Killed process <*> (python)", "48213", 120),
    ("kernel", "error", "python[<*>]: segfault at <*>", "7001", 60),
    ("kernel", "warning", "mlx5_core <*>: Link down", "0000:3b:00.0", 210),
    ("kernel", "warning", "pcieport <*>: AER: Corrected error received", "0000:17:01.0", 420),
    ("kernel", "warning", "nfs: server <*> not responding, still trying", "store1", 260),
    ("slurmd", "error", "error: Unable to register: Socket timeout after <*> s", "10", 140),
    ("slurmd", "info", "Launching batch job <*>", "4100", 330),
    ("sshd", "warning", "Failed password for <*>", "user-05", 90),
    ("systemd", "info", "Started Session <*>", "812", 380),
    ("chronyd", "warning", "System clock wrong by <*> seconds", "1.7", 40),
)
# Each: how many replacements, the supplier, the lead time in days, and the stock in each cluster's store.
_PARTS = {
    "fan module": (41, "aircore", 14, {"atlas": 9, "borealis": 6, "cygnus": 3}),
    "transceiver": (33, "lumenix", 35, {"atlas": 12, "borealis": 20}),
    "power supply": (24, "voltara", 56, {"atlas": 2, "borealis": 1}),
    "dimm": (19, "memtek", 21, {"atlas": 14, "cygnus": 8}),
    "gpu tray": (15, "voltara", 90, {"borealis": 7}),
    "nvme drive": (6, "memtek", 10, {"atlas": 5, "borealis": 4, "cygnus": 2}),
    "cold plate": (4, "aircore", 120, {"borealis": 0}),
    "motherboard": (2, "voltara", 42, {"atlas": 1}),
}
# Each: skills, and clusters; none means all.
_TECHNICIANS = {
    "tech-01": (["gpu", "power"], ["atlas"]),
    "tech-02": (["network"], ["atlas", "borealis"]),
    "tech-03": (["gpu", "cooling"], ["borealis"]),
    "tech-04": (["power", "cooling", "gpu"], []),
    "tech-05": (["network", "gpu"], ["cygnus"]),
    "tech-06": (["cooling"], ["borealis"]),
}


def tables(random: Random, incidents: list[Incident], jobs: list[Job]) -> dict[str, list[Row]]:
    revisions = [row for place, each in enumerate(incidents, 1) for row in _revisions(place, each)]
    return {
        "decisions": [
            {"time": FIRST, "sequence": place, "key": str(place), "verb": "inventory", "value": part}
            for place, part in enumerate(pack(PLAN))
        ],
        "gpu_info": [{"time": FIRST, **_place(gpu), "index": gpu.index, "model": gpu.model} for gpu in GPUS],
        "nic_info": [
            {"time": FIRST, "cluster": HOSTS[nic.host].cluster, "host": nic.host, "nic": nic.name}
            for nic in NICS
        ],
        "events": [row | {"revision": place} for place, row in enumerate(_events(random, incidents))],
        "incident_revisions": revisions,
        "ticket_revisions": list(_tickets(random, revisions)),
        "rack_revisions": list(_racks(incidents)),
        "jobs": list(map(_job, jobs)),
        "log_patterns": list(_logs(random)),
        "replacements": list(_replacements(random)),
        "parts": [
            {"time": FIRST, "part": part, "site": site, "stock": stock}
            | {"lead_time_days": days, "supplier": supplier}
            for part, (_, supplier, days, stocks) in _PARTS.items()
            for site, stock in stocks.items()
        ],
        "technicians": [
            {"time": FIRST, "technician": name, "skills": skills, "sites": sites}
            for name, (skills, sites) in _TECHNICIANS.items()
        ],
    }


def _place(gpu: Gpu) -> Row:
    return {"cluster": gpu.host.cluster, "host": gpu.host.name, "gpu": gpu.id}


def _events(random: Random, incidents: list[Incident]) -> Iterator[Row]:
    for incident in incidents:
        if code := _XIDS.get(incident.cause):
            for repeat in range(random.randint(1, 3)):
                time = incident.since + timedelta(seconds=repeat)
                yield {"time": time, **_place(incident.gpus[0]), "kind": "xid", "code": code}
        if incident.cause in _REBOOTED and incident.until:
            yield {"time": incident.until, **_place(incident.gpus[0]), "gpu": None, "kind": "boot"}
    for code in random.choices((13, 31, 43, 63, 94), (9, 6, 4, 2, 1), k=420):
        yield {"time": moment(random), **_place(troubled_gpu(random)), "kind": "xid", "code": code}
    for _ in range(45):
        yield {"time": moment(random), **_place(random.choice(GPUS)), "gpu": None, "kind": "boot"}


def _revisions(number: int, incident: Incident) -> Iterator[Row]:
    kind, _, name = incident.culprit.partition("/")
    opened = {
        "id": f"rs-{number:04}",
        "revision": 1,
        "time": incident.since + timedelta(minutes=1),
        "action": "open",
        "cluster": incident.cluster,
        "cause": incident.cause,
        "culprit": incident.culprit,
        "host": min(incident.hosts) if kind in ("gpu", "host", "nic") else None,
        "severity": "critical" if incident.is_critical else "warning",
        "priority": (2 if incident.is_critical else 4) - (len(incident.gpus) > 1),
        "summary": f"{incident.gpus[0].slot if kind == 'gpu' else name} {CAUSES[incident.cause][2]}",
        "since": incident.since,
        "affected_gpus": len(incident.gpus),
        "gpus": [
            {"id": gpu.id, "host": gpu.host.name, "index": gpu.index, "model": gpu.model}
            for gpu in incident.gpus
        ],
        "deliverable": True,
        "slowdown_percent": incident.slowdown_percent,
    }
    yield opened
    if incident.until:
        resolved = opened | {"revision": 2, "time": incident.until, "action": "resolve"}
        yield resolved
        if number % 25 == 0:  # A duplicate, which no count may include.
            yield resolved | {"id": f"{opened['id']}b", "duplicate_of": opened["id"]}


def _tickets(random: Random, revisions: list[Row]) -> Iterator[Row]:
    for place, row in enumerate(revisions):
        if row["action"] == "open" and (row["severity"] == "critical" or random.random() < 0.5):
            ticket = {"incident": row["id"], "time": row["time"], "summary": row["summary"]}
            yield ticket | {"revision": 1, "delivery": "waiting"}
            if random.random() < 0.93:
                yield ticket | {"revision": 2, "delivery": "delivered", "number": f"INC{10_000 + place:07}"}


def _racks(incidents: list[Incident]) -> Iterator[Row]:
    for rack, hosts in RACKS.items():
        if not hosts[0].nvlink_domain:
            continue
        own = [
            each
            for each in incidents
            if each.cause in ("nvlink_domain", "leak", "gpu_lost") and each.gpus[0].host.rack == rack
        ]
        times = sorted({FIRST, *(time for each in own for time in (each.since, each.until) if time)})
        for revision, time in enumerate(times, 1):
            lost = {gpu.id for each in own if each.since <= time < (each.until or NOW) for gpu in each.gpus}
            state = {0: "whole", 8: "down"}.get(len(lost), "degraded")
            place = {"cluster": hosts[0].cluster, "domain": hosts[0].nvlink_domain, "rack": rack}
            yield place | {
                "time": time,
                "revision": revision,
                "state": state,
                "gpus": 8,
                "usable_gpus": 8 - len(lost),
            }


def _job(job: Job) -> Row:
    return {
        "time": job.ended or NOW - timedelta(seconds=1),
        "cluster": job.hosts[0].cluster,
        "scheduler": "slurm",
        "job": str(job.id),
        **{key: getattr(job, key) for key in ("name", "user", "account", "partition", "state")},
        **{key: getattr(job, key) for key in ("submitted", "started", "ended")},
        "hosts": [host.name for host in job.hosts if job.started],
        "gpu_count": 4 * len(job.hosts),
    }


def _logs(random: Random) -> Iterator[Row]:
    for program, level, pattern, gap, minutes in _LOGS:
        times = [moment(random).replace(second=0) for _ in range(minutes)]
        times += [moment(random, at(6, 15)).replace(second=0) for _ in range(random.randint(2, 9))]
        for time in sorted(set(times)):
            host = troubled_gpu(random).host
            row = {
                "time": time,
                "cluster": host.cluster,
                "host": host.name,
                "program": program,
                "level": level,
            }
            row |= {
                "pattern": pattern,
                "lines": random.randint(1, 30),
                "example": pattern.replace("<*>", gap),
            }
            yield row
    # A recording's present is the second after its last row, so `racksense ask` too takes NOW for it.
    yield row | {"time": NOW - timedelta(seconds=1)}


def _replacements(random: Random) -> Iterator[Row]:
    for part, (count, *_) in _PARTS.items():
        for number in range(count):
            host = troubled_gpu(random).host
            able = [name for name, (_, sites) in _TECHNICIANS.items() if host.cluster in sites or not sites]
            yield {
                "id": f"{part}-{number}",
                "time": moment(random),
                "cluster": host.cluster,
                "host": host.name,
                "part": part,
                "quantity": random.choice((1, 1, 1, 2)),
                "technician": random.choice(able),
            }
