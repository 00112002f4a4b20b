import msgspec
import pytest

from racksense.processors.commands.decider import Decider, DeciderState
from racksense.schemas.control import Command, Silence
from tests.processors.test_power import Room
from tests.timeline import Timeline, during, ms

RACK = ["n01", "n02", "n03", "n04"]


def silence(start, until, *causes):
    return msgspec.json.encode(Silence("s1", ms(start), ms(until), list(causes))).decode()


@pytest.mark.parametrize("scope", ["rack/r1", "pdu/pdu-r1a", "cluster/c1"])
def test_a_fault_that_ends_within_a_window_opens_nothing(scope):
    assert Room().hosts(RACK, end=600).command(1, "silence", scope, silence(250, 700)).play().incidents == []


def test_faults_that_remain_after_a_window_open_one_grouped_incident():
    outcome = Room().hosts(RACK).command(1, "silence", "rack/r1", silence(250, 700)).play()
    assert outcome.story() == [(715, "open", "host_silent", "rack/r1")]


def test_a_window_holds_only_from_its_start_and_can_be_ended_early():
    assert len(Room().hosts(RACK).command(1, "silence", "rack/r1", silence(600, 700)).play().story()) == 1
    room = (
        Room()
        .hosts(RACK)
        .command(1, "silence", "rack/r1", silence(0, 9000))
        .command(500, "unsilence", "rack/r1")
    )
    assert room.play().actions() == [(515, "open")]


def test_hosts_under_maintenance_do_not_make_a_neighbours_fault_look_like_an_outage():
    outcome = Room().hosts([*RACK, "n05"]).command(1, "silence", "rack/r1", silence(0, 9000)).play()
    assert outcome.causes() == [("host_silent", "host/n05")]


def test_a_silence_keeps_to_its_causes_and_leaves_statuses_alone():
    timeline = Timeline().gpu(0, 400, temperature_celsius=86, ecc_dbe_volatile=during(0, 300, 0, 1))
    outcome = timeline.command(1, "silence", "gpu/A", silence(0, 9000, "gpu_overheat")).play()
    assert outcome.causes() == [("gpu_memory", "gpu/A")]
    assert (180, "warning", "temperature") in outcome.statuses()


def test_a_leak_gets_through_a_window():
    room = Room().hosts().command(1, "silence", "rack/r1", silence(0, 9000))
    assert room.part("r1", "leak_detector", failed=during(300, 9000, True, False)).play().causes() == [
        ("leak", "rack/r1")
    ]


def test_an_acknowledgement_is_noted_once_and_lasts_until_the_incident_reopens():
    def timeline():
        return Timeline().gpu(0, 1000, ecc_dbe_volatile=lambda at: int(at < 100 or at >= 900))

    target = f"incident/{timeline().play().incidents[0].id}"
    outcome = timeline().command(50, "acknowledge", target).command(60, "acknowledge", target).play()
    assert [(each.action, each.acknowledged_by) for each in outcome.incidents] == [
        ("open", None),
        ("update", "test"),
        ("resolve", "test"),
        ("reopen", None),
    ]


@pytest.mark.parametrize(
    ("value", "refusal"),
    [
        (silence(0, 100), None),
        (silence(-200, -100), "already be over"),
        (silence(0, 10**8), "90 days"),
        (silence(0, 100, "heat"), "gpu_overheat"),
        ("[", "needs an id"),
    ],
)
def test_the_decider_checks_a_silence(value, refusal):
    (decision,) = Decider(DeciderState()).process(Command("k", ms(0), "me", "silence", "rack/r1", value))
    assert decision.refusal is None if refusal is None else refusal in decision.refusal
