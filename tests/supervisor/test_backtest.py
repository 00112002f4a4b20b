from itertools import permutations
from statistics import mean

import pytest

from benchmarks import risk


@pytest.fixture(scope="module")
def faults(samples):
    return risk.read_faults(samples / "traces/infinitehbd_fault_trace.json")


@pytest.mark.parametrize("method", [risk.by_supervisor, risk.by_count])
def test_no_score_depends_on_what_comes_later(faults, method):
    for day in range(30, 340, 10):
        past = [each._replace(mended_day=0) for each in faults if each.day <= day]
        invented = [risk.Fault(each.server, day + 0.001, day + 1, True) for each in faults[::7]]
        assert method(faults, day) == method(past, day) == method(past + invented, day) != {}


def test_a_days_result_needs_nothing_past_its_horizon(faults):
    whole, early = (risk.play([each for each in faults if each.day <= end], bool) for end in (400, 90))
    assert (len(faults), len(early) > 40) == (584, True)
    assert early == whole[: len(early)]


def test_ties_count_as_the_mean_over_every_way_to_break_them():
    scores, servers, failing = {"a": 2, "b": 1, "c": 1, "d": 1}, set("abcde"), set("abe")
    for picks in range(1, 6):
        orders = (sorted(order, key=lambda server: -scores.get(server, 0)) for order in permutations(servers))
        hits = mean(len(failing.intersection(order[:picks])) for order in orders)
        assert risk.expected_hits(scores, servers, failing, picks) == pytest.approx(hits)
