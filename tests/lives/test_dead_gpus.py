"""A dead GPU never looks healthy, and advice fits the evidence."""

import gzip
import re

import pytest

import racksense
from racksense.schemas.facility import PartSample
from tests.lives.fleets import HOUR, Hosts, boot, tickets, xid
from tests.scenarios import troubled_fleet
from tests.timeline import during, seconds

GAUGES = {
    "memory_temperature_celsius": 50,
    "memory_busy_percent": 40,
    "sm_clock_mhz": 1410,
    "memory_clock_mhz": 1593,
}


def exported(dead_from, dead_until=10**9, has_energy=True, **values):
    """As dcgm-exporter shows a GPU. Once dead it has its last gauges, and no counter nor memory."""

    def alive(value):
        return lambda at: None if dead_from <= at < dead_until else value(at)

    return (
        GAUGES
        | values
        | {
            "power_watts": lambda at: 300 + (dead_from if dead_from <= at < dead_until else at) % 7,
            "energy_millijoules": alive(
                lambda at: 10**6 * (1 + (at + 9000) % (dead_until + 9000)) if has_energy else None
            ),
            "memory_used_bytes": alive(lambda at: 0),
        }
    )


@pytest.mark.parametrize("told_by", ["driver", "xid"])
def test_a_fallen_gpu_is_missing_and_lost_at_once(told_by):
    values = {"unreadable": during(120, 600, "lost", None)} if told_by == "driver" else {}
    timeline = Hosts().run("n01", [(0, 1200)], **values).event(590, boot())
    outcome = (timeline.event(120, xid(79)) if told_by == "xid" else timeline).play()
    assert outcome.statuses("n01-0") == [(0, "active"), (120, "agent_missing", "lost"), (600, "active")]
    assert outcome.usable("n01-0") == [(0, True), (120, False), (600, True)]


def test_a_boot_does_not_bring_back_a_gpu_that_stays_away():
    timeline = Hosts().run("n01", [(0, 180)], 2).run("n01", [(180, HOUR)], 1)
    outcome = timeline.event(130, xid(79, 1)).event(600, boot()).play()
    assert outcome.actions() == [(145, "open")]
    assert outcome.statuses("n01-1")[-1] == (130, "agent_missing", "lost")


@pytest.mark.parametrize("utilization", [0, 100])
@pytest.mark.parametrize("dead", [[1], [0, 1]])
def test_gauges_that_repeat_without_their_energy_counter_are_a_lost_gpu(dead, utilization):
    def each(index):
        return exported(600 if index in dead else HOUR, 1800, utilization_percent=utilization)

    outcome = Hosts().run("n01", [(0, 2400)], 2, every=30, each=each).play()
    assert outcome.story() == [
        (705, "open", "gpu_lost", culprit := "host/n01" if len(dead) > 1 else "gpu/n01-1"),
        (1800, "resolve", "gpu_lost", culprit),
    ]
    assert outcome.statuses("n01-1")[1] == (690, "agent_missing", "lost")


@pytest.mark.parametrize(("dead", "found_at"), [([1], 90), ([0, 1], 600)])
def test_they_are_found_also_when_racksense_starts_after_the_fault(dead, found_at):
    outcome = (
        Hosts()
        .run("n01", [(0, 1200)], 2, every=30, each=lambda index: exported(0 if index in dead else HOUR))
        .play()
    )
    assert outcome.statuses("n01-1")[-1] == (found_at, "agent_missing", "lost")


def test_an_idle_gpu_that_repeats_itself_is_not_lost():
    steady = GAUGES | {"power_watts": 61.2, "utilization_percent": 0, "memory_used_bytes": None}
    assert Hosts().run("n01", [(0, 6 * HOUR)], 2, **steady).play().incidents == []


def test_nor_is_one_whose_exporter_stops_giving_the_counter():
    values = {
        "power_watts": lambda at: 60 + min(at, 1200) % 7,
        "energy_millijoules": lambda at: at + 1 if at < 600 else None,
    }
    assert Hosts().run("n01", [(0, HOUR)], 2, **values).play().incidents == []


def test_no_healthy_gpu_of_a_real_cluster_is_taken_for_dead_without_its_xids_and_energy(samples, tmp_path):
    """Only the four falls may show, and those only where the GPU died under load."""
    with gzip.open(samples / "gwdg/n129-2026-01-gpu.csv.gz", "rt") as rows:
        (tmp_path / "gpu.csv").write_text("".join(row for row in rows if not re.search("XID|ENERGY", row)))
    changes = [each for each in racksense.replay([tmp_path / "gpu.csv"]) if "lost" in each.get("reasons", ())]
    assert {each["index"] for each in changes} == {3}
    assert {each["time"][:10] for each in changes} >= {"2026-01-08", "2026-01-12", "2026-01-13", "2026-01-15"}


def test_usable_follows_critical_incidents_of_the_gpu_and_of_its_host():
    timeline = Hosts().run(
        "n01",
        [(0, 2 * HOUR)],
        3,
        each=lambda index: {"temperature_celsius": during(0, 600, (92, 87, 60)[index], 60)},
    )
    for at in range(0, 2 * HOUR, 60):
        timeline.reading(at).parts.append(PartSample("fan", "1", HOUR <= at < HOUR + 600))
    outcome = timeline.play()
    held_by_the_fan = [(HOUR, False), (HOUR + 900, True)]
    assert outcome.usable("n01-0") == [(0, True), (120, False), (900, True), *held_by_the_fan]
    assert outcome.usable("n01-1") == outcome.usable("n01-2") == [(0, True), *held_by_the_fan]


def test_the_other_gpus_of_a_host_that_is_the_culprit_are_not_usable():
    outcome = Hosts().run("n01", [(0, 600)], 4).event(100, xid(79, 0)).event(200, xid(79, 1)).play()
    assert (outcome.causes(), outcome.usable("n01-3")) == (
        [("gpu_lost", "host/n01")],
        [(0, True), (200, False)],
    )


@pytest.mark.parametrize("celsius", [92, 60])
def test_a_fall_while_overheating_is_said_to_be_that(celsius):
    outcome = Hosts().run("n01", [(0, 900)], temperature_celsius=celsius).event(610, xid(79)).play()
    assert (tickets(outcome), outcome.incidents[-1].cause) == (1, "gpu_lost")
    assert ("overheating when it was lost" in outcome.incidents[-1].advice) == (celsius == 92)


def test_an_uncorrectable_error_is_given_the_drivers_remedy_alone():
    timeline = Hosts().run(
        "n01", [(0, 900)], 8, each=lambda index: {"ecc_dbe_volatile": during(120, 900, int(index == 0), 0)}
    )
    for index in range(8):
        timeline.event(119, xid(154, index, recovery_action=2))
    outcome = timeline.event(118, xid(48)).play()
    assert outcome.causes() == [("gpu_memory", "gpu/n01-0")]
    assert "reboot it" in outcome.incidents[-1].advice and "reset it" not in outcome.incidents[-1].advice


@pytest.mark.parametrize("gpus", [2, 8])
def test_the_verdict_on_all_gpus_is_part_of_the_xid_of_one(gpus):
    timeline = Hosts().run("n01", [(0, 900)], gpus).event(118, xid(119, 1))
    for index in range(gpus):
        timeline.event(119, xid(154, index, recovery_action=2))
    assert timeline.play().causes() == [("gpu_fault", "gpu/n01-1")]


@pytest.mark.parametrize("seed", range(3))
def test_no_advice_says_a_sentence_twice(seed):
    timeline = troubled_fleet(seed)
    for code in (119, 120, 62):
        timeline.event(50, xid(code), "other")
    for incident in timeline.play().incidents:
        sentences = re.split(r"(?<=\.) ", incident.advice)
        assert len(set(sentences)) == len(sentences), (seconds(incident), incident.advice)


def test_an_energy_counter_that_comes_less_often_than_the_gauges_has_not_vanished():
    values = exported(2 * HOUR, utilization_percent=0) | {
        "power_watts": 55,
        "energy_millijoules": lambda at: None if at % 300 else 10**9 + at * 10**5,
    }
    assert Hosts().run("n01", [(0, 2 * HOUR)], 4, every=30, **values).play().incidents == []


def test_an_idle_host_whose_gpus_all_lose_their_energy_counters_is_found():
    values = exported(900, utilization_percent=0) | {"memory_used_bytes": 0}
    assert Hosts().run("n01", [(0, HOUR)], 4, every=30, **values).play().causes() == [
        ("gpu_lost", "host/n01")
    ]


def test_a_gpu_that_is_back_after_its_hosts_silence_has_been_rebooted_though_no_log_says_so():
    timeline = Hosts().run("n01", [(0, 600), (2100, HOUR)], 4).run("n01", [(600, 1500)], 3).clock(HOUR)
    for index in range(4):
        timeline.event(591, xid(154, index, recovery_action=2))
    outcome = timeline.event(590, xid(79, 3)).play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve"]
    assert outcome.usable("n01-3")[-1][1] is True


def test_a_gpu_that_the_table_knows_by_index_and_the_log_by_address_falls_once():
    timeline = Hosts().run("n01", [(0, 600)], 4, info=None).run("n01", [(600, 1500)], 3, info=None)
    for index in range(4):
        timeline.event(591, xid(154, index, recovery_action=2))
    outcome = timeline.event(590, xid(79, 3)).play()
    assert (tickets(outcome), outcome.incidents[-1].affected_gpus) == (1, 1)


def test_a_log_alone_does_not_say_that_all_gpus_have_fallen():
    outcome = Hosts().clock(1200).event(600, xid(79, 1)).event(600, xid(79, 2)).play()
    assert tickets(outcome) == 1
    assert not re.search(r"\ball\b", outcome.incidents[-1].advice, re.IGNORECASE)
