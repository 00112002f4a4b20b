"""The whole loop in one process: simulated fabric, detectors, correlator, actuator and back."""

from math import inf

import pytest

from benchmarks.tuners import PipelineLoop
from racksense.audit import read_entries, read_public_key
from racksense.inventory.patterns import generate
from racksense.producers.simulator import Injection
from racksense.schemas.findings import Incident

PLAN = generate(stripes=1, hosts_per_stripe=4, rails=3, spines=2)
CONGESTED, REORDERING = (
    Injection("congestion", "leaf1-1", 60, inf),
    Injection("reordering", "leaf1-1", 60, inf),
)


@pytest.fixture
def start(tmp_path):
    loops = []

    def start(mode, *injections, **options):
        loops.append(PipelineLoop(tmp_path / f"audit{len(loops)}", PLAN, injections, mode, **options))
        return loops[-1]

    yield start
    for loop in loops:
        loop.close()


def incidents(loop):
    return [record for record in loop.records if isinstance(record, Incident)]


def test_in_auto_mode_both_troubles_are_cured_noted_and_audited(start, tmp_path):
    loop = start("auto", CONGESTED, REORDERING, rules={"fabric_seconds": 20})
    loop.run(180)
    assert loop.is_clean("leaf1-1")
    loop.run(2200)  # With so short a hold, the try at a bolder interval reopens one, which must end again.
    done = loop.actions("done")
    assert {action.target for action in done} == {"leaf/leaf1-1"}
    assert {action.kind for action in done} == {"ecn_window", "flowlet_interval"}
    latest = {incident.id: incident for incident in incidents(loop)}
    assert sorted((each.cause, each.culprit, each.action) for each in latest.values()) == [
        ("congestion", "leaf/leaf1-1", "resolve"),
        ("load_balancing", "leaf/leaf1-1", "resolve"),
    ]
    notes = "\n".join(incident.change for incident in incidents(loop))
    assert "action done: ECN window of leaf1-1 from 55-90 to 30-65 %" in notes
    resolved_ms = min(each.time_ms for each in latest.values())
    assert all(notes.count(action.id) == 1 for action in done if action.time_ms < resolved_ms)
    folder = tmp_path / "audit0"
    entries = [entry for entry, _, _ in read_entries(folder, read_public_key(folder / "public-key.pem"))]
    assert [entry.action.id for entry in entries if entry.event == "attempt"] == [
        action.id for action in done
    ]


def test_in_approve_mode_nothing_moves_until_a_person_says_so_and_an_undo_sticks(start):
    loop = start("approve", CONGESTED)
    leaf = loop.fleet.fabric.leaves["leaf1-1"]
    loop.run(240)
    (proposed,) = loop.actions()
    assert leaf.ecn_window_percent == (55, 90)
    assert f"racksense actions approve {proposed.id}" in incidents(loop)[-1].change
    loop.say("approve", proposed)
    loop.run(10)
    assert leaf.ecn_window_percent == (30, 65)
    assert [(each.state, each.changed_by) for each in loop.actions()] == [
        ("proposed", ""),
        ("approved", "ada"),
        ("started", "actuator"),
        ("done", "actuator"),
    ]
    loop.say("undo", proposed)
    loop.run(600)
    assert leaf.ecn_window_percent == (55, 90)
    assert len(loop.actions("proposed")) == 1


@pytest.mark.parametrize(("mode", "run"), [("advise", "live"), ("auto", "a replay")])
def test_advice_is_given_once_and_reaches_the_ticket_that_opens_later(start, mode, run):
    loop = start(mode, CONGESTED, run=run)
    loop.run(400)
    (advice,) = loop.actions()
    opened, note = incidents(loop)[0], next(each for each in incidents(loop) if advice.id in each.change)
    assert advice.state == "advised"
    assert advice.time_ms < opened.time_ms <= note.time_ms
    assert loop.fleet.fabric.leaves["leaf1-1"].ecn_window_percent == (55, 90)


@pytest.mark.parametrize(
    ("injections", "rules"),
    [
        ([REORDERING], {"reordering_expected": True}),
        ([REORDERING, Injection("link_errors", "n01/mlx5_1", 60, inf)], {}),
        (
            [Injection("congestion", "n01/mlx5_1", 60, inf), Injection("pause_flood", "n02/mlx5_2", 60, inf)],
            {},
        ),
        (
            [
                Injection("bursts", "*", 0, inf),
                Injection("counter_reset", "*", 70, 70),
                Injection("idle", "*", 99, 150),
            ],
            {},
        ),
    ],
)
def test_what_no_setting_explains_moves_nothing(start, injections, rules):
    loop = start("auto", *injections, rules=rules)
    loop.run(300)
    assert loop.actions() == []


def test_restarts_change_nothing(start):
    steady, restarted = (start("auto", CONGESTED, REORDERING) for _ in range(2))
    steady.run(400)
    for _ in range(40):
        restarted.run(10)
        restarted.restart()
    assert restarted.actions() == steady.actions() != []
