"""A fault that keeps returning is one incident."""

import re

import pytest

from racksense.inventory.patterns import generate
from racksense.schemas.telemetry import DeviceEvent
from tests.lives.fleets import DAY, HOUR, MINUTE, Hosts, boot, openings, still_open, tickets, within, xid


def hot(spans):
    return {"temperature_celsius": within(spans, 87, 60)}


@pytest.mark.parametrize("hours", [1, 2, 4, 8, 16])
def test_a_fault_that_is_back_every_few_hours_opens_four_times_at_most_and_stays_open(hours):
    until = 6 * hours * HOUR + 600
    spans = [(start, start + 900) for start in range(0, until, hours * HOUR)]
    outcome = Hosts().run("n01", [(0, until)], every=300, **hot(spans)).play()
    assert tickets(outcome) == 1
    assert len(openings(outcome)) <= 4
    assert still_open(outcome) == [("gpu_overheat", "gpu/n01-0")]


@pytest.mark.parametrize(("days", "action"), [(6, "reopen"), (8, "open")])
def test_the_same_cause_and_culprit_reopen_for_seven_days(days, action):
    spans = [(0, 1200), (days * DAY, days * DAY + 1200)]
    outcome = Hosts().run("n01", [(0, days * DAY + 3 * HOUR)], every=600, **hot(spans)).play()
    (_, (at, told), (resolved_at, _)) = outcome.actions()[1:]
    assert told == action
    assert (resolved_at - at > HOUR) == (action == "reopen")


def test_a_gap_or_a_brief_spike_does_not_start_a_long_wait_again():
    spans = [(0, 240), (1200, 1440), (2400, 2460)]
    outcome = Hosts().run("n01", [(0, 2 * HOUR)], **hot(spans)).play()
    assert outcome.actions()[-2:] == [(1380, "reopen"), (3360, "resolve")]


def test_a_groups_fault_that_returns_on_other_hosts_each_time_stays_open_too():
    def dark(number):
        start = 600 + (number - 1) // 8 * 2 * HOUR
        return [(start, start + 600)]

    outcome = Hosts().fleet(48, 11 * HOUR, dark, every=120).play()
    assert (tickets(outcome), len(openings(outcome))) == (1, 3)


def test_a_flapping_day_writes_a_few_notes_that_count_every_return():
    spans = [(start, start + 240) for start in range(0, DAY, 480)]
    outcome = Hosts().run("n01", [(0, DAY)], clock_event_reasons=within(spans, 0x80, 0)).play()
    notes = [each.change for each in outcome.incidents if each.action == "update"]
    assert (tickets(outcome), len(openings(outcome))) == (1, 1)
    assert len(notes) <= 20
    told = sum(
        int(times or 1) for note in notes for times in re.findall(r"It is back|come back (\d+) times", note)
    )
    assert told == len(spans) - 1


FAULTS = {
    "xid": lambda timeline, starts: [timeline.event(start, xid(119)) for start in starts],
    "xid 79": lambda timeline, starts: [timeline.event(start, xid(79)) for start in starts],
    "uncorrectable error": {"ecc_dbe_volatile": (1, 0)},
    "lost": {"unreadable": ("lost", None)},
    "nvlinks": {"nvlinks_up": (12, 18)},
}


def thrice(fault, days_apart, until, **rules):
    starts = [HOUR + number * days_apart * DAY for number in range(3)]
    spans, how = [(start, start + HOUR) for start in starts], FAULTS[fault]
    values = {name: within(spans, *pair) for name, pair in how.items()} if isinstance(how, dict) else {}
    timeline = Hosts(**rules).run("n01", [(0, until)], every=1200, **values)
    if callable(how):
        how(timeline, starts)
    for _, end in spans:
        timeline.event(end - 1, boot())
    return timeline


@pytest.mark.parametrize("days_apart", [1, 10])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_is_back_after_two_reboots_stays_open(fault, days_apart):
    outcome = thrice(fault, days_apart, 2 * days_apart * DAY + 3 * DAY).play()
    last = outcome.incidents[-1]
    assert len(openings(outcome)) == 3
    assert (len(still_open(outcome)), last.culprit) == (1, "gpu/n01-0")
    assert "have the GPU replaced" in last.advice and "reset it" not in last.advice
    assert "stays open until the part is replaced" in last.change
    assert outcome.usable("n01-0")[-1][1] is False


def test_resets_more_than_thirty_days_ago_are_forgotten():
    assert still_open(thrice("xid", 16, 33 * DAY).play()) == []


def test_a_worn_out_gpu_keeps_its_host_drained():
    rules = {"drains": {"causes": ["gpu_*"]}}
    outcome = thrice("xid", 1, 5 * DAY, **rules).play()
    last_drain = [each for each in outcome.records if getattr(each, "kind", "") == "drain"][-1]
    assert last_drain.state != "withdrawn"


@pytest.mark.parametrize("end", ["dismissed", "replaced"])
def test_a_person_or_a_new_part_ends_it(end):
    timeline = thrice("xid 79", 1, 3 * DAY)
    if end == "dismissed":
        timeline.command(3 * DAY - 2 * HOUR, "clear", "gpu/n01-0")
    else:
        timeline.run("n01", [(3 * DAY + 3 * HOUR, 3 * DAY + 4 * HOUR)], every=1200, prefix="new")
    outcome = timeline.clock(3 * DAY + 4 * HOUR).play() if end == "replaced" else timeline.play()
    assert (still_open(outcome), outcome.incidents[-1].resolution) == ([], end)


def test_a_worn_out_gpu_that_turns_up_in_another_host_brings_its_incident_back():
    timeline = thrice("xid", 1, 3 * DAY).run("n01", [(3 * DAY, 4 * DAY)], every=1200, prefix="new")
    outcome = timeline.run("n02", [(3 * DAY + 6 * HOUR, 4 * DAY)], every=1200, prefix="n01").play()
    assert (tickets(outcome), still_open(outcome)) == (1, [("gpu_fault", "gpu/n01-0")])
    assert outcome.incidents[-1].host == "n02"


def test_the_gpus_beside_one_that_keeps_falling_are_not_blamed():
    timeline = Hosts().run("n01", [(0, DAY)], 4, every=300)
    for start in (HOUR, 6 * HOUR, 12 * HOUR):
        timeline.event(start, xid(79)).event(start + HOUR - MINUTE, boot())
        for index in range(4):
            timeline.event(start + 1, xid(154, index, recovery_action=2))
        timeline.event(start + 1, DeviceEvent("sxid", "kernel", 20034, fatal=True))
    outcome = timeline.command(20 * HOUR, "clear", "gpu/n01-0").play()
    assert (tickets(outcome), outcome.story()[-1][:2]) == (1, (20 * HOUR, "resolve"))
    assert outcome.usable("n01-1")[-1] == (13 * HOUR - MINUTE, True)


def test_a_host_whose_cooling_keeps_failing_stays_to_blame_whichever_gpu_is_first():
    def heat(index):
        starts = (4 * HOUR * wave + 600 * (index != wave % 4) for wave in range(8))
        return hot([(start, start + 1800) for start in starts])

    plan = generate(1, 1, rails=0, spines=0, gpus_per_host=4)
    outcome = Hosts().inventory(0, plan).run("n01", [(0, 32 * HOUR)], 4, every=120, each=heat).play()
    assert openings(outcome)[1][2:] == ("cooling", "host/n01")
    assert {step[2:] for step in outcome.story() if step[0] > 4 * HOUR} == {("cooling", "host/n01")}
    assert still_open(outcome) == [("cooling", "host/n01")]


def test_resets_count_for_the_cause_though_the_xid_is_another_each_time():
    timeline = Hosts().run("n01", [(0, 6 * DAY)], every=1200)
    for day, code in enumerate([119, 120, 119]):
        timeline.event(day * DAY + HOUR, xid(code)).event(day * DAY + 2 * HOUR - 1, boot())
    assert still_open(timeline.play()) == [("gpu_fault", "gpu/n01-0")]
