import pytest

from racksense.inventory.graph import Host, Plan
from racksense.processors.correlator import Correlator, CorrelatorState
from racksense.schemas.findings import Report
from racksense.schemas.racks import Rack, RackCheck
from racksense.schemas.telemetry import LIVE, DeviceEvent, GpuInfo
from tests.racks import Live, plan, states, switch_trays, trays
from tests.timeline import Timeline, ms


def nvl72(end, quiet=None, hosts=None, timeline=None, **values):
    """`quiet` gives a tray's gap as (from, until)."""
    timeline = timeline or Timeline().inventory(0, plan("r1"))
    for host in hosts or trays():
        stop, start = (quiet or {}).get(host, (end, end))
        for index in range(4):
            for first, last in ((0, stop), (start, end)):
                timeline.gpu(first, last, f"{host}-g{index}", host, index=index, **values)
    return timeline


def test_a_tray_that_reports_a_fault_leaves_68_at_once_and_is_one_incident():
    xid = DeviceEvent("xid", "kernel", 79, "r1-t05-g2")
    outcome = nvl72(100).event(43, xid, "r1-t05").play()
    assert states(outcome.records) == [(0, "whole", 72), (43, "degraded", 68)]
    assert [culprit for _, culprit in outcome.causes()] == ["gpu/r1-t05-g2"]
    rack = [each for each in outcome.records if isinstance(each, Rack)][-1]
    assert [tray.name for tray in rack.trays if tray.state == "faulty"] == ["r1-t05"]
    assert rack.reasons[0].startswith("r1-t05: GPU 2 ")


def test_a_silent_tray_is_unknown_when_overdue_and_faulty_at_the_silence_limit():
    outcome = nvl72(200, {"r1-t18": (30, 150)}).play()
    assert states(outcome.records) == [
        (0, "whole", 72),
        (50.001, "unknown", 68),
        (80.001, "degraded", 68),
        (150, "whole", 72),
    ]
    assert outcome.causes() == [("host_silent", "host/r1-t18")]
    _, overdue, _, back = [each for each in outcome.records if isinstance(each, Rack)]
    assert overdue.heard_ms == ms(20)
    assert back.objections == ["r1-t18: recovering from host_silent"]


def test_a_silent_rack_is_down():
    timeline = nvl72(120, dict.fromkeys(trays(), (30, 120))).host(0, 120, "elsewhere")
    assert states(timeline.play().records)[1:] == [(50.001, "unknown", 0), (80.001, "down", 0)]


def test_what_was_never_seen_is_not_whole():
    timeline = nvl72(100, hosts=trays()[2:]).inventory(0, plan("r1", "r2")).gpu(0, 100, "one", "r1-t02")
    outcome = timeline.play()
    assert states(outcome.records) == [(0, "unknown", 64)]
    assert states(outcome.records, "r2") == [(0, "unknown", 0)]
    rack = next(each for each in outcome.records if isinstance(each, Rack))
    assert rack.reasons == ["r1-t01: never seen", "r1-t02: only 1 of its 4 GPUs have been seen"]


def test_a_rack_may_hold_several_domains_of_any_shape():
    hosts = [Host(f"n{n}", "c1", "r1", "left" if n < 3 else "right", (0, 1, 2, 3)) for n in range(5)]
    timeline = Timeline().inventory(0, Plan(tuple(hosts)))
    outcome = nvl72(100, {"n0": (10, 100)}, [host.name for host in hosts], timeline).play()
    assert states(outcome.records, "left")[-1][1:] == ("degraded", 8)
    assert states(outcome.records, "right") == [(0, "whole", 8)]
    assert {each.rack for each in outcome.records if isinstance(each, Rack)} == {"r1"}


@pytest.mark.parametrize(
    ("rules", "inventory", "expected"),
    [
        ({}, (), [(0, "whole", 12)]),
        ({"discovered_gpus": 72}, (), [(0, "unknown", 12)]),
        ({}, trays(size=4), [(0, "unknown", 12)]),
    ],
)
def test_a_domain_is_discovered_from_its_gpus(rules, inventory, expected):
    timeline = Timeline(racks=rules)
    timeline.inventory(0, Plan(tuple(Host(name, "c1", "r1", None, (0, 1, 2, 3)) for name in inventory)))
    nvl72(30, None, trays(size=3), timeline, info=GpuInfo(fabric_cluster_uuid="abc", fabric_clique_id=7))
    nvl72(30, None, ["alone"], timeline, info=GpuInfo(fabric_cluster_uuid="other", fabric_clique_id=1))
    records = timeline.play().records
    assert states(records, "abc:7") == expected
    assert states(records, "other:1") == []


def test_a_domain_that_leaves_the_inventory_is_removed():
    records = nvl72(60).inventory(30, plan("r2")).play().records
    assert [each.removed for each in records if isinstance(each, Rack) and each.domain == "r1"] == [
        False,
        True,
    ]


def test_a_switch_trays_fault_touches_all_72():
    live = Live(plan("r1", switches=True))
    live.odd["r1-s4"] = {"failed": True}
    live.until(40)
    assert states(live.records)[-2:] == [(0, "whole", 72), (10, "down", 0)]
    assert [tray.name for tray in live.rack().trays if tray.state == "faulty"] == ["r1-s4"]
    (incident,) = live.incidents()
    assert (incident.cause, incident.culprit, incident.affected_gpus) == ("nvlink_domain", "rack/r1", 72)


@pytest.mark.parametrize("declared", [trays(), trays() + switch_trays()], ids=["hosts", "all trays"])
def test_a_planned_reboot_of_a_whole_rack_is_no_incident(declared):
    live = Live(plan("r1", switches=True), racks={"outside": [{"policy": "drain"}]}).until(15)
    for name in declared:
        live.ask("lifecycle", f"host/{name}", "rebooting")
    live.odd = dict.fromkeys(trays() + switch_trays())
    live.until(400)
    live.odd = {name: {"nvlinks": 18, "nvlinks_up": 0} for name in trays()} | {"r1-s1": {"failed": True}}
    live.until(450).odd = {}
    live.until(465)
    for name in declared:
        live.ask("lifecycle", f"host/{name}", "running")
    live.until(530)
    assert states(live.records)[-4:] == [
        (0, "whole", 72),
        (15, "down", 0),
        (465, "unknown", 0),
        (497, "whole", 72),
    ]
    assert live.incidents() == live.actions("drain") == live.actions("notify_customer") == []


def test_a_tray_that_is_declared_running_but_says_nothing_is_never_whole():
    live = Live(plan("r1", size=2))
    live.ask("lifecycle", "host/r1-t01", "rebooting")
    live.odd["r1-t01"] = None
    live.until(100).ask("lifecycle", "host/r1-t01", "running")
    live.until(170)
    assert [state for _, state, _ in states(live.records)[-3:]] == ["degraded", "unknown", "degraded"]


def test_a_tray_with_odd_firmware_is_named_in_a_warning_and_in_the_refusal():
    live = Live(plan("r1"))
    live.odd["r1-t07"] = {"vbios": "96.10"}
    live.until(70)
    odd = "r1-t07 has GPU VBIOS 96.10, where 17 trays have 97.00"
    (incident,) = live.incidents()
    assert (incident.cause, incident.culprit, incident.severity) == (
        "firmware_mismatch",
        "rack/r1",
        "warning",
    )
    assert incident.evidence[0].text == odd
    assert (live.rack().state, live.rack().usable_gpus) == ("whole", 72)
    assert odd in live.launch().refusal
    live.odd = {}
    assert live.until(90).launch().refusal is None
    assert live.incidents()[0].action == "resolve"


def test_switch_trays_are_compared_with_each_other():
    live = Live(plan("r1", size=2, switches=True))
    live.odd["r1-s9"] = {"version": "1.3"}
    assert live.until(15).rack().objections == ["r1-s9 has NVSwitch 1.3, where 8 trays have 1.4"]


@pytest.mark.parametrize(("upgraded", "causes"), [(4, []), (3, ["firmware_mismatch"])])
def test_a_rolling_upgrade_is_no_incident_unless_it_is_left_unfinished(upgraded, causes):
    live = Live(plan("r1", size=4))
    for name in trays(size=upgraded):
        live.ask("lifecycle", f"host/{name}", "rebooting")
        live.odd[name] = None
        live.wait(100).odd[name] = {"vbios": "98.00"}
        live.wait(20).ask("lifecycle", f"host/{name}", "running")
        live.wait(120)
    assert live.incidents() == []
    assert [incident.cause for incident in live.wait(600).incidents()] == causes


def test_after_an_outage_of_the_pipeline_racks_are_unknown_until_silence_would_have_shown():
    live = Live(plan("r1", size=2), grace=120).until(200)
    live.at = 500
    assert live.until(510).rack().heard_ms == ms(199)
    assert "the pipeline was down" in live.launch().refusal
    assert states(live.until(660).records)[-2:] == [(199, "unknown", 0), (652, "whole", 8)]


def test_a_stalled_partition_makes_racks_unknown_and_stops_the_checks():
    reports = [each for each in Live(plan("r1", size=2)).until(80).records if isinstance(each, Report)]
    correlator, records = Correlator(CorrelatorState()), []
    for report in reports:
        report.partitions = 2
        records += correlator.process(report)
        if report.progress_ms and report.progress_ms <= ms(20):
            records += correlator.process(Report(LIVE, 1, 2, report.sequence, progress_ms=report.progress_ms))
    assert [state for _, state, _ in states(records)] == ["whole", "unknown"]
    assert max(each.time_ms for each in records if isinstance(each, RackCheck)) == ms(20)


def test_trays_that_report_one_after_another_make_few_revisions():
    timeline = Timeline().inventory(0, plan("r1"))
    for start, host in enumerate(trays()):
        for index in range(4):
            timeline.gpu(start, 40, f"{host}-g{index}", host, index=index)
    assert states(timeline.play().records) == [(0, "unknown", 4), (15, "unknown", 64), (17, "whole", 72)]
