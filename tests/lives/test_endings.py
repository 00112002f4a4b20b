"""A recovery opens nothing, and only evidence ends an incident."""

import pytest

from racksense.config.rules import Rules
from racksense.schemas.fabric import NicInfo, NicSample
from racksense.schemas.telemetry import GpuInfo
from tests.lives.fleets import HOUR, Hosts, address, boot, openings, still_open, tickets, within, xid
from tests.timeline import during, ms

BUSY_HOST = {"name": "busy", "metric": "utilization_percent", "above": 90, "for_seconds": 60}


def test_gpus_that_are_reset_one_by_one_open_nothing():
    def energy(index):
        return {"energy_millijoules": lambda at: 10**6 * (1 + (at - 600 - 120 * index) % 9000)}

    timeline = Hosts().run("n01", [(0, 2400)], 8, each=energy)
    for index in range(8):
        timeline.event(100, xid(119, index))
    assert timeline.play().actions() == [(115, "open"), (1440, "resolve")]


@pytest.mark.parametrize(
    "fault",
    [
        {"ecc_dbe_volatile": during(120, 600, 1, 0)},
        {"ecc_sbe_volatile": lambda at: at * 10 if at < 600 else 0},
        {"unreadable": during(120, 600, "lost", None)},
        {"temperature_celsius": during(60, 420, 87, 50), "utilization_percent": during(420, 600, 0, 95)},
    ],
)
def test_the_silence_of_a_repair_belongs_to_the_incident(fault):
    outcome = Hosts().run("n01", [(0, 600), (3 * HOUR, 4 * HOUR)], **fault).clock(4 * HOUR).play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve"]
    assert any(each.rule == "host_silent" for each in outcome.incidents[-1].evidence)


def test_a_host_that_never_returns_from_its_repair_keeps_the_incident_open():
    timeline = Hosts().run("n01", [(0, 600)]).clock(HOUR).event(100, xid(119)).event(1500, boot())
    outcome = timeline.play()
    assert (tickets(outcome), still_open(outcome)) == (1, [("host_silent", "host/n01")])


def test_hosts_that_are_rebooted_together_for_one_incident_are_no_outage():
    timeline = Hosts().fleet(20, HOUR, dark=lambda number: [(900, 1500)] * (number <= 12), gpus=2)
    for number in range(1, 13):
        timeline.event(100, xid(119), f"n{number:02}").event(1440, boot(), f"n{number:02}")
    assert [step[1:3] for step in timeline.play().story()] == [
        ("open", "gpu_fault"),
        ("resolve", "gpu_fault"),
    ]


def test_a_driver_that_loads_late_after_a_boot_opens_nothing():
    timeline = Hosts().run("n01", [(0, 600), (1320, HOUR)], 4, every=10).host(0, 600).host(1200, HOUR)
    assert [step[1:3] for step in timeline.play().story()] == [
        ("open", "host_silent"),
        ("resolve", "host_silent"),
    ]


@pytest.mark.parametrize(("gap", "incidents"), [(70, 0), (110, 0), (120, 1)])
def test_a_restart_of_one_agent_opens_nothing(gap, incidents):
    outcome = Hosts().run("n01", [(0, 110), (100 + gap, 900)], every=10).clock(900).play()
    assert tickets(outcome) == incidents
    assert outcome.usable("n01-0")[-1] == (100 + gap + 300 * incidents, True)


def test_a_fault_that_is_mended_before_it_has_an_incident_opens_none():
    assert Hosts().run("n01", [(0, 600)]).event(100, xid(119)).event(105, boot()).play().incidents == []


@pytest.mark.parametrize("ceiling", [2**16 - 1, 2**31 - 1, 2**32 - 1])
def test_a_counter_of_memory_errors_at_its_maximum_is_no_recovery(ceiling):
    def errors(at):
        return at * 50 if at < 600 else ceiling if at < 3 * HOUR else 0

    outcome = Hosts().run("n01", [(0, 4 * HOUR)], ecc_sbe_volatile=errors, ecc_sbe_aggregate=7).play()
    assert outcome.actions() == [(60, "open"), (3 * HOUR + 300, "resolve")]
    assert "stuck at its maximum" in outcome.incidents[-2].change


def nic(timeline, start, end, name="mlx5_0", **values):
    for at in range(start, end, 10):
        now = {key: value(at) if callable(value) else value for key, value in values.items()}
        sample = NicSample(name, **{"link_up": True, "sent_packets": at * 10**6} | now)
        timeline.reading(at).nics.append(sample)
    return timeline


def test_a_link_whose_error_counter_is_stuck_stays_open_until_that_is_cleared():
    counters = {
        "link_errors": lambda at: min(at * 100, 65_535) if at < HOUR else 0,
        "stuck_counters": during(660, HOUR, ["link_errors"], []),
    }
    outcome = nic(Hosts(), 0, 2 * HOUR, **counters).play()
    assert [action for _, action in outcome.actions()] == ["open", "resolve"]
    assert outcome.actions()[-1][0] == HOUR + 300
    assert "perfquery -R" in outcome.incidents[-2].change


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (NicInfo(pci_address="0000:9a:00.0"), NicInfo(pci_address="0000:9a:00.0")),
        (NicInfo(pci_address="0000:9a:00.0", guid="aa"), NicInfo(pci_address="0000:9b:00.0", guid="aa")),
    ],
)
@pytest.mark.parametrize("is_up", [True, False])
def test_a_renamed_nic_keeps_its_incident(before, after, is_up):
    timeline = nic(Hosts(), 0, 600, link_up=during(0, 100, True, False), info=before)
    outcome = nic(timeline, 640, HOUR, "ibp154s0", link_up=is_up, info=after).play()
    assert outcome.causes() == [("link", "nic/n01/ibp154s0")]
    assert bool(still_open(outcome)) != is_up


def test_another_card_under_the_same_name_ends_the_incident_as_replaced():
    timeline = nic(Hosts(), 0, 600, link_up=during(0, 100, True, False), info=NicInfo(guid="aa"))
    assert nic(timeline, 640, 900, info=NicInfo(guid="bb")).play().incidents[-1].resolution == "replaced"


@pytest.mark.parametrize("reports_until", [900, 3000], ids=["silent", "reporting"])
@pytest.mark.parametrize(
    "later",
    [[], [BUSY_HOST | {"host": "n02"}], [BUSY_HOST | {"metric": "power_watts"}]],
    ids=["removed", "out of scope", "another metric"],
)
def test_a_removed_rule_ends_its_incident_as_that(later, reports_until):
    timeline = Hosts(custom=[BUSY_HOST]).run("n01", [(0, reports_until)]).clock(3000)
    outcome = played_with_new_rules(timeline, 1500, custom=later)
    last = [each for each in outcome.incidents if each.cause == "custom:busy"][-1]
    assert (last.time_ms, last.resolution) == (ms(1500), "rule_removed")
    assert "rule removed" in last.change and "Healthy" not in last.change


def test_an_xid_that_is_declared_harmless_ends_as_rule_removed():
    timeline = Hosts().run("n01", [(0, 900)]).event(100, xid(119))
    outcome = played_with_new_rules(timeline, 500, xid={119: {"kind": "informational"}})
    assert (outcome.actions(), outcome.incidents[-1].resolution) == (
        [(115, "open"), (500, "resolve")],
        "rule_removed",
    )
    assert outcome.usable("n01-0") == [(0, True), (100, False), (500, True)]


def played_with_new_rules(timeline, at, **rules):
    """A replay with rules in its config would pass over those that were recorded."""
    first, timeline.config = timeline.config.rules.to_json(), type(timeline.config)()
    return (
        timeline.command(0, "rules", value=first).command(at, "rules", value=Rules(**rules).to_json()).play()
    )


HOT = {"temperature_celsius": 92}


@pytest.mark.parametrize("old_hosts_end", ["retired", "replaced", "silent"])
@pytest.mark.parametrize("fault", [HOT, {"row_remap_failed": True}])
def test_a_gpu_that_is_still_faulty_in_another_host_keeps_its_incident(fault, old_hosts_end):
    timeline = (
        Hosts().run("n01", [(0, 600)], prefix="x", **fault).run("n02", [(660, HOUR)], prefix="x", **fault)
    )
    if old_hosts_end == "retired":
        timeline.command(1500, "retire", "host/n01")
    elif old_hosts_end == "replaced":
        timeline.run("n01", [(1500, HOUR)], prefix="new")
    outcome = timeline.play()
    assert ([action for _, action in outcome.actions()], outcome.incidents[-1].host) == (["open"], "n02")


def test_a_moved_gpu_must_prove_itself_under_load_in_its_new_host():
    timeline = Hosts().run("n01", [(0, 600)], prefix="x", **HOT)
    outcome = timeline.run(
        "n02", [(660, HOUR)], prefix="x", utilization_percent=during(0, 1800, 0, 95)
    ).play()
    assert outcome.actions() == [(120, "open"), (2040, "resolve")]


@pytest.mark.parametrize("retired_at", [620, 1500], ids=["before", "after"])
def test_a_renamed_host_keeps_its_xid_until_it_is_rebooted(retired_at):
    timeline = Hosts().run("n01", [(0, 600)], 2, prefix="x").run("new", [(660, HOUR)], 2, prefix="x")
    timeline.event(100, xid(119)).command(retired_at, "retire", "host/n01").event(3000, boot(), "new")
    outcome = timeline.play()
    assert (tickets(outcome), outcome.story()[-1][:2], outcome.incidents[-1].host) == (
        1,
        (3000, "resolve"),
        "new",
    )
    assert [each.action for each in outcome.incidents if each.time_ms < ms(3000)][-1] != "resolve"


@pytest.mark.parametrize("end", ["clear", "replace"])
def test_a_carried_fault_ends_like_any_other(end):
    timeline = Hosts().run("n01", [(0, 600)], prefix="x").run("new", [(660, 1800)], prefix="x")
    timeline.event(100, xid(119)).command(900, "retire", "host/n01")
    if end == "clear":
        timeline.command(1500, "clear", "gpu/x-0")
    else:
        timeline.run("new", [(1800, 1900)], prefix="y")
    assert timeline.play().incidents[-1].resolution == {"clear": "dismissed", "replace": "replaced"}[end]


def test_a_gpu_that_is_put_back_after_a_swap_loses_no_gpu():
    timeline = Hosts().run("n01", [(0, 300), (600, 1800)], prefix="x").run("n01", [(300, 600)], prefix="y")
    timeline.gpu(0, 1800, "z", every=60, index=1, info=GpuInfo(pci_address=address(1)))
    assert openings(timeline.play()) == []


def test_heat_in_phases_is_no_new_incident_after_its_fan_is_replaced():
    heat = {"temperature_celsius": within([(0, HOUR)], 87, 60)}
    outcome = Hosts().run("n01", [(0, 2 * HOUR)], 4, **heat).play()
    assert [step[1:3] for step in outcome.story()] == [("open", "cooling"), ("resolve", "cooling")]


@pytest.mark.parametrize(("back_at", "rises"), [(2100, 0), (2 * HOUR, 1)])
def test_a_reboot_is_no_news_to_whoever_ended_the_ticket_unless_the_host_stays_down(back_at, rises):
    timeline = Hosts().run("n01", [(0, 1500), (back_at, 3 * HOUR)]).clock(3 * HOUR)
    first, *_, last = timeline.event(600, xid(119)).event(back_at - 1, boot()).play().incidents
    assert (last.action, last.faults - first.faults) == ("resolve", rises)


def test_healthy_nics_that_are_renamed_with_a_faulty_one_open_nothing():
    timeline = Hosts().run("n01", [(0, 600), (900, HOUR)], every=10).clock(HOUR).event(890, boot())
    for number in range(4):
        nic(timeline, 0, 600, f"mlx5_{number}", link_up=during(0, 100 if number == 3 else 600, True, False))
        nic(timeline, 900, HOUR, f"ibp{number}s0")
    assert timeline.play().causes() == [("link", "nic/n01/mlx5_3")]


def test_a_host_that_outlives_a_long_outage_is_news_at_once_in_its_older_incident():
    timeline = Hosts().fleet(12, 2 * HOUR, lambda n: [(1200, 2 * HOUR if n == 1 else 3000)])
    revisions = timeline.event(600, xid(119)).play().incidents
    outage_end = next(each for each in revisions if each.action == "resolve")
    news = next(each for each in revisions if each.cause == "gpu_fault" and each.faults > 1)
    assert news.time_ms <= outage_end.time_ms + 60_000
