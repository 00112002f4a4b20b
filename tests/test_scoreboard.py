"""The scoreboard's marking, and a few of its scenarios. `make score` runs them all."""

import shutil
from dataclasses import replace
from random import Random

import pytest

from benchmarks.score import baseline
from benchmarks.score.marking import Marks, Ticket
from benchmarks.score.playing import play
from benchmarks.score.scenarios import KINDS, Scenario, label, seeded
from racksense.inventory.packing import pack
from racksense.inventory.patterns import generate

PLAN = generate(stripes=1, hosts_per_stripe=4, rails=2, spines=2, feeds=1, gpus_per_host=4)
BREAKER = "breaker/pdu-r1a/1"
RIGHT = Ticket(130, "breaker_trip", BREAKER)


def trip():
    fault = label("breaker_trip", PLAN, PLAN.hosts[0], 100, 400, Random(0))
    return Scenario("trip", 0, PLAN, 400, [fault], switch_data=True)


def marked(scenario, tickets):
    marks = Marks()
    marks.add(scenario, tickets)
    return marks


@pytest.mark.parametrize(
    ("tickets", "missed"),
    [
        ([RIGHT], []),
        ([], ["recall"]),
        ([RIGHT, RIGHT], ["tickets per cause"]),
        ([RIGHT, RIGHT._replace(merged=True)], ["tickets per cause"]),
        ([RIGHT._replace(merged=True)], ["recall"]),
        ([RIGHT._replace(culprit="rack/r1")], ["right culprit"]),
        ([RIGHT._replace(seconds=90)], ["precision", "recall"]),
        ([RIGHT._replace(culprit="breaker/pdu-r1a/2")], ["precision", "recall"]),
        ([Ticket(130, "host_silent", "host/n01")], ["precision", "recall"]),
        ([RIGHT, Ticket(130, "host_silent", "host/n01")], ["precision", "tickets per cause"]),
        ([RIGHT, Ticket(130, "fan", "host/n01")], ["precision"]),
    ],
)
def test_each_kind_of_mistake_costs_its_target(tickets, missed):
    marks = marked(trip(), tickets)
    assert marks.total.missed_targets() == missed
    assert bool(marks.mistakes) == bool(missed)


def test_one_ticket_cannot_answer_for_two_faults():
    faults = [label("host_down", PLAN, host, 100, 400, Random(0)) for host in PLAN.hosts[:2]]
    total = marked(replace(trip(), labels=faults), [Ticket(200, "host_silent", BREAKER)]).total
    assert (total.faults, total.found, total.right_culprit) == (2, 1, 0)


def test_the_scenarios_repeat_and_hold_every_kind_of_fault_overlaps_and_healthy_spells():
    scenarios = [seeded(seed) for seed in range(100)]
    assert seeded(7) == scenarios[7] != scenarios[8]
    assert {fault.kind for each in scenarios for fault in each.labels} == set(KINDS)
    assert sum(not each.labels for each in scenarios) == 10
    assert sum(len(each.labels) == 2 for each in scenarios) >= 27


@pytest.mark.parametrize("seed", [0, 10, 11, 13, 22, 113, 222, 50_091])
def test_racksense_makes_no_mistake_on_some_of_the_seeds_for_tuning(seed):
    scenario = seeded(seed)
    assert marked(scenario, play(scenario).tickets).mistakes == []


def test_racksense_fails_when_it_is_not_told_what_feeds_what(monkeypatch):
    unfed = generate(stripes=1, hosts_per_stripe=4, rails=2, spines=2, feeds=0, gpus_per_host=4)
    assert marked(trip(), play(trip()).tickets).mistakes == []
    monkeypatch.setattr("benchmarks.score.playing.pack", lambda _: pack(unfed))
    assert "tickets per cause" in marked(trip(), play(trip()).tickets).total.missed_targets()


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Debian's prometheus package")
def test_the_baseline_makes_one_ticket_of_a_trip_and_needs_its_inhibitions_for_that(monkeypatch):
    firing = baseline.evaluate(trip(), play(trip()).series, 30)
    assert marked(trip(), baseline.notify(firing)).mistakes == []
    monkeypatch.setattr(baseline, "INHIBITIONS", ())
    assert marked(trip(), baseline.notify(firing)).total.missed_targets() == [
        "precision",
        "tickets per cause",
    ]
