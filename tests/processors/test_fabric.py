"""Diagnosis on a simulated fabric of 2 stripes, 8 hosts each, and 8 rails."""

import pytest
from msgspec.structs import replace

from racksense.inventory.patterns import generate
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.fabric import NicSample, PortSample
from tests.timeline import START_MS, Timeline, during

PLAN = generate(stripes=2, hosts_per_stripe=8, rails=8)


def fabric(*injections, until=400, seed=0, switch_data=False, plan=PLAN, jobs=None, **rules):
    fleet = Fleet(0, START_MS, injections, plan=PLAN, seed=seed, switch_data=switch_data, jobs=jobs)
    timeline = Timeline(**rules).simulate(fleet, until)
    return timeline.inventory(0, plan) if plan else timeline


def fault(kind, target, start=60, end=10_000, **more):
    return Injection(kind, target, start, end, **more)


SCENARIOS = {
    "congested rail": ([fault("congestion", "leaf1-3")], [("congestion", "leaf/leaf1-3")]),
    "reordering rail": ([fault("reordering", "leaf2-5")], [("load_balancing", "leaf/leaf2-5")]),
    "two bad rails": (
        [fault("congestion", "leaf1-3"), fault("congestion", "leaf2-0")],
        [("congestion", "leaf/leaf1-3"), ("congestion", "leaf/leaf2-0")],
    ),
    "both on one rail": (
        [fault("congestion", "leaf1-3"), fault("reordering", "leaf1-3")],
        [("congestion", "leaf/leaf1-3"), ("load_balancing", "leaf/leaf1-3")],
    ),
    "congested NIC": ([fault("congestion", "n03/mlx5_2")], [("congestion", "nic/n03/mlx5_2")]),
    "corrupting NIC": ([fault("link_errors", "n11/mlx5_6")], [("link", "nic/n11/mlx5_6")]),
    "corrupting NIC on a rail that is congested later": (
        [fault("link_errors", "n11/mlx5_6"), fault("congestion", "leaf2-6", 200)],
        [("congestion", "leaf/leaf2-6"), ("link", "nic/n11/mlx5_6")],
    ),
    "reordering rail with a NIC that corrupts later": (
        [fault("reordering", "leaf2-6"), fault("link_errors", "n11/mlx5_6", 200)],
        [("link", "nic/n11/mlx5_6"), ("load_balancing", "leaf/leaf2-6")],
    ),
    "congested NIC, and a burst as its incident opens": (
        [fault("congestion", "n03/mlx5_2"), fault("congestion", "leaf1-2", 170, 210)],
        [("congestion", "nic/n03/mlx5_2")],
    ),
    "flapping link": ([fault("flapping_link", "n05/mlx5_1")], [("link", "nic/n05/mlx5_1")]),
    "congested fabric": ([fault("congestion", "*")], [("congestion", "cluster/c1")]),
    "reordering fabric": ([fault("reordering", "*")], [("load_balancing", "cluster/c1")]),
    "a job's life, bursts and resets": (
        [
            fault("idle", "*", 0, 50),
            fault("bursts", "*"),
            fault("counter_reset", "*", 200),
            fault("idle", "*", 330),
        ],
        [],
    ),
}


@pytest.mark.parametrize(("seed", "switch_data"), [(1, False), (2, True)])
@pytest.mark.parametrize("name", SCENARIOS)
def test_each_fault_is_one_incident_with_the_right_cause_and_culprit(name, seed, switch_data):
    injections, expected = SCENARIOS[name]
    assert fabric(*injections, seed=seed, switch_data=switch_data).play().causes() == expected


@pytest.mark.parametrize(
    ("injection", "expected"),
    [
        (fault("congestion", "spine2"), ("congestion", "spine/spine2")),
        (fault("uneven_uplinks", "leaf2-1"), ("load_balancing", "leaf/leaf2-1")),
        (fault("bgp_down", "leaf1-6"), ("link", "leaf/leaf1-6")),
        (fault("host_down", "n04"), ("host_silent", "host/n04")),
    ],
)
def test_what_switch_data_adds(injection, expected):
    assert fabric(injection, switch_data=True).play().causes() == [expected]


@pytest.mark.parametrize("other", ["n02/mlx5_4", "n07/mlx5_3"])
def test_a_swap_is_one_incident_that_names_both_ends(other):
    outcome = fabric(fault("swapped_cable", "n02/mlx5_3", other=other), until=150, switch_data=True).play()
    assert outcome.causes() == [("miscabling", "nic/n02/mlx5_3")]
    incident = outcome.incidents[-1]
    assert "n02 mlx5_3" in incident.summary
    assert other.replace("/", " ") in incident.summary
    assert incident.affected_gpus == 2


def test_swapped_cables_explain_the_congestion_that_either_nic_meets_on_the_wrong_leaf():
    swap = fault("swapped_cable", "n02/mlx5_3", other="n02/mlx5_4")
    outcome = fabric(swap, fault("congestion", "leaf1-3"), switch_data=True).play()
    assert outcome.causes() == [("congestion", "leaf/leaf1-3"), ("miscabling", "nic/n02/mlx5_3")]


@pytest.mark.parametrize("plan", [PLAN, None], ids=["inventory", "none"])
def test_a_bad_link_takes_in_the_reordering_that_its_rail_sees(plan):
    outcome = fabric(fault("link_errors", "n11/mlx5_6"), until=250, plan=plan).play()
    assert outcome.causes() == [("link", "nic/n11/mlx5_6")]
    assert len({each.device for each in outcome.incidents[-1].evidence}) == 8


def test_the_incident_tells_where_and_how_slow_follows_the_congestion_and_closes_under_load():
    outcome = fabric(
        fault("congestion", "leaf1-3", 60, 250, strength=0.8),
        fault("congestion", "leaf1-3", 250, 400, strength=2),
        fault("idle", "*", 400, 800),
        until=1200,
    ).play()
    first, *updates, last = outcome.incidents
    assert first.summary == "Congestion: stripe 1, rail 3, leaf1-3, 8 GPUs"
    assert ({gpu.index for gpu in first.gpus}, first.affected_gpus, first.priority) == ({3}, 8, 2)
    assert 0 < first.slowdown_percent < max(each.slowdown_percent or 0 for each in updates) - 10
    assert (last.action, last.time_ms - START_MS >= 1_100_000) == ("resolve", True)


def test_switch_data_names_where_the_pause_frames_start():
    outcome = fabric(fault("pause_flood", "n06/mlx5_2"), switch_data=True).play()
    assert outcome.causes() == [("congestion", "nic/n06/mlx5_2")]
    assert "start at n06 mlx5_2, on leaf1-2 et-0/0/6" in outcome.incidents[-1].advice


def test_a_rail_with_only_a_few_busy_hosts_is_still_one_incident():
    outcome = fabric(fault("congestion", "leaf1-3"), jobs=[["n01", "n02", "n03"]]).play()
    assert outcome.causes() == [("congestion", "leaf/leaf1-3")]


def test_without_an_inventory_a_rail_is_one_incident_whose_leaf_is_unknown():
    outcome = fabric(fault("congestion", "leaf1-3"), plan=None).play()
    incident = outcome.incidents[0]  # With no affinity known, any GPU of the eight hosts may be affected.
    assert (outcome.causes(), incident.summary) == (
        [("congestion", "cluster/c1")],
        "Congestion: rail mlx5_3, 64 GPUs",
    )


def test_a_fabric_without_rails_works_by_leaf():
    hosts = [
        replace(host, nics=tuple(replace(nic, rail=None, stripe=None) for nic in host.nics))
        for host in PLAN.hosts
    ]
    outcome = fabric(fault("congestion", "leaf1-3"), plan=replace(PLAN, hosts=tuple(hosts))).play()
    assert outcome.causes() == [("congestion", "leaf/leaf1-3")]


def test_a_fabric_that_sprays_packets_may_expect_reordering_but_not_errors():
    injections = fault("reordering", "*"), fault("link_errors", "n01/mlx5_0")
    assert fabric(*injections, reordering_expected=True).play().causes() == [("link", "nic/n01/mlx5_0")]


def one_nic(gigabytes=40, cnps=0, watts=600):
    """Each argument is a level per second, or a function of time."""
    timeline, sent, notified = Timeline().gpu(0, 600, power_watts=watts), 0, 0
    for at in range(0, 600, 10):
        sent += 10**10 * (gigabytes(at) if callable(gigabytes) else gigabytes)
        notified += 10 * (cnps(at) if callable(cnps) else cnps)
        timeline.reading(at).nics.append(NicSample("mlx5_0", sent_bytes=sent, cnps_handled=notified))
    return timeline.play().causes()


def test_cnps_are_congestion_only_with_a_slow_down_in_throughput_or_power():
    surge, congested = during(200, 600, 9000, 100), [("congestion", "nic/n01/mlx5_0")]
    assert one_nic(cnps=surge) == []
    assert one_nic(gigabytes=during(200, 600, 20, 40), cnps=100) == []
    assert one_nic(gigabytes=during(200, 600, 20, 40), cnps=surge) == congested
    assert one_nic(watts=during(200, 600, 400, 600), cnps=surge) == congested


@pytest.mark.parametrize(("until", "expected"), [(100.5, []), (700, [("congestion", "leaf/sw")])])
def test_a_full_buffer_is_an_anomaly_only_if_it_lasts(until, expected):
    timeline = Timeline()
    for at in range(0, 700, 10):
        timeline.reading(at, "sw").ports.append(
            PortSample("et-1", buffer_percent=90 if 100 <= at < until else 20)
        )
    assert timeline.play().causes() == expected


def test_a_silent_switch_is_lost_telemetry_after_five_minutes():
    timeline = Timeline().gpu(0, 600)
    timeline.reading(100, "sw").ports.append(PortSample("et-1", buffer_percent=1))
    assert timeline.play().story() == [(415.001, "open", "telemetry_lost", "leaf/sw")]


def test_a_new_inventory_applies_without_a_restart():
    outcome = fabric(fault("congestion", "leaf1-3"), plan=None).inventory(100, PLAN).play()
    assert outcome.causes() == [("congestion", "leaf/leaf1-3")]


def rails(until=900, **rates):
    """Two hosts of the plan with four rails. Each counter's rate is a function of the time and the rail."""
    timeline, totals = Timeline().inventory(0, generate(1, 2, rails=4)), {}
    rates = {"sent_bytes": lambda at, rail: 10**10} | rates
    for at in range(0, until, 10):
        for rail in range(4):
            counters = {
                name: totals.get((name, rail), 0) + int(10 * rate(at, rail)) for name, rate in rates.items()
            }
            totals |= {(name, rail): value for name, value in counters.items()}
            for host in ("n01", "n02"):
                timeline.reading(at, host).nics.append(NicSample(f"mlx5_{rail}", **counters))
    return timeline.play().causes()


CONGESTED = [("congestion", "leaf/leaf1-3")]


def test_congestion_that_comes_in_phases_counts_and_bursts_do_not():
    assert rails(pause_frames_received=lambda at, rail: 5000 * (rail == 3 and at % 100 < 80)) == CONGESTED
    assert rails(pause_frames_received=lambda at, rail: 5000 * (rail == 3 and at % 60 < 30)) == []


def test_a_rail_that_stands_out_is_the_culprit_though_the_others_feel_it():
    assert rails(pause_frames_received=lambda at, rail: 5000 if rail == 3 else 50) == CONGESTED


@pytest.mark.parametrize("ramp", [1, 150, 300])
def test_a_slow_down_that_follows_the_cnps_late_or_slowly_is_not_learned_as_usual(ramp):
    def traffic(at, rail):
        return 10**10 * (1 - 0.5 * min(1, max(0, at - 330) / ramp))

    assert (
        rails(sent_bytes=traffic, cnps_handled=lambda at, rail: 9000 if rail == 3 and at >= 300 else 90)
        == CONGESTED
    )


def test_reordering_with_seldom_errors_is_a_bad_link():
    errors = lambda at, rail: 5 * (rail == 3 and at % 90 == 0)  # noqa: E731
    assert rails(out_of_sequence=lambda at, rail: 200 * (rail == 3), link_errors=errors) == [
        ("link", "leaf/leaf1-3")
    ]


def test_congestion_that_spreads_late_widens_its_incident():
    spreading = rails(1200, pause_frames_received=lambda at, rail: 5000 * (rail == 3 or at >= 800))
    assert spreading == [("congestion", "cluster/c1")]
