"""Answers that could mislead, on the question suite's site: things on many hosts, and edges of ranges."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.questions.site import NOW, open_site
from racksense.assistant.answers import answer
from racksense.assistant.suggesting import follow_ups
from racksense.queries.questions.query import Query


@pytest.fixture(scope="module")
def history():
    with open_site() as found:
        yield found


def asked(history, **query):
    found = answer([Query(**query)], *history)
    assert found.outcome == "answered", found.answer
    return found


@pytest.mark.parametrize("place", ["host", "rack"])
def test_a_jobs_gpu_hours_are_shared_among_its_hosts(history, place):
    (whole,) = asked(history, measure="gpu_hours").rows
    shares = asked(history, measure="gpu_hours", group_by=[place]).rows
    assert sum(row["value"] for row in shares) == pytest.approx(whole["value"], abs=0.1)


def test_an_incident_on_many_hosts_lists_each_gpu_under_its_own(history):
    pairs = asked(history, measure="incidents", group_by=["host", "gpu"]).rows
    assert all(row["gpu"].startswith(f"{row['host']}/") for row in pairs)
    on_n05 = asked(history, measure="incidents", group_by=["gpu"], filters={"host": ["n05"]}).rows
    assert {row["gpu"]: row["value"] for row in on_n05} == {
        row["gpu"]: row["value"] for row in pairs if row["host"] == "n05"
    }


def test_a_job_in_many_racks_lists_only_the_hosts_of_the_one_asked_about(history):
    found = asked(history, measure="jobs", group_by=["host"], filters={"rack": ["r3"]})
    assert {row["host"] for row in found.rows} == {"n05", "n06"}


def test_a_total_over_part_of_a_period_is_pointed_out(history):
    trend = {"measure": "failed_jobs", "group_by": ["month"], "start": datetime(2026, 2, 1, tzinfo=UTC)}
    assert asked(history, **trend).answer.endswith("The range covers only part of its last month.")
    assert "only part" not in asked(history, **trend, end=datetime(2026, 5, 1, tzinfo=UTC)).answer


def test_a_trend_whose_empty_periods_have_no_row_names_no_lowest(history):
    assert "lowest" not in asked(history, measure="xids", group_by=["day"], count="host").answer
    assert "lowest" in asked(history, measure="xids", group_by=["day"]).answer


def test_a_tie_that_the_sentence_cuts_short_is_pointed_out(history):
    assert "more that are tied with these" in asked(history, measure="gpus", group_by=["host"]).answer


def test_a_place_that_has_held_two_gpus_is_pointed_out(history):
    site, select = history
    swapped = replace(site, slot_of={**site.slot_of, "GPU-old": "n01/0"}), select
    assert "n01/0 has been replaced" in asked(swapped, measure="xids", filters={"gpu": ["GPU-old"]}).answer
    assert "replaced" not in asked(swapped, measure="xids", filters={"gpu": ["n01/1"]}).answer


def test_drops_are_the_nics_and_say_so_unless_only_switches_report(history):
    site, select = history
    day = {"measure": "drops", "start": NOW - timedelta(days=1)}
    assert "as the NICs count it" in asked(history, **day).answer
    found = asked((replace(site, tables=site.tables - {"nic_samples_1h"}), select), **day)
    assert "port_samples" in found.queries[0].sql
    assert "NICs" not in found.answer


def test_no_follow_up_reaches_back_before_its_measures_history(history):
    site = history[0]
    young = replace(site, first_of={**site.first_of, "jobs": NOW - timedelta(days=2)})
    offered = [each.question for each in follow_ups(Query(measure="failed_jobs"), young)]
    assert "And in the last 24 hours?" in offered
    assert "And in the last 7 days?" not in offered


def test_none_since_the_last_import_says_that_it_may_be_old(history):
    site, select = history
    later = replace(site, now=NOW + timedelta(days=30)), select
    assert "imported since" in asked(later, measure="failed_jobs", start=NOW + timedelta(days=20)).answer
    assert "imported since" not in asked(later, measure="failed_jobs", start=NOW - timedelta(days=20)).answer
