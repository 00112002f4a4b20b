"""Many at once are one, and nothing hides behind an old incident."""

from random import Random

import pytest

from racksense.inventory.patterns import generate
from tests.lives.fleets import DAY, HOUR, Hosts, boot, openings, still_open, tickets, within, xid
from tests.timeline import during, ms

NEVER = DAY


def planned(timeline, hosts, gpus=1):
    return timeline.inventory(0, generate(1, hosts, rails=0, spines=0, gpus_per_host=gpus))


@pytest.mark.parametrize("with_inventory", [False, True])
@pytest.mark.parametrize(("dark_hosts", "spread"), [(30, 0), (30, 110), (8, 0), (8, 110)])
@pytest.mark.parametrize("are_neighbours", [False, True])
def test_eight_hosts_within_two_minutes_are_one_incident(dark_hosts, spread, are_neighbours, with_inventory):
    numbers = range(1, dark_hosts + 1) if are_neighbours else Random(1).sample(range(1, 91), dark_hosts)
    starts = {number: 100 + spread * place // dark_hosts for place, number in enumerate(numbers)}
    timeline = Hosts().fleet(90, 480, lambda n: [(starts[n], NEVER)] if n in starts else [], every=10)
    outcome = (planned(timeline, 90) if with_inventory else timeline).play()
    assert (outcome.causes(), outcome.incidents[-1].affected_gpus) == (
        [("host_silent", "cluster/c1")],
        dark_hosts,
    )


@pytest.mark.parametrize(("hosts", "apart"), [(7, 0), (8, 60)])
def test_fewer_or_slower_ones_stay_apart(hosts, apart):
    timeline = Hosts().fleet(40, 1200, lambda n: [(100 + n * apart, NEVER)] * (n <= hosts), every=20)
    assert [cause for cause, _ in still_open(timeline.play())] == ["host_silent"] * hosts


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"clock_event_reasons": during(120, NEVER, 0x80, 0)}, "power_brake"),
        ({"unreadable": during(120, NEVER, "lost", None)}, "gpu_lost"),
        ({"temperature_celsius": during(120, NEVER, 92, 60)}, "cooling"),
    ],
)
def test_half_of_each_trays_gpus_are_one_incident(values, cause):
    timeline = Hosts().fleet(18, 900, gpus=4, each=lambda index: values if index < 2 else {})
    assert timeline.play().causes() == [(cause, "cluster/c1")]


def test_a_crowd_explains_nothing_on_the_hosts_outside_it():
    timeline = Hosts().fleet(30, 1800)
    for number in range(1, 9):
        timeline.event(100, xid(79), f"n{number:02}")
    outcome = timeline.event(900, xid(119), "n20").event(1200, xid(79), "n21").play()
    assert outcome.causes() == [
        ("gpu_fault", "gpu/n20-0"),
        ("gpu_lost", "cluster/c1"),
        ("gpu_lost", "gpu/n21-0"),
    ]


def test_a_crowd_that_is_mended_host_by_host_opens_nothing():
    outcome = Hosts().fleet(30, 2 * HOUR, lambda n: [(120, 600 + 240 * n)] * (n <= 10)).play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve"]


def test_agents_that_restart_together_make_no_crowd_of_a_dead_host():
    def dark(number):
        return [(100, NEVER)] if number == 1 else [(150, 195)] * (number <= 12)

    assert Hosts().fleet(40, 600, dark, every=10).play().causes() == [("host_silent", "host/n01")]


@pytest.mark.parametrize("how", ["stopped", "dead", "silenced"])
def test_stopped_and_long_dead_hosts_do_not_count_towards_a_groups_size(how):
    def dark(number):
        return [(600 * number, NEVER)] if number <= 4 else [(3 * HOUR, NEVER)] * (number <= 7)

    timeline = Hosts().fleet(7, 4 * HOUR, dark)
    for number in range(1, 5):
        if how == "stopped":
            timeline.command(600 * number - 30, "lifecycle", f"host/n{number:02}", "stopped")
        elif how == "silenced":
            silence = f'{{"id": "s", "start_ms": {ms(0)}, "until_ms": {ms(DAY)}}}'
            timeline.command(0, "silence", f"host/n{number:02}", silence)
    late = [each for each in timeline.play().incidents if each.time_ms > ms(3 * HOUR)]
    assert [(each.culprit, each.priority, each.affected_gpus) for each in late] == [("cluster/c1", 1, 3)]


@pytest.mark.parametrize("with_inventory", [False, True])
@pytest.mark.parametrize("never_return", [1, 4, 10])
def test_a_second_outage_is_told_though_some_hosts_never_came_back(never_return, with_inventory):
    def dark(number):
        return (
            [(600, NEVER)]
            if number % 3 == 0 and number <= 3 * never_return
            else [(600, 1800), (4 * HOUR, NEVER)]
        )

    timeline = Hosts().fleet(32, 5 * HOUR, dark)
    outcome = (planned(timeline, 32) if with_inventory else timeline).play()
    outage = [
        each for each in outcome.incidents if each.id == outcome.incidents[0].id and each.action != "update"
    ]
    assert [(each.action, each.priority) for each in outage] == [("open", 1), ("resolve", 1), ("reopen", 1)]
    assert outage[1].time_ms <= ms(1800 + 900) and outage[2].affected_gpus == 32 - never_return
    leftovers = [each for each in outcome.incidents if each.id != outage[0].id]
    assert {(each.action, each.time_ms) for each in leftovers} == {("open", outage[1].time_ms)}
    assert sum(each.affected_gpus for each in leftovers) == never_return
    assert min(each.priority for each in leftovers) > 1 and len(leftovers) <= 4


def test_a_new_wave_is_told_while_most_of_the_old_one_is_still_dark():
    outcome = Hosts().fleet(20, 5 * HOUR, lambda n: [(600 if n <= 12 else 4 * HOUR, NEVER)]).play()
    first, *_, last = outcome.incidents
    assert (last.time_ms > ms(4 * HOUR), last.priority, last.faults) == (True, 1, 20)
    assert first.faults == 12


def test_a_host_that_dies_while_an_outage_waits_to_be_trusted_gets_its_own_incident():
    def dark(number):
        return [(600, 1200), (2400, 3000), (6000, 6600), *[(9000, NEVER)] * (number == 3)]

    outcome = Hosts().fleet(10, 3 * HOUR, dark).play()
    assert still_open(outcome) == [("host_silent", "cluster/c1"), ("host_silent", "host/n03")]


@pytest.mark.parametrize("hosts", [1, 4])
def test_an_idle_gpu_does_not_hold_a_cooling_incident_open_nor_hide_the_next(hosts):
    timeline = Hosts().fleet(
        hosts, 5 * HOUR, gpus=4, temperature_celsius=within([(300, 900), (4 * HOUR, NEVER)], 92, 60)
    )
    for at in range(900, 5 * HOUR, 60):
        idle = timeline.reading(at, "n01").gpus[0]
        idle.utilization_percent, idle.temperature_celsius = 0, 30
    outcome = timeline.play()
    assert [step[1:3] for step in outcome.story()] == [
        ("open", "cooling"),
        ("resolve", "cooling"),
        ("open", "gpu_overheat"),
        ("reopen", "cooling"),
    ]
    assert openings(outcome)[1][3] == "gpu/n01-0"


def test_cooling_stays_open_while_most_gpus_have_proved_nothing():
    values = {"temperature_celsius": during(300, 900, 92, 40), "utilization_percent": during(0, 900, 95, 0)}
    outcome = Hosts().fleet(4, 3 * HOUR, gpus=4, **values).play()
    assert (tickets(outcome), still_open(outcome)) == (1, [("cooling", "cluster/c1")])


def test_the_gpu_that_does_not_return_from_the_reboot_keeps_the_hosts_ticket():
    def lost(index):
        return {"unreadable": during(120, NEVER if index == 3 else 900, "lost", None)}

    outcome = Hosts().run("n01", [(0, HOUR)], 4, each=lost).play()
    assert (tickets(outcome), still_open(outcome)) == (1, [("gpu_lost", "gpu/n01-3")])


def test_an_outage_is_told_though_most_of_its_hosts_await_a_reboot():
    timeline = Hosts().fleet(13, 3 * HOUR, lambda n: [(2 * HOUR, NEVER)] * (n <= 12))
    for number in range(1, 11):
        timeline.event(600, xid(119), f"n{number:02}")
    outcome = timeline.play()
    assert still_open(outcome) == [("gpu_fault", "cluster/c1"), ("host_silent", "cluster/c1")]
    assert next(each.priority for each in outcome.incidents if each.cause == "host_silent") == 1


@pytest.mark.parametrize("has_samples", [True, False])
@pytest.mark.parametrize(("code", "cause"), [(79, "gpu_lost"), (119, "gpu_fault")])
def test_xids_that_spread_over_a_hundred_seconds_are_one_ticket(code, cause, has_samples):
    timeline = Hosts().fleet(20, 1500, gpus=2, every=30) if has_samples else Hosts().clock(1500)
    for number in range(1, 10):
        timeline.event(600 + 11 * number, xid(code), f"n{number:02}")
    assert timeline.play().causes() == [(cause, "cluster/c1")]


def test_a_rolling_reboot_for_one_incident_opens_nothing():
    def down(number):
        return [(1200 + 480 * number, 1500 + 480 * number)] * (number <= 10)

    timeline = Hosts().fleet(24, 2 * HOUR, down)
    for number in range(1, 11):
        timeline.event(600, xid(119), f"n{number:02}").event(down(number)[0][1] - 1, boot(), f"n{number:02}")
    outcome = timeline.play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve"]
    assert not any("incident of its own" in each.change for each in outcome.incidents)
