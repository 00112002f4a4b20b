"""Breakers, feeds, air, coolant and trays, on two racks of four hosts. Two hosts share a bank."""

from random import Random

import pytest

from racksense.inventory.patterns import generate
from racksense.processors.correlator import Correlator, CorrelatorState
from racksense.schemas.facility import BankSample, PartSample, PduSample
from racksense.schemas.findings import Report, Signal
from racksense.schemas.telemetry import LIVE, DeviceEvent
from tests.timeline import Timeline, during, ms


def value(spec, at):
    return spec(at) if callable(spec) else spec


class Room(Timeline):
    def __init__(self, feeds=1, until=1200, seed=0, trays=0, **rules):
        super().__init__(**rules)
        self.until, self.random = until, Random(seed)
        self.plan = generate(
            1, 8, rails=0, spines=0, feeds=feeds, gpus_per_host=4, switch_trays_per_rack=trays
        )
        self.inventory(0, self.plan)

    def hosts(self, dark=(), start=300, end=10_000, values=lambda host, index: {}):
        for host in self.plan.hosts:
            offset = self.random.randrange(10)
            spans = [(0, start), (end, self.until)] if host.name in dark else [(0, self.until)]
            for index in host.gpus:
                for first, last in spans:
                    self.gpu(
                        first + offset,
                        min(last, self.until),
                        f"{host.name}-{index}",
                        host.name,
                        index=index,
                        **values(host, index),
                    )
        return self

    def bank(self, feed, amps=10, tripped=False):
        pdu, name = feed.split("/")
        for at in range(self.random.randrange(10), self.until, 10):
            load = value(amps, at) * self.random.uniform(0.99, 1.01)
            self.reading(at, pdu).banks.append(BankSample(name, value(tripped, at), load, 32))
        return self

    def part(self, source, kind, **values):
        for at in range(0, self.until, 10):
            now = {name: value(spec, at) for name, spec in values.items()}
            self.reading(at, source).parts.append(PartSample(kind, "1", **now))
        return self


def tripping(start=300, end=10_000):
    return {"amps": during(start, end, 0, 10), "tripped": during(start, end, True, False)}


TRIP = [("breaker_trip", "breaker/pdu-r1a/1")]


@pytest.mark.parametrize("seed", range(3))
def test_a_trip_opens_at_once_absorbs_its_hosts_and_resolves_after_they_are_back(seed):
    outcome = Room(seed=seed).hosts(["n01", "n02"], end=700).bank("pdu-r1a/1", **tripping(end=600)).play()
    assert outcome.causes() == TRIP
    (opened, _), (resolved, _) = outcome.actions()
    assert (300 <= opened < 310, 1000 <= resolved < 1010) == (True, True)
    assert (outcome.incidents[0].affected_gpus, outcome.incidents[0].priority) == (8, 2)
    assert {each.device for each in outcome.incidents[-1].evidence} == {
        "breaker/pdu-r1a/1",
        "host/n01",
        "host/n02",
    }


def test_a_trip_that_is_seen_late_takes_over_the_incident_of_its_hosts():
    outcome = Room().hosts(["n01", "n02"]).bank("pdu-r1a/1", tripped=during(450, 10_000, True, False)).play()
    assert (outcome.causes(), outcome.story()[0][2:]) == (TRIP, ("host_silent", "breaker/pdu-r1a/1"))


def test_a_trip_on_one_of_two_feeds_loses_redundancy_and_explains_the_survivors_load():
    room = (
        Room(feeds=2).hosts().bank("pdu-r1a/1", **tripping()).bank("pdu-r1b/1", during(300, 10_000, 28, 14))
    )
    outcome = room.part("n01", "power_supply", failed=during(310, 10_000, True, False)).play()
    assert outcome.causes() == TRIP
    assert ("redundancy lost" in outcome.incidents[0].summary, outcome.incidents[-1].priority) == (True, 2)


def test_a_dual_fed_host_that_dies_long_after_a_trip_is_another_cause():
    outcome = Room(feeds=2).hosts(["n01"], start=800).bank("pdu-r1a/1", **tripping()).play()
    assert outcome.causes() == [*TRIP, ("host_silent", "host/n01")]


def test_a_host_that_stays_dark_after_the_breaker_is_reset_gets_its_own_incident():
    outcome = Room().hosts(["n01"]).bank("pdu-r1a/1", **tripping(end=400)).play()
    assert [step[1:] for step in outcome.story()] == [
        ("open", *TRIP[0]),
        ("resolve", *TRIP[0]),
        ("open", "host_silent", "host/n01"),
    ]


def test_a_trip_that_darkens_a_whole_rack_is_p1():
    room = Room()
    room.plan = generate(1, 8, rails=0, spines=0, feeds=1, gpus_per_host=4, hosts_per_bank=4)
    outcome = (
        room.inventory(0, room.plan)
        .hosts(["n01", "n02", "n03", "n04"])
        .bank("pdu-r1a/1", **tripping())
        .play()
    )
    assert (outcome.causes(), outcome.incidents[0].priority) == (TRIP, 1)


@pytest.mark.parametrize("seed", range(4))
def test_without_breaker_state_a_fall_to_zero_takes_a_second_sign(seed):
    def room(feeds, dark=()):
        return Room(feeds, seed=seed).hosts(dark).bank("pdu-r1a/1", during(300, 10_000, 0, 10), None)

    assert room(1).play().causes() == []
    assert room(2).bank("pdu-r1b/1", 10, None).play().causes() == []
    for suspect in (room(1, ["n01", "n02"]), room(2).bank("pdu-r1b/1", during(300, 10_000, 20, 10), None)):
        outcome = suspect.play()
        assert outcome.causes() == TRIP
        assert "suspected trip" in outcome.incidents[0].evidence[0].text


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("standby_amps", [0, 0.4])
def test_hosts_that_are_switched_off_and_on_are_no_trip_whichever_feed_is_read_first(seed, standby_amps):
    room = Room(2, seed=seed).hosts(["n01", "n02"], start=280, end=700)
    room.bank("pdu-r1a/1", during(300, 680, 0, 10), None)
    room.bank("pdu-r1b/1", during(300, 660, standby_amps, 10), None)
    assert [cause for cause, _ in room.play().causes()] == ["host_silent"]


def test_a_suspected_trip_resolves_when_the_load_is_back():
    outcome = Room().hosts(["n01", "n02"], end=600).bank("pdu-r1a/1", during(300, 500, 0, 10), None).play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve"]


def test_an_unreachable_pdu_is_lost_telemetry_and_no_trip():
    room = Room().hosts()
    room.until = 300
    assert room.bank("pdu-r1a/1").play().causes() == [("telemetry_lost", "pdu/pdu-r1a")]


@pytest.mark.parametrize(("amps", "until", "incidents"), [(27, 800, 1), (27, 550, 0), (25, 800, 0)])
def test_an_overload_is_over_80_percent_for_five_minutes(amps, until, incidents):
    causes = Room().hosts().bank("pdu-r1a/1", during(300, until, amps, 10)).play().causes()
    assert causes == [("breaker_overload", "breaker/pdu-r1a/1")] * incidents


@pytest.mark.parametrize("seed", range(3))
def test_two_feeds_that_could_not_carry_each_other_are_one_incident(seed):
    assert Room(2, seed=seed).hosts().bank("pdu-r1a/1", 15).bank("pdu-r1b/1", 15).play().causes() == []
    (incident,) = Room(2, seed=seed).hosts().bank("pdu-r1a/1", 18).bank("pdu-r1b/1", 18).play().incidents
    assert (incident.cause, incident.priority, "Redundancy is lost" in incident.advice) == (
        "breaker_overload",
        2,
        True,
    )


def test_the_power_brake_on_a_whole_host_is_one_incident_or_its_failed_supplys():
    def room():
        return Room().hosts(
            values=lambda host, _: {
                "clock_event_reasons": during(300, 10_000, 0x88, 0) if host.name == "n03" else 0
            }
        )

    assert room().play().causes() == [("power_brake", "host/n03")]
    assert room().part("n03", "power_supply", failed=during(300, 10_000, True, False)).play().causes() == [
        ("power_supply", "host/n03")
    ]


def heating(is_hot, random):
    return lambda host, index: (
        {"temperature_celsius": during(300 + random.randrange(110), 10_000, 92, 60)}
        if is_hot(host, index)
        else {}
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_rack_whose_gpus_heat_up_one_by_one_is_one_cooling_incident(seed):
    room = Room(seed=seed)
    outcome = room.hosts(
        values=heating(lambda host, index: host.rack == "r1" or (host.name, index) == ("n07", 1), room.random)
    ).play()
    assert outcome.causes() == [("cooling", "rack/r1"), ("gpu_overheat", "gpu/n07-1")]


@pytest.mark.parametrize(
    "values", [{"temperature_celsius": 38}, {"humidity_percent": 90}, {"humidity_percent": 4}]
)
def test_air_out_of_range_is_a_cooling_incident_on_the_rack_however_many_pdus_see_it(values):
    room = Room(2).hosts()
    for at in range(300, 1200, 10):
        room.reading(at, "pdu-r2a").pdu = room.reading(at, "pdu-r2b").pdu = PduSample(**values)
    assert room.play().causes() == [("cooling", "rack/r2")]


def test_a_failed_parts_signal_names_its_kind():
    outcome = Room().hosts().part("n03", "power_supply", failed=during(300, 10_000, True, False)).play()
    assert [each.text for each in outcome.incidents[0].evidence] == ["n03 power supply 1: it has failed"]


def test_a_failed_fan_explains_its_hosts_heat():
    room = Room()
    room.hosts(values=heating(lambda host, index: host.name == "n02" and index < 2, room.random))
    assert room.part("n02", "fan", failed=during(290, 10_000, True, False)).play().causes() == [
        ("fan", "host/n02")
    ]


def test_a_leak_is_p1_at_once_whatever_was_declared():
    room = Room().hosts().command(5, "lifecycle", "host/n02", "stopped")
    (incident,) = room.part("n02", "leak_detector", failed=during(300, 10_000, True, False)).play().incidents
    assert (incident.cause, incident.priority, incident.time_ms) == ("leak", 1, ms(300))


def test_a_switch_trays_fault_is_one_incident_on_its_rack_with_every_gpus_lost_links():
    def room():
        return Room(trays=1).hosts(
            values=lambda host, _: {"nvlinks_up": during(300, 10_000, 16, 18) if host.rack == "r1" else 18}
        )

    tray = room().plan.switch_trays[0].name
    for each in (room(), room().part(tray, "chassis", failed=during(300, 10_000, True, False))):
        outcome = each.play()
        assert outcome.causes() == [("nvlink_domain", "rack/r1")]
        assert (outcome.incidents[-1].affected_gpus, outcome.incidents[-1].priority) == (16, 2)


def test_silent_hosts_do_not_count_against_a_fault_that_the_rest_of_their_rack_shares():
    def values(host, _):
        return {"nvlinks_up": during(600, 10_000, 16, 18) if host.rack == "r1" else 18}

    causes = Room(trays=1, until=800).hosts(dark=("n01", "n02"), values=values).play().causes()
    assert causes == [("host_silent", "breaker/pdu-r1a/1"), ("nvlink_domain", "rack/r1")]


def test_the_guards_escalation_reaches_a_person_with_its_explanation():
    event = DeviceEvent("guard_escalation", "guard", gpu="A", text="tier 2 four times in an hour")
    (incident,) = Timeline().gpu(0, 1000).event(105, event).play().incidents
    assert (incident.cause, incident.evidence[0].text) == ("gpu_overheat", event.text)


def test_a_live_trip_does_not_wait_for_a_slow_partition():
    correlator = Correlator(CorrelatorState())
    for partition in (0, 1):
        correlator.process(Report(LIVE, partition, 2, 0, progress_ms=ms(0)))
    signal = Signal(
        ms(5), "c1", "pdu", "breaker/pdu/1", "breaker_tripped", "breaker_trip", "raised", "critical", ms(5)
    )
    assert [each.cause for each in correlator.process(Report(LIVE, 0, 2, 1, [signal]))] == ["breaker_trip"]
