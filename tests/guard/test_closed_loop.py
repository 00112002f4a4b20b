"""The whole watch on a simulated GPU."""

from itertools import pairwise, product

import pytest

from tests.guard.bench import Bench, HeatSink, SimulatedCard

SINKS = [HeatSink(*each) for each in product((20, 180), (93, 115), (0, 0.5, 1))]
FAILING = HeatSink(30, 105, 0.5)


def turns(bench):
    """How often the limit changed direction."""
    rising = [later > earlier for (_, earlier), (_, later) in pairwise(bench.limits)]
    return sum(one != other for one, other in pairwise(rising))


@pytest.mark.parametrize(("seed", "sink"), list(enumerate(SINKS)), ids=str)
def test_it_stays_under_90_and_settles(tmp_path, seed, sink):
    unguarded = SimulatedCard(sink, seed)
    for _ in range(4 * 900):
        unguarded.run(0.25)
    assert unguarded.true_celsius > 92

    bench = Bench(tmp_path, SimulatedCard(sink, seed)).run(3600)
    assert bench.peak_celsius < 90
    assert turns(bench) <= 1  # down, then perhaps part of the way up
    tiers = [event.code for event in bench.told("guard")]
    assert min(tiers[tiers.index(2) :]) == 2
    assert bench.card.true_celsius > 79  # It gives up no more power than it must.


def test_by_default_it_only_advises(tmp_path):
    bench = Bench(tmp_path, SimulatedCard(FAILING), power_limit_mode="advise").run(300)
    assert bench.peak_celsius > 100
    assert bench.limits == [(0, 700)]
    assert [event.code for event in bench.told("guard")] == [1, 2, 3, 3]
    assert "advised: power limit from 700 to 200 W" in bench.told("guard")[2].text
    assert [action.kind for _, action in bench.audit.entries] == [
        *("back_off", "power_limit", "power_limit", "emergency", "emergency")
    ]
    assert {action.state for _, action in bench.audit.entries} == {"advised"}
    assert list(tmp_path.iterdir()) == []


def test_all_power_comes_back_once_the_cooling_is_mended(tmp_path):
    bench = Bench(tmp_path, SimulatedCard(FAILING)).run(600)
    assert bench.card.limit < 600
    bench.card.sink = HeatSink(30, 70, 0.5)
    bench.run(600)
    assert (bench.card.limit, bench.told("guard")[-1].code) == (700, 0)
    assert list(tmp_path.iterdir()) == []


def test_the_forecast_comes_before_tier_1(tmp_path):
    bench = Bench(tmp_path, SimulatedCard(HeatSink(180, 105, 0.5))).run(400)
    assert [(event.kind, event.code) for event in bench.events[:2]] == [("guard_forecast", 1), ("guard", 1)]


def test_a_repeating_load_escalates_once_with_its_rhythm(tmp_path):
    bench = Bench(tmp_path, SimulatedCard(FAILING), hold_seconds=10)
    for _ in range(4):
        bench.card.demand_watts = 700
        bench.run(120).card.demand_watts = 100
        bench.run(780)
    (event,) = bench.told("guard_escalation")
    assert "3 times in 30" in event.text
    assert "regularly, about every 15 min" in event.text
    assert "No other GPU" in event.text
    assert bench.peak_celsius < 90


def test_tier_2_that_never_ends_escalates_and_names_hot_neighbours(tmp_path):
    bench = Bench(tmp_path, SimulatedCard(FAILING))
    bench.host.hot |= {3, 5}
    (event,) = bench.run(2000).told("guard_escalation")
    assert "for 30 min without a break" in event.text
    assert "(3, 5)" in event.text
