from random import Random

import pytest

from racksense.processors.pipeline import Pipeline, PipelineState
from racksense.processors.state import dump_state, load_state
from racksense.schemas.telemetry import GpuInfo
from tests.scenarios import troubled_fleet
from tests.timeline import Timeline, during


def test_heat_opens_escalates_and_resolves_one_incident():
    heat = lambda at: 86 if at < 300 else 92 if at < 600 else 60  # noqa: E731
    outcome = Timeline().gpu(0, 1000, temperature_celsius=heat).play()
    assert [(step[0], step[1]) for step in outcome.story(updates=True)] == [
        (180, "open"),
        (420, "update"),
        (900, "resolve"),
    ]
    assert [(each.severity, each.priority, each.revision) for each in outcome.incidents] == [
        ("warning", 4, 1),
        ("critical", 3, 2),
        ("critical", 3, 3),
    ]
    assert {(each.id, each.cause, each.culprit) for each in outcome.incidents} == {
        (outcome.incidents[0].id, "gpu_overheat", "gpu/A")
    }


def test_a_gpu_that_cools_because_its_job_died_is_not_mended():
    load = during(400, 2000, 0, 95)
    outcome = (
        Timeline().gpu(0, 2500, temperature_celsius=during(0, 300, 86, 60), utilization_percent=load).play()
    )
    assert outcome.actions() == [(180, "open"), (2210, "resolve")]  # 90 s before the pause, 210 s after


def test_a_short_relapse_restarts_the_recovery():
    heat = lambda at: 86 if at < 300 or at == 500 else 60  # noqa: E731
    assert Timeline().gpu(0, 1000, temperature_celsius=heat).play().actions() == [
        (180, "open"),
        (810, "resolve"),
    ]


def test_an_incident_never_resolves_because_data_stopped():
    outcome = (
        Timeline().gpu(0, 400, temperature_celsius=during(0, 300, 86, 60)).gpu(0, 9000, "B", "n02").play()
    )
    assert [step[1:3] for step in outcome.story()] == [("open", "gpu_overheat"), ("open", "host_silent")]


@pytest.mark.parametrize(("again", "action"), [(4020, "reopen"), (4030, "open")])
def test_the_same_cause_reopens_until_its_time_is_up(again, action):
    heat = lambda at: 86 if at < 300 or at >= again else 60  # noqa: E731
    outcome = Timeline(reopen_seconds=3600).gpu(0, 4400, temperature_celsius=heat).play()
    assert outcome.actions() == [(180, "open"), (600, "resolve"), (again + 180, action)]
    first, _, last = outcome.incidents
    assert (last.id == first.id, last.earlier) == ((True, []) if action == "reopen" else (False, [first.id]))


def test_chronic_heat_is_an_incident_though_no_streak_matures():
    outcome = (
        Timeline()
        .gpu(0, 5000, temperature_celsius=lambda at: 86 if at % 200 < 150 and at < 2000 else 60)
        .play()
    )
    assert outcome.statuses() == [(0, "active")]
    # 900 s of heat by 1150 s; under 450 s in the window after 3200 s.
    assert outcome.actions() == [(1150, "open"), (3510, "resolve")]


@pytest.mark.parametrize(
    ("values", "cause", "at"),
    [
        ({"clock_event_reasons": 0x48}, "gpu_overheat", 60),
        ({"memory_temperature_celsius": 95}, "gpu_overheat", 60),
        (
            {"memory_temperature_celsius": 88, "info": GpuInfo(memory_max_temperature_celsius=88)},
            "gpu_overheat",
            60,
        ),
        ({"thermal_violation_ns": lambda at: at * 10**9}, "gpu_overheat", 30),
        ({"ecc_sbe_volatile": lambda at: at}, "gpu_memory", 100),
        ({"row_remap_failed": True}, "gpu_memory", 0),
        ({"power_violation_ns": lambda at: at * 10**9}, None, None),
        ({"reliability_violation_ns": lambda at: at * 10**9}, None, None),
        ({"ecc_sbe_volatile": lambda at: min(at, 99)}, None, None),
    ],
)
def test_what_is_worth_an_incident(values, cause, at):
    assert Timeline().gpu(0, 600, **values).play().story() == (
        [(at, "open", cause, "gpu/A")] if cause else []
    )


def test_a_gpu_that_vanishes_is_lost_and_its_replacement_resolves_that():
    timeline = Timeline().gpu(0, 100, "A", ecc_dbe_volatile=during(0, 50, 0, 1)).gpu(0, 600, "B", index=1)
    outcome = timeline.gpu(500, 600, "C", index=0).play()
    assert outcome.story(updates=True) == [
        (50, "open", "gpu_memory", "gpu/A"),
        (175, "update", "gpu_lost", "gpu/A"),
        (500, "resolve", "gpu_lost", "gpu/A"),
    ]
    assert outcome.incidents[-1].resolution == "replaced"
    assert [(event.kind, event.gpu) for event in outcome.events] == [("gpu_retired", "A")]


@pytest.mark.parametrize("resolution", ["replaced", "retired"])
def test_an_incident_still_names_the_slot_and_serial_of_a_gpu_that_is_gone(resolution):
    timeline = Timeline().gpu(0, 100, "A", ecc_dbe_volatile=during(0, 50, 0, 1)).gpu(0, 600, "B", "n02")
    timeline.reading(0).gpus[0].info = GpuInfo(serial="S1")
    if resolution == "replaced":
        timeline.gpu(100, 600, "C")
    else:
        timeline.command(105, "retire", "host/n01")
    first, last = timeline.play().incidents
    assert (last.resolution, last.summary) == (resolution, first.summary)
    assert [(gpu.index, gpu.serial) for gpu in last.gpus] == [(0, "S1")]


def test_a_hanging_gpu_is_lost_only_if_it_goes_on_hanging():
    def story(until):
        return (
            Timeline().gpu(0, 400, unreadable=during(100, until, "hanging", None)).host(0, 400).play().story()
        )

    assert story(140) == []
    assert story(400) == [(175, "open", "gpu_lost", "gpu/A")]


def test_all_gpus_of_a_host_lost_is_one_incident():
    timeline = Timeline().host(0, 300)
    for index in range(8):
        timeline.gpu(0, 100, f"G{index}", index=index)
    (incident,) = timeline.play().incidents
    assert (incident.cause, incident.culprit, incident.affected_gpus) == ("gpu_lost", "host/n01", 8)


def fleet(ends, until=2000):
    timeline = Timeline()
    for number, spans in enumerate(ends):
        for start, end in spans:
            timeline.gpu(start, end, f"G{number}", f"n{number}")
    timeline.clusters["clock"] = "other"
    return timeline.gpu(0, until, "clock", "clock")


def test_a_silent_host_is_one_incident_and_not_lost_gpus():
    timeline = fleet([[(0, 100), (500, 2000)], [(0, 2000)], [(0, 2000)]]).gpu(0, 100, "H", "n0", index=1)
    outcome = timeline.gpu(520, 2000, "H", "n0", index=1).play()
    assert outcome.story() == [
        (200.001, "open", "host_silent", "host/n0"),
        (800, "resolve", "host_silent", "host/n0"),
    ]
    assert outcome.incidents[0].affected_gpus == 2


def test_most_of_a_cluster_falling_silent_is_one_incident():
    outcome = fleet([[(0, 100)], [(0, 120)], [(0, 140)], [(0, 2000)]]).play()
    assert outcome.story() == [(165.001, "open", "host_silent", "cluster/c1")]
    assert (outcome.incidents[-1].affected_gpus, outcome.incidents[-1].priority) == (3, 1)


def test_incidents_that_turn_out_to_share_a_cause_merge_into_the_oldest():
    outcome = fleet([[(0, 100)], [(0, 200)], [(0, 300)], [(0, 2000)], [(0, 2000)]]).play()
    assert [step[1::2] for step in outcome.story(updates=True)] == [
        ("open", "host/n0"),
        ("open", "host/n1"),
        ("update", "cluster/c1"),
        ("resolve", "host/n1"),
    ]
    oldest, _, widened, duplicate = outcome.incidents
    assert widened.id == oldest.id == duplicate.duplicate_of


def test_hosts_that_die_hours_apart_stay_apart():
    outcome = fleet([[(0, 100)], [(0, 1500)], [(0, 2000)]]).play()
    assert [step[3] for step in outcome.story()] == ["host/n0", "host/n1"]


def test_a_host_that_stays_down_after_the_outage_gets_its_own_incident():
    back = [(0, 100), (500, 2000)]
    outcome = fleet([[(0, 100)], back, back, back]).play()
    assert [(*step[:2], step[3]) for step in outcome.story()] == [
        (165.001, "open", "cluster/c1"),
        (800, "resolve", "cluster/c1"),
        (800, "open", "host/n0"),
    ]
    assert outcome.incidents[0].id != outcome.incidents[-1].id


def test_a_pending_host_raises_nothing_until_its_reboot_expires():
    timeline = fleet([[(0, 100)], [(0, 2000)], [(0, 2000)]]).command(95, "lifecycle", "host/n0", "rebooting")
    assert timeline.play().story() == [(1945, "open", "host_silent", "host/n0")]


def test_a_host_declared_running_has_time_to_report():
    timeline = fleet([[(0, 100), (550, 2000)], [(0, 2000)], [(0, 2000)]])
    timeline.command(95, "lifecycle", "host/n0", "stopped").command(500, "lifecycle", "host/n0", "running")
    assert timeline.play().story() == []


def test_retiring_a_host_resolves_its_incident():
    outcome = fleet([[(0, 100)], [(0, 2000)], [(0, 2000)]]).command(700, "retire", "host/n0").play()
    assert outcome.actions() == [(200.001, "open"), (700, "resolve")]
    assert outcome.incidents[-1].resolution == "retired"


@pytest.mark.parametrize("seed", range(5))
def test_restarting_from_stored_state_and_repeating_inputs_change_nothing(seed):
    inputs = list(troubled_fleet(seed).replay().inputs())
    undisturbed = Pipeline()
    expected = [output for record in inputs for output in undisturbed.feed(record)]
    random, pipeline, actual = Random(seed), Pipeline(), []
    for position, record in enumerate(inputs):
        actual += pipeline.feed(record)
        if random.random() < 0.05:
            pipeline = Pipeline(load_state(dump_state(pipeline.state), PipelineState))
        repeat = inputs[random.randint(max(0, position - 50), position)]
        if type(repeat).__name__ != "Tick":
            actual += pipeline.feed(repeat)
    assert actual == expected
    assert sum(type(output).__name__ == "Incident" for output in expected) > 10


def test_a_staged_recovery_makes_no_storm_of_incidents():
    early, late = [(0, 100), (500, 2000)], [(0, 100), (1200, 2000)]
    assert fleet([early] * 6 + [late] * 4).play().actions() == [(165.001, "open"), (1500, "resolve")]


def test_a_declaration_holds_back_an_incident_that_was_still_waiting():
    timeline = fleet([[(0, 100)], [(0, 2000)], [(0, 2000)]]).command(155, "lifecycle", "host/n0", "stopped")
    assert timeline.play().story() == []
    assert timeline.command(900, "lifecycle", "host/n0", "running").play().actions() == [(915, "open")]
