"""Faults of the telemetry itself, which must be taken neither for health nor for trouble."""

import pytest

from racksense.config import Config
from racksense.inventory import Host, Plan
from racksense.processors.state import UnusableRecordError
from tests.timeline import Timeline, during


def energy(frozen_from, frozen_until):
    return lambda at: 10**9 + 500_000 * (frozen_from if frozen_from <= at < frozen_until else at // 30 * 30)


def test_a_frozen_exporter_is_silence_and_its_stale_heat_raises_nothing():
    heat = during(300, 900, 91, 60)
    timeline = Timeline().gpu(0, 1500, energy_millijoules=energy(300, 900), temperature_celsius=heat)
    outcome = timeline.gpu(
        0, 1500, "B", index=1, energy_millijoules=energy(300, 900), utilization_percent=0
    ).play()
    assert outcome.statuses() == [(0, "active"), (400, "agent_missing"), (900, "active")]
    assert outcome.story() == [
        (415, "open", "host_silent", "host/n01"),
        (1200, "resolve", "host_silent", "host/n01"),
    ]


def test_one_frozen_gpu_among_live_ones_is_lost():
    timeline = Timeline().gpu(0, 900, energy_millijoules=energy(300, 900))
    assert timeline.gpu(0, 900, "B", index=1, energy_millijoules=energy(0, 0)).play().causes() == [
        ("gpu_lost", "gpu/A")
    ]


def test_a_still_counter_proves_nothing_on_an_idle_gpu():
    outcome = Timeline().gpu(0, 900, energy_millijoules=5, utilization_percent=0).play()
    assert (outcome.statuses(), outcome.incidents) == ([(0, "active")], [])


@pytest.mark.parametrize(
    "values",
    [
        {"thermal_violation_ns": lambda at: at * 10**9 if at < 300 else None},
        {"ecc_sbe_volatile": lambda at: at if at < 300 else None},
        {
            "temperature_celsius": lambda at: 86 if at < 300 else 84 if at == 300 else None,
            "thermal_violation_ns": 0,
        },
    ],
)
def test_an_incident_does_not_resolve_because_its_metric_stopped(values):
    assert [action for _, action in Timeline().gpu(0, 6000, **values).play().actions()] == ["open"]


def test_a_metric_that_comes_seldom_still_proves_recovery():
    heat = lambda at: None if at % 120 else 86 if at < 400 else 60  # noqa: E731
    assert Timeline().gpu(0, 1000, temperature_celsius=heat).play().actions() == [
        (240, "open"),
        (780, "resolve"),
    ]


def test_a_log_with_a_row_for_each_gpu_tells_renumbering_from_replacement():
    def events(*later):
        timeline = Timeline()
        for at in range(0, 100, 10):
            for index, gpu in enumerate(("A", "B") if at < 50 else later):
                timeline.gpu(at, at + 1, gpu, index=index).reading(at + 0.002 * (index + 1)).gpus.append(
                    timeline.reading(at).gpus.pop()
                )
        return [(event.kind, event.gpu) for event in timeline.play().events]

    assert events("X", "A", "B") == []
    assert events("X", "B") == [("gpu_retired", "A")]


def test_a_host_of_the_inventory_that_never_reports_is_missing_but_no_incident():
    plan = Plan((Host("n01", "c9", gpus=(0, 1)), Host("n02", "c9", gpus=(0,))))
    outcome = Timeline().inventory(0, plan).gpu(0, 600).gpu(300, 600, "C", "n02").play()
    assert outcome.statuses("n01/1") == outcome.statuses("n02/0") == [(60.001, "agent_missing")]
    assert outcome.statuses("n01/0") == []
    assert outcome.causes() == [("gpu_lost", "gpu/n01/1")]  # Its host does report.
    assert [(event.kind, event.gpu) for event in outcome.events] == [("gpu_retired", "n02/0")]
    assert {record.cluster for record in outcome.records} == {"c9"}


@pytest.mark.parametrize("verb", ["rules", "inventory"])
def test_a_recorded_decision_that_cannot_be_read_is_refused_by_name(verb):
    timeline = Timeline().gpu(0, 100).command(5, verb, value='{"future_key": 1}')
    timeline.config = Config()
    with pytest.raises(UnusableRecordError, match=f"the {verb} in a decision"):
        timeline.play()
