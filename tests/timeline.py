"""Scenarios as timelines: who reports what and when, in seconds from a fixed start."""

from itertools import count, groupby, pairwise
from types import SimpleNamespace

import msgspec

from racksense.config import Config
from racksense.inventory.packing import pack
from racksense.schemas.control import Command, Decision
from racksense.schemas.findings import Event, Incident, Status
from racksense.schemas.telemetry import GpuSample, HostSample, Reading, Telemetry
from racksense.tools.replay import Replay, changes

START_MS = 1_772_323_200_000  # 2026-03-01T00:00:00Z
GIB = 2**30
BUSY = {
    "temperature_celsius": 60.0,
    "utilization_percent": 95.0,
    "memory_used_bytes": 60 * GIB,
    "memory_total_bytes": 80 * GIB,
}


def ms(seconds):
    return START_MS + round(seconds * 1000)


def seconds(record):
    return (record.time_ms - START_MS) / 1000


class Timeline:
    def __init__(self, **rules):
        self.config = Config(rules=rules)
        self._readings = {}
        self._commands = []
        self._intervals = {}
        self.clusters = {}

    def reading(self, at, host="n01"):
        return self._readings.setdefault((ms(at), host), Reading(ms(at)))

    def gpu(self, start, end, id="A", host="n01", every=10, index=0, **values):
        """A busy, healthy GPU from `start` until just before `end`. A value may be a function of time."""
        self._intervals.setdefault(host, every)
        for at in range(start, end, every):
            now = {name: value(at) if callable(value) else value for name, value in (BUSY | values).items()}
            self.reading(at, host).gpus.append(GpuSample(id, index, **now))
        return self

    def host(self, start, end, host="n01", every=10, **values):
        self._intervals.setdefault(host, every)
        for at in range(start, end, every):
            self.reading(at, host).host = HostSample(**values)
        return self

    def event(self, at, event, host="n01"):
        self.reading(at, host).events.append(event)
        return self

    def command(self, at, verb, target="", value=""):
        self._commands.append(Command(f"key{len(self._commands)}", ms(at), "test", verb, target, value))
        return self

    def inventory(self, at, plan):
        for part in pack(plan):
            self.command(at, "inventory", value=part)
        return self

    def simulate(self, fleet, until):
        while fleet.next_ms < ms(until):
            for telemetry in fleet.step():
                self.clusters[telemetry.source] = telemetry.cluster
                self._readings[telemetry.readings[0].time_ms, telemetry.source] = telemetry.readings[0]
        return self

    def records(self, run):
        sequence = count()
        timed = [(command.time_ms, Decision(run, next(sequence), command)) for command in self._commands]
        for (time_ms, host), reading in sorted(self._readings.items()):
            interval_ms = self._intervals.get(host, 10) * 1000
            copy = msgspec.convert(msgspec.to_builtins(reading), Reading)
            cluster = self.clusters.get(host, "c1")
            timed.append((time_ms, Telemetry(run, cluster, host, 1, next(sequence), [copy], interval_ms)))
        return [record for _, record in sorted(timed, key=lambda pair: pair[0])]

    def replay(self):
        times = [time_ms for time_ms, _ in self._readings]
        recording = SimpleNamespace(
            digest="",
            first_ms=min(times),
            last_ms=max(times),
            last_sample_ms=max(times),
            last_device_ms=max(times),
            records=self.records,
        )
        return Replay(recording, self.config, "test")

    def play(self):
        return Outcome(list(changes(self.replay().inputs())))


class Outcome:
    def __init__(self, records):
        self.records = records
        self.incidents = [record for record in records if isinstance(record, Incident)]
        self.events = [record for record in records if isinstance(record, Event)]

    def statuses(self, gpu="A", instance=None):
        """Each change of the status or its reasons."""
        return self._changes(gpu, instance, lambda status: (status.status, *status.reasons))

    def usable(self, gpu="A", instance=None):
        return self._changes(gpu, instance, lambda status: (status.usable,))

    def _changes(self, gpu, instance, told_by):
        own = [each for each in self.records if isinstance(each, Status)]
        own = [each for each in own if (each.gpu, each.instance) == (gpu, instance)]
        assert all(_all_of(one) != _all_of(other) for one, other in pairwise(own)), "a status was repeated"
        return [(seconds(next(alike)), *told) for told, alike in groupby(own, told_by)]

    def story(self, updates=False):
        return [
            (seconds(incident), incident.action, incident.cause, incident.culprit)
            for incident in self.incidents
            if updates or incident.action != "update"
        ]

    def causes(self):
        """Each incident's cause and culprit in the end. One that was merged into another counts too."""
        return sorted({each.id: (each.cause, each.culprit) for each in self.incidents}.values())

    def actions(self):
        return [step[:2] for step in self.story()]


def _all_of(status):
    return status.cluster, status.host, status.status, status.reasons, status.usable


def during(start, end, inside, outside):
    return lambda at: inside if start <= at < end else outside
