"""The two seeded fleets, and what racksense makes of each when nothing disturbs it."""

from collections.abc import Iterator
from random import Random
from typing import get_args

from racksense.config import Config
from racksense.config.rules import Rules
from racksense.processors.pipeline import Pipeline
from racksense.producers.simulator import Fleet, Injection
from racksense.producers.simulator.faults import HostKind
from racksense.schemas.control import Command
from racksense.schemas.findings import Incident
from racksense.schemas.telemetry import LIVE, Telemetry, Tick
from racksense.tools.replay import Replay
from tests.timeline import START_MS, Timeline

GPUS_PER_HOST = 4

# The live fleet reports ten times as often as a real one, and its rules are shortened to suit. Silence and
# grace can't be cut as far, since the 15 s that make a gap in the ticks are fixed.
LIVE_SPEED = 10
LIVE_RULES = {
    "temperature_warning_seconds": 18,
    "temperature_critical_seconds": 12,
    "correlation_wait_seconds": 1.5,
    "crowd_seconds": 12,  # Or a fault would recover while it waits for a crowd, as it can't at the real rate.
    "recovery_seconds": 15,
    "silence_seconds": 25,
    "outage_grace_seconds": 25,
    "frozen_seconds": 3600,  # The fake NVML's readings hardly move.
}
# After a change of config a healthy host counts as hot, so its ticket shows that the change took effect.
CHANGED_RULES = LIVE_RULES | {
    "temperature_critical_celsius": 91,
    "override": [{"host": "n01", "temperature_warning_celsius": 40}],
}
LIVE_HOSTS = 36
WRONG_CLOCK_HOSTS = {"ahead": "n02", "behind": "n03"}


def recorded_fleet(seed: int, hosts: int, seconds: int) -> Replay:
    """Two clusters with overlapping and recurring faults, an outage of most of one, and a planned reboot."""
    random = Random(seed)
    names = [f"n{number:02}" for number in range(1, hosts + 1)]
    outage = seconds * 0.6
    faults = [
        Injection("host_down", host, outage + 10 * n, outage + 400) for n, host in enumerate(names[:-4:2])
    ]
    for _ in range(hosts * 3):
        kind, start = random.choice(get_args(HostKind)), random.randrange(20, seconds - 200, 10)
        gpu = "" if kind == "host_down" else f"/{random.randrange(GPUS_PER_HOST)}"
        faults.append(Injection(kind, random.choice(names) + gpu, start, start + random.randrange(100, 600)))
    fleet = Fleet(hosts, START_MS, faults, gpus_per_host=GPUS_PER_HOST, seed=seed)
    timeline = Timeline().simulate(fleet, seconds)
    timeline.clusters = {host: ("east", "west")[number % 2] for number, host in enumerate(names)}
    timeline.command(305, "lifecycle", "host/n02", "rebooting").command(
        605, "lifecycle", "host/n02", "running"
    )
    return Replay(timeline.replay().recording, Config(), "chaos", deliver=True)


def live_fleet(seed: int, start_ms: int, seconds: float) -> Iterator[list[Telemetry]]:
    """Each second's messages, without end. Nothing changes after `seconds`.

    A host has one fault at most. So a cause and a culprit name an incident, whose id follows the clock.
    """
    random = Random(seed)
    names = [f"n{number:02}" for number in range(1, LIVE_HOSTS + 1)]
    never = float("inf")
    faults = [
        Injection("double_bit_error", "n02/0", 0.6 * seconds, never),
        Injection("clogged_heat_sink", "n03/0", 0.6 * seconds, never),
        Injection("host_down", "n04", 3, seconds - 10),
        Injection("host_down", "n05", 0.5 * seconds, never),
    ]
    for host in names[5:-4]:
        kind = random.choice(["clogged_heat_sink", "double_bit_error", "off_the_bus"])
        length = random.uniform(60, 80) if kind == "clogged_heat_sink" else random.uniform(20, 60)
        start = random.uniform(3, seconds - length)
        end = never if random.random() < 0.2 else start + length
        faults.append(Injection(kind, f"{host}/{random.randrange(GPUS_PER_HOST)}", start, end))
    fleet = Fleet(
        LIVE_HOSTS, start_ms, faults, jobs=[names], gpus_per_host=GPUS_PER_HOST, interval_seconds=1, seed=seed
    )
    while True:
        yield list(fleet.step())


def undisturbed_live_incidents(seed: int, seconds: float) -> list[Incident]:
    """From the in-process runner, with a tick every second and the change of config half way."""
    pipeline, outputs = Pipeline(), []
    changes = {0: LIVE_RULES, int(seconds / 2): CHANGED_RULES}
    for second, messages in zip(range(int(seconds) + 120), live_fleet(seed, START_MS, seconds), strict=False):
        time_ms = START_MS + 1000 * second
        inputs = [Tick(LIVE, time_ms), *messages]
        if second in changes:
            rules = Rules.model_validate(changes[second]).to_json()
            inputs.insert(0, Command(f"rules {second}", time_ms, "chaos", "rules", value=rules))
        for record in inputs:
            outputs += pipeline.feed(record)
    return [record for record in outputs if isinstance(record, Incident)]
