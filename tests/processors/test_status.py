import pytest

from racksense.schemas.telemetry import GpuInfo, MigSample
from tests.timeline import GIB, Timeline, during


@pytest.mark.parametrize(
    ("utilization", "used_gib", "expected"),
    [
        (9.9, 15, ("idle",)),
        (10, 0, ("active",)),
        (0, 16, ("active",)),
        (None, 15, ("idle",)),
        (None, 16, ("active",)),
        (9, None, ("idle",)),
        (None, None, ("active", "load_unknown")),
        (4294967295, 0, ("idle",)),
    ],
)
def test_idle_and_active(utilization, used_gib, expected):
    used = None if used_gib is None else used_gib * GIB
    outcome = Timeline().gpu(0, 20, utilization_percent=utilization, memory_used_bytes=used).play()
    assert outcome.statuses() == [(0, *expected)]


def test_heat_must_last():
    heat = lambda at: 85 if at < 180 else 84 if at == 180 else 86 if at < 500 else 90  # noqa: E731
    assert Timeline().gpu(0, 700, temperature_celsius=heat).play().statuses() == [
        (0, "active"),
        (370, "warning", "temperature"),
        (620, "critical", "temperature"),
    ]


@pytest.mark.parametrize("unknown", [None, 2147483632, -1, 0, 511, float("nan")])
def test_an_unknown_temperature_neither_starts_nor_ends_a_streak(unknown):
    assert len(Timeline().gpu(0, 400, temperature_celsius=unknown).play().statuses()) == 1
    outcome = Timeline().gpu(0, 400, temperature_celsius=lambda at: unknown if at % 100 == 50 else 86).play()
    assert outcome.statuses() == [(0, "active"), (180, "warning", "temperature")]


def test_a_gap_is_missing_and_ends_the_streak():
    outcome = Timeline().gpu(0, 200, temperature_celsius=86).gpu(300, 500, temperature_celsius=86).play()
    assert outcome.statuses() == [
        (0, "active"),
        (180, "warning", "temperature"),
        (250.001, "agent_missing", "temperature"),
        (300, "active"),
        (480, "warning", "temperature"),
    ]


def test_a_gap_of_exactly_the_limit_is_not_silence():
    assert Timeline().gpu(0, 50).gpu(100, 150).play().statuses() == [(0, "active")]


def test_a_slow_source_is_silent_after_three_of_its_intervals():
    outcome = Timeline().gpu(0, 1000, every=300).gpu(0, 3000, "B", "n02").play()
    assert outcome.statuses() == [(0, "active"), (1800.001, "agent_missing")]


def test_a_dbe_counts_at_first_sight_and_holds_until_the_counter_is_zero():
    dbe = lambda at: 2 if at < 100 else None if at < 200 else 1 if at < 5000 else 0  # noqa: E731
    assert Timeline().gpu(0, 5100, ecc_dbe_volatile=dbe).play().statuses() == [
        (0, "critical", "ecc_dbe"),
        (5000, "active"),
    ]


def test_an_operator_clears_a_dbe_until_the_next_one():
    timeline = Timeline().gpu(0, 300, ecc_dbe_volatile=during(0, 200, 1, 2)).command(55, "clear", "gpu/A")
    outcome = timeline.play()
    assert outcome.statuses() == [(0, "critical", "ecc_dbe"), (55, "active"), (200, "critical", "ecc_dbe")]
    assert outcome.actions() == [(0, "open"), (55, "resolve"), (200, "reopen")]


def test_other_counters_start_as_baselines_and_a_drop_is_no_rise():
    outcome = (
        Timeline()
        .gpu(
            0,
            600,
            ecc_sbe_volatile=during(0, 300, 500, 3),
            ecc_dbe_aggregate=7,
            thermal_violation_ns=during(0, 300, 9000 * 10**9, 200 * 10**9),
        )
        .play()
    )
    assert outcome.statuses() == [(0, "active")]


def test_an_sbe_warns_for_an_hour():
    assert Timeline().gpu(0, 3800, ecc_sbe_volatile=during(0, 100, 0, 1)).play().statuses() == [
        (0, "active"),
        (100, "warning", "ecc_sbe"),
        (3700, "active"),
    ]


@pytest.mark.parametrize(
    ("counter", "expected"),
    [
        ("thermal", [(30, "warning"), (180, "critical")]),
        ("power", [(30, "warning")]),
        ("reliability", [(270, "critical")]),
    ],
)
def test_violation_time(counter, expected):
    outcome = Timeline().gpu(0, 400, **{f"{counter}_violation_ns": lambda at: at * 10**9}).play()
    assert outcome.statuses()[1:] == [(*step, f"{counter}_violation") for step in expected]


def test_a_violation_counter_that_leaps_by_hours_is_not_believed():
    spike = during(100, 110, 10**15, 5)
    assert Timeline().gpu(0, 200, thermal_violation_ns=spike).play().statuses() == [(0, "active")]


def test_mig_instances_have_their_own_load_and_share_the_gpus_trouble():
    def instances(at):
        both = [MigSample(1, None, 80, GIB, 10 * GIB), MigSample(2, None, None, GIB, 10 * GIB)]
        return both if at < 250 else both[:1]

    outcome = (
        Timeline().gpu(0, 300, instances=instances, utilization_percent=None, temperature_celsius=86).play()
    )
    assert outcome.statuses() == []
    assert outcome.statuses(instance=1) == [(0, "active"), (180, "warning", "temperature")]
    assert outcome.statuses(instance=2) == [(0, "idle"), (180, "warning", "temperature")]
    assert [(event.kind, event.instance) for event in outcome.events] == [("instance_removed", 2)]
    assert [incident.affected_gpus for incident in outcome.incidents] == [1]


def test_pending_replaces_missing_and_a_reboot_expires():
    timeline = Timeline().gpu(0, 100, ecc_dbe_volatile=1).gpu(0, 2000, "B", "n02")
    assert timeline.command(95, "lifecycle", "host/n01", "rebooting").play().statuses() == [
        (0, "critical", "ecc_dbe"),
        (95, "pending", "ecc_dbe"),
        (1895, "agent_missing", "ecc_dbe"),
    ]


def test_stopped_lasts_until_the_host_is_declared_running():
    timeline = Timeline().gpu(0, 4000).command(-50, "lifecycle", "host/n01", "stopped")
    outcome = timeline.command(3005, "lifecycle", "host/n01", "running").play()
    assert outcome.statuses() == [(0, "pending"), (3005, "active")]


def test_renumbering_keeps_each_gpus_streak():
    timeline = Timeline().gpu(0, 100, "A", index=0, temperature_celsius=86).gpu(0, 100, "B", index=1)
    outcome = timeline.gpu(100, 200, "B", index=0).gpu(100, 200, "A", index=1, temperature_celsius=86).play()
    assert outcome.statuses() == [(0, "active"), (180, "warning", "temperature")]
    assert outcome.events == []


def test_the_narrowest_override_wins_and_only_for_what_it_names():
    timeline = Timeline(
        temperature_warning_seconds=20,
        override=[
            {"host": "n0[2]", "temperature_warning_celsius": 80},
            {"model": "*H100*", "temperature_warning_celsius": 70},
            {"cluster": "c1", "temperature_warning_celsius": 75, "temperature_warning_seconds": 40},
        ],
    )
    for gpu, host, model in [("A", "n01", "NVIDIA H100"), ("B", "n02", "NVIDIA H100"), ("C", "n03", "L4")]:
        timeline.gpu(0, 100, gpu, host, temperature_celsius=72, info=GpuInfo(model=model))
    outcome = timeline.play()
    assert outcome.statuses("A") == [(0, "active"), (40, "warning", "temperature")]
    assert outcome.statuses("B") == outcome.statuses("C") == [(0, "active")]
