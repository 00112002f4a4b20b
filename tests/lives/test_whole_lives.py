"""Random faults, recoveries, reboots, moves and people's edits, from the detectors to the ticket desk."""

import os
from itertools import count
from random import Random

import pytest
from msgspec.structs import replace

from racksense.inventory.packing import pack
from racksense.inventory.patterns import generate
from racksense.processors.correlator import Correlator, CorrelatorState
from racksense.processors.pipeline import Pipeline, PipelineState
from racksense.processors.state import dump_state, load_state
from racksense.schemas.control import Command, Decision
from racksense.schemas.findings import Incident, Report
from racksense.schemas.telemetry import Telemetry, Tick
from tests.lives.site import GPU_FAULTS, MENDED_BY_A_BOOT, RULES, STEP_MS, Site
from tests.sinks.servicenow.world import World

RUN = "test"
HOSTS, GPUS_PER_HOST = 12, 3
MINUTE_MS = 60_000
# A fault has its incident by then. A return that is summed up with others is told half an hour later.
FOUND_MS, TOLD_MS = 10 * MINUTE_MS, 40 * MINUTE_MS
# How long after its end a fault may still be raised, since its rules look back.
LINGERS_MS = {"hot": 30 * MINUTE_MS, "error_storm": 60 * MINUTE_MS}
SEEDS = int(os.environ.get("RACKSENSE_TEST_LIVES", 24))


class Life:
    """Each `do_` method is something that may happen next. Every minute is checked."""

    def __init__(self, seed, world):
        self.random, self.world = Random(seed), world
        self.site = Site(HOSTS, GPUS_PER_HOST)
        self.pipeline, self.twin = Pipeline(run=RUN), Correlator(CorrelatorState())
        self.sequence = count()
        self.latest, self.opened_ms = {}, {}
        self.ended_ms = {}  # by incident: when a person last ended its ticket
        self.story = []
        world.restart(storm={"tickets": 1000})
        self.command("deliver")
        if self.random.random() < 0.5:
            plan = generate(1, HOSTS, rails=0, spines=0, gpus_per_host=GPUS_PER_HOST)
            for part in pack(plan):
                self.command("inventory", value=part)
        self.wait(3)

    def run(self, events):
        deeds = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("do_")]
        for _ in range(events):
            deed = self.random.choice([*deeds, self.do_break_a_gpu, self.do_break_a_gpu, self.do_reboot])
            self.story.append((self.site.now_ms, deed.__name__, deed()))
            self.wait(self.random.choice([0, 1, 1, 3, 8, 20, 45]))

    def host(self):
        """Mostly one of a few, so that things happen to a host again."""
        return self.random.choice(self.site.hosts[: self.random.choice([2, 2, 4, HOSTS])])

    def some_hosts(self):
        return self.site.hosts[self.random.choice([0, 0, 4]) :][: self.random.choice([4, 8, HOSTS])]

    def do_break_a_gpu(self):
        host, kind = self.host(), self.random.choice(list(GPU_FAULTS))
        gpus = self.random.sample(host.gpus, self.random.choice([1, 1, 2, GPUS_PER_HOST]))
        for gpu in gpus:
            self.site.break_gpu(host, gpu, kind)
        return host.name, kind, [gpu.id for gpu in gpus]

    def do_break_a_host(self):
        host, kind = self.host(), self.random.choice(["down", "link_down"])
        self.site.break_host(host, kind)
        return host.name, kind

    def do_break_many(self):
        hosts, kind = self.some_hosts(), self.random.choice(["down", "down", "hot", "braked", "off_the_bus"])
        for host in hosts:
            if kind == "down":
                self.site.break_host(host, kind)
            for gpu in host.gpus[: 0 if kind == "down" else 1 if kind == "off_the_bus" else None]:
                self.site.break_gpu(host, gpu, kind)
        return [host.name for host in hosts], kind

    def do_mend(self):
        hosts = self.random.choice([[self.host()], self.some_hosts(), self.site.hosts[1:]])
        for host in hosts:
            self.site.mend(host, ["link_down"])
            for gpu in host.gpus:
                self.site.mend(gpu, ["hot", "braked"])
            if "down" in host.faults or any(gpu.faults for gpu in host.gpus):
                self.site.reboot(host, self.random.choice([1, 4]))
        return [host.name for host in hosts]

    def do_reboot(self):
        host = self.host()
        self.site.reboot(host, self.random.choice([1, 4, 30]))
        return host.name

    def do_start_or_end_a_job(self):
        host = self.host()
        host.is_busy = not host.is_busy
        return host.name, host.is_busy

    def do_move_a_gpu(self):
        """To another host, whose own GPU is thrown away. A new one takes its place."""
        old, new = self.host(), self.host()
        gpu, scrapped = old.gpus[0], new.gpus[0]
        old.gpus[0], new.gpus[0] = self.site.new_gpu(), gpu
        for host in (old, new):
            self.site.reboot(host, self.random.choice([3, 10]))
        for spell in gpu.faults.values():
            spell.shown_ms = 0
        if old is new:
            new.gpus[0] = self.site.new_gpu()
        self.site.mend(scrapped, list(scrapped.faults))
        return gpu.id, old.name, new.name

    def do_rename_a_host(self):
        host = self.host()
        if host.faults or host.events:
            return None
        former, host.name = host.name, f"{host.name}x"
        self.wait(self.random.choice([1, 10]))
        self.command("retire", f"host/{former}")
        return former

    def do_end_a_ticket(self):
        if tickets := [each for each in self.world.standin.tickets() if each["state"] in ("1", "2")]:
            ticket, how = self.random.choice(tickets), self.random.choice(["resolve", "close"])
            getattr(self.world.standin, how)(ticket["number"])
            self.ended_ms[ticket["correlation_id"]] = self.site.now_ms
            return ticket["correlation_id"], how
        return None

    def do_restart(self):
        self.pipeline = Pipeline(load_state(dump_state(self.pipeline.state), PipelineState), RUN)
        self.world.restart()

    def command(self, verb, target="", value=""):
        number = next(self.sequence)
        command = Command(f"key {number}", self.site.now_ms + 1, "test", verb, target, value)
        self.feed([Decision(RUN, number, command)])

    def wait(self, minutes):
        for _ in range(minutes):
            readings, now_ms = self.site.step(), self.site.now_ms
            messages = [
                Telemetry(RUN, "c1", host, 1, next(self.sequence), [reading], STEP_MS)
                for host, reading in readings.items()
            ]
            self.feed([Tick(RUN, now_ms), *messages, Tick(RUN, now_ms + 1)])
            self.check_that_none_is_lost()

    def feed(self, records):
        outputs = [output for record in records for output in self.pipeline.feed(record)]
        revisions = [each for each in outputs if isinstance(each, Incident)]
        reports = [self.shuffled(each) for each in outputs if isinstance(each, Report)]
        twins = [
            each for report in reports for each in self.twin.process(report) if isinstance(each, Incident)
        ]
        assert twins == revisions, "the order of a moment's signals, or a restart, changed the outcome"
        self.world.now_ms = self.site.now_ms
        for revision in revisions:
            self.world.accept(revision)
            self.story.append(
                (revision.time_ms, revision.id, revision.action, revision.summary, revision.change)
            )
            self.latest[revision.id] = revision
            if revision.action in ("open", "reopen"):
                self.opened_ms[revision.id] = revision.time_ms
                self.check_that_a_fault_opened_it(revision)
        if revisions:
            self.world.wait()
        for revision in (each for each in revisions if each.action == "resolve"):
            assert revision.time_ms > self.opened_ms[revision.id], "it opened and resolved at one instant"
            self.check_that_it_is_over(revision)

    def shuffled(self, report):
        """One rule's signals on one device tell a story, and keep their order."""
        places = {}
        order = [places.setdefault((each.device, each.rule), self.random.random()) for each in report.signals]
        pairs = sorted(zip(order, report.signals, strict=True), key=lambda pair: pair[0])
        return replace(report, signals=[signal for _, signal in pairs])

    def incidents_with(self, spell):
        return [
            incident
            for incident in self.latest.values()
            if incident.action != "resolve" and _tells_of(incident, spell)
        ]

    def check_that_none_is_lost(self):
        for spell in self.site.spells:
            if spell.end_ms is None and spell.shown_ms >= FOUND_MS:
                incidents = self.incidents_with(spell)
                assert incidents, f"{spell} is in no open incident"
                if spell.shown_ms == TOLD_MS:
                    assert any(self.is_known(spell, each) for each in incidents), (
                        f"{spell} has no active ticket"
                    )

    def is_known(self, spell, incident):
        """A person who ended the ticket saw the fault, or saw it falter for a few minutes."""
        states = [
            each["state"] for each in self.world.standin.tickets() if each["correlation_id"] == incident.id
        ]
        same = [each for each in self.site.spells if (each.kind, each.device) == (spell.kind, spell.device)]
        start_ms = spell.start_ms
        for earlier in reversed(same):
            if (
                earlier.end_ms is not None
                and start_ms - earlier.end_ms <= self.lingers_ms(earlier) + 6 * MINUTE_MS
            ):
                start_ms = min(start_ms, earlier.start_ms)
        return bool({"1", "2"} & set(states)) or self.ended_ms.get(incident.id, 0) >= start_ms

    def lingers_ms(self, spell):
        """A host that is down can't say that a fault is over."""
        is_down = any(
            each.kind == "down" and (each.end_ms or spell.end_ms) >= spell.end_ms for each in self.site.spells
        )
        return LINGERS_MS.get(spell.kind, 0) + (10**9 if is_down and spell.kind != "down" else 0)

    def check_that_a_fault_opened_it(self, incident):
        """A recovery opens nothing, and a reboot nothing beside the incident that called for it."""
        spells = [spell for spell in self.site.spells if _tells_of(incident, spell)]
        is_recent = (
            incident.time_ms - (spell.end_ms or incident.time_ms) <= 4 * MINUTE_MS for spell in spells
        )
        # What has outlived an incident, and can't be seen to be over, is no recovery.
        is_unproven = "stays open until" in incident.advice or any(each.raised for each in incident.evidence)
        assert any(is_recent) or (spells and is_unproven), "no fault opened it"
        if (incident.cause, incident.culprit) == ("host_silent", f"host/{incident.host}"):
            calling = [
                other.id
                for other in self.latest.values()
                if other.action != "resolve"
                and other.host == incident.host
                and other.cause in ("gpu_lost", "gpu_fault", "gpu_memory")
                and other.severity == "critical"
                and self.opened_ms[other.id] < incident.time_ms
                and any(
                    each.kind in MENDED_BY_A_BOOT
                    and each.shown_ms
                    and each.end_ms is None
                    and _tells_of(other, each)
                    for each in self.site.spells
                )
            ]
            assert not calling, f"the silence belongs to {calling}"

    def check_that_it_is_over(self, incident):
        for spell in self.site.spells:
            if spell.end_ms is None and spell.shown_ms >= FOUND_MS and _tells_of(incident, spell):
                assert self.incidents_with(spell), f"{incident.id} resolved while {spell} is reported"


def _tells_of(incident, spell):
    if any((each.device, each.rule) == (spell.device, RULES[spell.kind]) for each in incident.evidence):
        return True
    # Evidence is cut at 50.
    reached = {f"gpu/{gpu.id}" for gpu in incident.gpus} | {
        f"host/{host.name}" for host in incident.affected_hosts
    }
    return len(incident.evidence) == 50 and (spell.device in reached or spell.device.startswith("nic/"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_fault_is_never_lost_and_a_recovery_opens_nothing(seed, tmp_path):
    with World(tmp_path) as world:
        life = Life(seed, world)
        try:
            life.run(events=30)
        finally:
            for time_ms, *told in sorted(life.story, key=lambda step: step[0]):
                print(f"{(time_ms - life.story[0][0]) / MINUTE_MS:7.2f}", *told)
