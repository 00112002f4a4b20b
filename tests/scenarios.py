"""Simulated fleets with faults, as recordings."""

from random import Random
from typing import get_args

from racksense.producers.files import RecordingWriter
from racksense.producers.simulator import Fleet, Injection
from racksense.producers.simulator.faults import HostKind
from racksense.schemas.topics import TELEMETRY
from tests.timeline import START_MS, Timeline


def troubled_fleet(seed, hosts=6, steps=240):
    """Two clusters with overlapping faults of every kind, an outage of most of one, and a planned reboot."""
    random = Random(seed)
    names = [f"n{number:02}" for number in range(1, hosts + 1)]
    injections = [Injection("host_down", host, 1500 + 10 * n, 1800) for n, host in enumerate(names[::2])]
    for kind in get_args(HostKind) * 3:
        start = random.randrange(0, steps * 7, 10)
        gpu = "" if kind == "host_down" else f"/{random.randrange(4)}"
        injections.append(
            Injection(kind, random.choice(names) + gpu, start, start + random.randrange(100, 700))
        )
    fleet, timeline = Fleet(hosts, START_MS, injections, gpus_per_host=4, seed=seed), Timeline()
    timeline.clusters = {host: ("east", "west")[number % 2] for number, host in enumerate(names)}
    for step in range(steps):
        for telemetry in fleet.step():
            reading = timeline.reading(step * 10, telemetry.source)
            reading.gpus, reading.host = telemetry.readings[0].gpus, telemetry.readings[0].host
    return timeline.command(905, "lifecycle", "host/n02", "rebooting").command(
        1205, "lifecycle", "host/n02", "running"
    )


def write_recording(timeline, path):
    with RecordingWriter(path, TELEMETRY.records) as writer:
        for record in timeline.records("live"):
            writer.write(record)
    return path
