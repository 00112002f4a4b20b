"""What the question suite's hourly samples can't show: uneven sampling, resets, gaps and time zones."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from racksense.assistant.answers import answer
from racksense.assistant.wiring import Visitor
from racksense.cli import main
from racksense.config import Config
from racksense.inventory import EMPTY
from racksense.queries.questions.checking import check
from racksense.queries.questions.compiling import compile_query
from racksense.queries.questions.measures import CAUSES, MEASURES
from racksense.queries.questions.query import MAX_ROWS, DeclinedError, Query
from racksense.queries.questions.site import runs, survey
from racksense.schemas.catalog import causes
from racksense.sinks.history import store

START = datetime(2026, 3, 1, 22, tzinfo=UTC)


def table():
    """n01 reports each minute of its first hour, and every ten in its second. n02 stays cool."""
    yield "time,source,device,metric,value"
    for minute in [*range(60), *range(60, 120, 10)]:
        errors = 5 * (minute >= 1) + 3 * (minute >= 20) if minute < 70 else 2 * (minute >= 90)  # reset at 70
        time = (START + timedelta(minutes=minute)).isoformat()
        readings = {
            "n01": {"GPU_TEMP": 60 if minute < 60 else 93, "POWER_USAGE": 600, "ECC_SBE_VOL_TOTAL": errors},
            "n02": {"GPU_TEMP": 40, "ECC_SBE_VOL_TOTAL": 7},
        }
        for host, metrics in readings.items():
            for metric, value in metrics.items():
                yield f"{time},{host},0,DCGM_FI_DEV_{metric},{value}"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asked")
    (folder / "table.csv").write_text("\n".join(table()))
    (folder / "parts.csv").write_text("part,stock,lead time days\nfan,3,20\n")
    assert main(["import", str(folder / "parts.csv"), "--data-dir", str(folder)]) == 0
    assert main(["replay", str(folder / "table.csv"), "--data-dir", str(folder), "--json"]) == 0
    with Visitor(Config(data_dir=folder)).visit() as found:
        yield found


def rows(history, **query):
    found = answer([Query(**query)], *history)
    assert found.outcome == "answered", found.answer
    return [tuple(row.values()) for row in found.rows]


def test_a_run_with_telemetry_is_asked_before_a_live_one_that_has_only_imports(history):
    assert runs(history[1]) == [history[0].run, "live"]


def test_older_jobs_make_no_months_without_incidents(history):
    site, select = history
    long_ago = START - timedelta(days=90)
    site = replace(site, first=long_ago, first_of={**site.first_of, "jobs": long_ago})
    assert [month for month, _ in rows((site, select), measure="incidents", group_by=["month"])] == [
        "2026-03"
    ]


def test_an_average_over_rollups_weighs_each_sample(history):
    query = {"measure": "gpu_temperature", "filters": {"host": ["N01"]}}
    assert check(Query(**query), history[0]).hourly
    assert rows(history, **query) == [(round((60 * 60 + 6 * 93) / 66, 2),)]


def test_a_range_within_an_hour_reads_the_samples(history):
    start = START + timedelta(minutes=58)
    query = {"filters": {"host": ["n01"]}, "start": start, "end": start + timedelta(minutes=3)}
    assert rows(history, measure="gpu_temperature", **query) == [((60 + 60 + 93) / 3,)]


def test_where_samples_have_expired_the_answer_names_the_hours_that_it_used(history):
    site, select = history
    old = replace(site, loaded=site.loaded - timedelta(days=40))
    query = Query(
        measure="gpu_temperature", start=START + timedelta(minutes=10), end=START + timedelta(minutes=20)
    )
    assert "from 2026-03-01 22:00 to 2026-03-01 23:00" in answer([query], old, select).answer


def test_a_counter_rises_from_its_first_value_and_again_after_a_reset(history):
    assert rows(history, measure="correctable_errors", group_by=["host"]) == [("n01", 5 + 3 + 2)]
    assert rows(history, measure="correctable_errors", start=START + timedelta(minutes=20)) == [(3 + 2,)]


def test_whoever_has_none_has_the_fewest(history):
    fewest = {"group_by": ["host"], "order": "lowest", "limit": 1}
    assert rows(history, measure="correctable_errors", **fewest) == [("n02", 0)]
    assert rows(history, measure="xids", **fewest) == [("n01", 0), ("n02", 0)]


def test_energy_is_power_over_the_time_between_samples(history):
    assert rows(history, measure="gpu_energy", end=START + timedelta(minutes=31)) == [(0.3,)]


def test_the_limit_of_normal_is_among_the_rows(history):
    assert rows(history, measure="hot_gpus", group_by=["gpu"]) == [("n01/0", 1, 85)]


def test_a_day_is_the_askers(history):
    site, select = history
    berlin = replace(site, zone=ZoneInfo("Europe/Berlin")), select
    query = {"measure": "gpu_temperature", "statistic": "max", "group_by": ["day"]}
    assert rows(history, **query) == [("2026-03-01", 93)]
    assert rows(berlin, **query) == [("2026-03-01", 60), ("2026-03-02", 93)]


@pytest.mark.parametrize(
    ("query", "outcome", "words"),
    [
        ({"measure": "xids", "filters": {"host": ["n03"]}}, "unanswerable", "no host 'n03'. I know 'n01'"),
        ({"measure": "xids", "group_by": ["user"]}, "unanswerable", "by user"),
        ({"measure": "xids", "group_by": ["rack"]}, "no_data", "No inventory"),
        ({"measure": "xids", "end": START}, "no_data", "only begins on 2026-03-01"),
        ({"measure": "xids", "start": START + timedelta(days=1)}, "no_data", "no forecasts"),
        ({"measure": "failed_jobs"}, "no_data", "holds no jobs"),
        ({"measure": "xids", "group_by": ["model"]}, "no_data", "No GPU has reported its model"),
        ({"measure": "xids", "filters": {"code": ["fatal"]}}, "unanswerable", "code is a number"),
        (
            {"measure": "incidents", "filters": {"cause": ["fan"]}},
            "no_data",
            "no readings of hosts' controllers",
        ),
        ({"measure": "incidents", "filters": {"cause": ["link"]}}, "no_data", "no readings of NICs"),
        ({"measure": "incidents", "filters": {"incident": ["rs-1"]}}, "no_data", "no incident 'rs-1'"),
        ({"measure": "gpu_energy", "end": START + timedelta(seconds=30)}, "no_data", "no data on GPU energy"),
        (
            {"measure": "correctable_errors", "end": START + timedelta(seconds=30)},
            "no_data",
            "no data on new",
        ),
        ({"measure": "drops"}, "no_data", "no data on dropped packets"),
        ({"measure": "gpu_clock", "count": "gpu", "above": 1}, "no_data", "no data on GPU SM clock"),
        ({"measure": "gpu_temperature", "count": "gpu"}, "ambiguous", "Above or below what"),
    ],
)
def test_what_was_never_measured_is_not_answered_with_zero(history, query, outcome, words):
    found = answer([Query(**query)], *history)
    assert (found.refused, found.outcome) == (True, outcome)
    assert words in found.answer


def test_a_count_of_what_was_never_recorded_says_so(history):
    assert "perhaps nothing reports them" in answer([Query(measure="xids")], *history).answer


def test_energy_from_rollups_counts_only_as_much_of_an_hour_as_the_history_has(history):
    site, select = history
    old = replace(site, loaded=site.loaded - timedelta(days=40))
    found = answer([Query(measure="gpu_energy")], old, select)
    assert found.rows == [{"value": pytest.approx(0.6 * 110 / 60, abs=0.005)}]
    assert "from hourly means" in found.answer


def test_a_large_fleets_counters_come_from_rollups_where_looking_back_would_read_too_much(history):
    site = replace(history[0], slot_of=dict.fromkeys(map(str, range(100_000)), ""))
    start = site.now - timedelta(minutes=5)
    assert not check(Query(measure="gpu_temperature", start=start), site).hourly
    assert check(Query(measure="correctable_errors", start=start), site).hourly


def test_without_a_range_a_large_fleet_is_read_for_a_day_and_one_of_its_hosts_for_all_time(history):
    site, long_ago = history[0], START - timedelta(days=90)
    slots = dict.fromkeys(map(str, range(100_000)), "")
    site = replace(site, slot_of=slots, first_of={**site.first_of, "gpu_samples_1h": long_ago})
    told = answer([Query(measure="hot_gpus")], site, history[1]).answer
    assert "from 2026-02-28 23:00" in told and "goes back further" in told
    assert check(Query(measure="hot_gpus", filters={"host": ["n01"]}), site).start == long_ago


def test_the_rises_of_one_host_are_found_without_working_out_the_others(history):
    site, select = history
    query = {"measure": "correctable_errors", "filters": {"host": ["n01"]}}
    assert rows(history, **query) == [(5 + 3 + 2,)]
    sql, parameters = compile_query(check(Query(**query), site), site)
    plan = "\n".join(row["explain"] for row in select(f"EXPLAIN indexes = 1 {sql}", parameters))
    assert "toString(host) in" in plan.rpartition("Window")[2]


def test_a_live_run_that_has_stopped_counts_nothing_after_its_end(history):
    recording, select = history
    site = survey(select, recording.run, EMPTY, START + timedelta(days=9))
    found = answer([Query(measure="incidents", start=START + timedelta(days=8))], site, select)
    assert (found.outcome, found.answer) == ("no_data", "No telemetry has come since 2026-03-01 23:50 UTC.")
    assert answer([Query(measure="gpus")], site, select).answer == (
        "GPUs (as of 2026-03-01 23:50 UTC): 2. No telemetry has come since."
    )
    assert survey(select, recording.run, EMPTY, recording.now + timedelta(minutes=5)).stopped is None


@pytest.mark.parametrize(
    ("bound", "lacking"), [("max_execution_time = 0.05", "time"), ("max_memory_usage = 1", "memory")]
)
def test_a_query_that_meets_its_bounds_says_what_to_do(history, monkeypatch, bound, lacking):
    site, select = history
    monkeypatch.setattr(store, "BOUNDS", f" SETTINGS {bound}")
    endless = "SELECT uniqExact(number) FROM system.numbers"
    found = answer([Query(measure="xids")], site, lambda _, __: select(endless, {}))
    assert (found.refused, found.answer) == (
        True,
        f"That takes more {lacking} than a question may. Ask about a shorter time.",
    )


def test_no_group_within_the_bounds_is_an_answer(history):
    found = answer([Query(measure="gpu_temperature", group_by=["host"], above=200)], *history)
    assert found.answer.endswith(": none.")


def test_every_cause_has_an_analyst():
    assert sorted(cause for own in CAUSES.values() for cause in own) == sorted(causes.CAUSES)


@st.composite
def queries(draw):
    name = draw(st.sampled_from([name for name, measure in MEASURES.items() if measure.kind != "report"]))
    dimensions = st.sampled_from(MEASURES[name].dimensions)
    unlisted = [
        each for each in ("job", "code", "incident", "pattern", "text") if each in MEASURES[name].dimensions
    ]
    marked = st.text(max_size=8).map(lambda text: f"'MARK{text}")
    return {
        "measure": name,
        "filters": {each: [draw(marked)] for each in unlisted if draw(st.booleans())},
        "group_by": draw(st.lists(dimensions, max_size=2, unique=True)),
        "count": draw(st.none() | dimensions),
        "at_least": draw(st.none() | st.floats(-1e9, 1e9)),
        "order": draw(st.sampled_from([None, "highest", "lowest"])),
        "limit": draw(st.none() | st.integers(1, MAX_ROWS)),
    }


@settings(max_examples=120, derandomize=True, deadline=None)
@given(fields=queries())
def test_any_query_is_declined_or_runs_with_its_values_bound(history, fields):
    site, select = history
    needs = {source.needs for measure in MEASURES.values() for source in measure.sources}
    site = replace(
        site, tables=site.tables | needs, names={**site.names, "rack": ["r1"]}, rack_of={"n01": "r1"}
    )
    try:
        statement = compile_query(check(Query(**fields), site), site)
    except (DeclinedError, ValidationError):
        return
    assert "MARK" not in statement.sql
    assert len(select(*statement)) <= MAX_ROWS + 1


def test_the_manual_lists_each_analysts_measures():
    text = (Path(__file__).parents[2] / "docs/reference/ask.md").read_text()
    listed = {
        name: analyst
        for analyst, names in re.findall(r"^\| `(\w+)` \| (`.*) \|$", text, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", names)
    }
    assert listed == {name: measure.analyst for name, measure in MEASURES.items()}
