"""The routes behind the overview, the explorer and search, on a fleet whose figures are known."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.config.history import HistoryConfig
from racksense.queries.cache import Cache
from racksense.queries.explorer.series import gaps
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry
from racksense.sinks.history import History
from tests.api.small_fleet import FORMULA, MARKUP, SECONDS, at, ms, records

HOUR, DAY = 3600, 86_400
# Errors from before the last day, a reset, and a counter that is only a lifetime's.
WORN = [
    Reading(
        ms(second),
        [GpuSample("A", ecc_sbe_volatile=count), GpuSample("B", ecc_dbe_aggregate=9 + (second > DAY))],
    )
    for second, count in (
        (0, 5),
        (5 * HOUR, 50),
        (9 * HOUR, 53),
        (10 * HOUR, 1),
        (10 * HOUR + 9, 3),
        (30 * HOUR, 3),
    )
]


@pytest.fixture(scope="module")
def client(serving, empty_history, tmp_path_factory):
    folder = shutil.copytree(empty_history, tmp_path_factory.mktemp("exploring") / "data", symlinks=True)
    with History.open(HistoryConfig(), folder) as history, serving() as (client, backend):
        history.load("test", 0, 0, [*records(), Telemetry("worn", "a", "n1", 1, 1, WORN)])
        history.flush()
        backend.clock_ms = lambda: ms(SECONDS)
        backend.attach(history)
        yield client


@pytest.fixture(scope="module")
def get(client):
    def get(path, **parameters):
        answer = client.get(f"/api/v1/{path}", params=parameters)
        assert answer.status_code == 200, answer.text
        return answer.json()

    return get


def test_the_clock_of_a_replay_stands_at_its_last_sample(get):
    assert get("clock") == {"run": "live", "now": at(SECONDS), "ticking": True, "last_sample": at(1190)}
    assert get("clock", run="worn") == {"run": "worn", "ticking": False} | dict.fromkeys(
        ("now", "last_sample"), at(30 * HOUR)
    )
    assert get("clock", run="none")["last_sample"] is None


def test_the_overview(get):
    overview = get("overview")
    clusters = overview.pop("clusters")
    assert overview == {
        "hosts": 4,
        "gpus": 8,
        "instances": 2,
        "statuses": {"critical": 1, "warning": 2, "agent_missing": 1, "pending": 0, "active": 4, "idle": 1},
        "power_capped": 1,
        "lost": 0,
        "utilization_percent": pytest.approx(6 * 90 / 7),
        "memory_percent": pytest.approx(6 * 75 / 7),
        "temperature_celsius": (90 + 5 * 60 + 40 + 30) / 8,
        "power_watts": 6 * 500 + 150,
        "hottest_celsius": 90,
        "correctable_errors": 5,
        "uncorrectable_errors": 1,
        "open_incidents": 2,
        "critical_incidents": 1,
    }
    assert {name: (each["hosts"], each["gpus"]) for name, each in clusters.items()} == {
        "a": (3, 6),
        "b": (1, 2),
    }
    b = get("overview", cluster="b")
    assert (b["gpus"], b["power_watts"], b["correctable_errors"], b["open_incidents"]) == (2, 150, 0, 0)
    then = get("overview", at=at(250))
    assert (then["correctable_errors"], then["uncorrectable_errors"], then["critical_incidents"]) == (2, 0, 2)
    nothing = get("overview", run="none")
    assert (nothing["gpus"], nothing["temperature_celsius"], nothing["correctable_errors"]) == (0, None, 0)


def test_ecc_errors_are_those_of_the_last_day_and_a_reset_is_none(get):
    worn = get("overview", run="worn")
    assert (worn["correctable_errors"], worn["uncorrectable_errors"]) == (3 + 2, 1)


def test_the_map(get):
    shown = get("map")
    assert shown["hosts"] == {
        "name": [MARKUP, "n1", "n2", "n3"],
        "cluster": ["b", "a", "a", "a"],
        "rack": [None, "r1", "r1", "r1"],
        "cells": [3, 2, 2, 2],
    }

    def named(column, places, field):
        return [None if place is None else shown[places][place][field] for place in shown["cells"][column]]

    assert (shown["cells"]["index"], shown["cells"]["instance"][:3]) == (
        [0, 0, 1, 0, 1, 0, 1, 0, 1],
        [1, 2, None],
    )
    assert named("state", "states", "status") == [gpu["status"] for gpu in get("gpus")["items"]]
    assert named("state", "states", "reasons")[5] == ["ecc_sbe", "power_violation"]
    assert named("rail", "rails", "leaf") == [None] * 3 + ["leaf0", "leaf1"] * 3
    assert named("incident", "incidents", "id")[3:] == ["rs-hot", "rs-rail", None, "rs-rail", None, "rs-rail"]
    assert [each["id"] for each in get("map", at=at(300))["incidents"]] == ["rs-hot", "rs-mended"]
    assert get("map", run="none", metric="nic_gigabits")["cells"]["value"] == []


@pytest.mark.parametrize(
    ("asked", "values"),
    [
        ({"metric": "utilization_percent"}, [80, 0, None] + [90] * 6),
        ({"metric": "temperature_celsius"}, [40, 40, None, 90] + [60] * 5),
        ({"metric": "power_watts", "cluster": "b", "at": at(100)}, [100, 100, 50]),
        ({"metric": "nic_gigabits", "cluster": "a"}, [400, 100] * 3),
        ({"metric": "nic_gigabits", "cluster": "a", "at": at(600)}, [400] * 6),
        ({"metric": "power_watts", "cluster": "a", "at": at(HOUR)}, [None] * 6),
    ],
)
def test_the_maps_readings(get, asked, values):
    assert get("map", **asked)["cells"]["value"] == values


def test_trouble_leaves_power_capping_out(get):
    assert [gpu["gpu"] for gpu in get("trouble")["items"]] == ["GPU-n1-0", "GPU-n2-0", FORMULA]
    assert get("trouble", limit=1) == {"total": 3, "items": get("gpus", gpu="GPU-n1-0")["items"]}


@pytest.mark.parametrize(("hours", "step"), [(1, 10), (12, 120), (24 * 30, 7200)])
def test_series_keep_the_peaks_in_every_table(get, hours, step):
    series = get("series", gpu="GPU-n1-0", since=at(HOUR - hours * HOUR), until=at(HOUR))
    heat, curves = series["curves"]["temperature_celsius"], series["curves"]
    assert series["step_seconds"] == step
    assert heat["times_ms"] == [ms(second) for second in range(0, SECONDS, step)]
    assert (heat["mean"], heat["highest"]) == (pytest.approx(90 + 9 / 120, abs=0.006), 99)
    assert (heat["highs"].index(99), set(heat["lows"]) - {99}) == (300 // step, {90})
    means = {
        "memory_percent": 75,
        "idle_percent": 0,
        "throttled_percent": 50,
        "cpu_percent": 25,
        "disk_percent": 10,
    }
    if step < HOUR:
        means |= {"thermal_violation_percent": 25, "disk_read_megabytes": 2, "network_received_megabits": 8}
    assert {name: curves[name]["mean"] for name in means} == means
    errors = get("series", host="n2", since=at(HOUR - hours * HOUR), until=at(HOUR))["ecc_errors"]
    assert (sum(errors["correctable"]), sum(errors["uncorrectable"])) == (5, 1)
    assert errors["times_ms"] == sorted({ms(second // step * step) for second in (20, 400, 900)})


def test_series_of_a_cluster_an_instance_and_a_gap(get):
    heat = get("series", cluster="a")["curves"]["temperature_celsius"]
    assert (heat["means"][0], heat["lows"][0], heat["highs"][0], heat["highest"]) == (65, 60, 90, 99)
    for instance, own in ((1, [80, 75, 0]), (2, [0, 0, 100])):
        curves = get("series", gpu="GPU-mig", instance=instance)["curves"]
        names = ("utilization_percent", "memory_percent", "idle_percent", "temperature_celsius")
        assert [curves[name]["mean"] for name in names] == [*own, 40]
    load = get("series", host="n1", run="gappy")["curves"]["utilization_percent"]
    assert [time for time, mean in zip(load["times_ms"], load["means"], strict=True) if mean is None] == [
        ms(300)
    ]
    assert get("series", host="nobody")["curves"] == {}


@given(st.lists(st.tuples(st.sampled_from([1, 10, 300]), st.integers(4, 9)), max_size=4))
def test_a_change_of_pace_is_no_gap(stretches):
    times = [0]
    for interval, count in stretches:
        times += [times[-1] + interval * (place + 1) for place in range(count)]
    assert gaps(times) == []
    assert not stretches or gaps([*times, times[-1] + 1000]) == [times[-1]]


def test_outliers_are_among_gpus_of_like_load(get):
    (outlier,) = get("peers", cluster="a")["outliers"]
    assert (outlier["gpu"], outlier["metric"], outlier["median"], outlier["peers"]) == (
        "GPU-n1-0",
        "temperature_celsius",
        60,
        6,
    )
    assert outlier["deviations"] == pytest.approx(15, abs=0.1)
    own = get("peers", gpu="GPU-n2-1")
    assert (own["compared"], [(each["value"], each["outlier"]) for each in own["own"]]) == (
        6,
        [(90, False), (60, False), (500, False)],
    )
    assert {each["gpu"] for each in get("peers", host="n3")["own"]} == {"GPU-n3-0", "GPU-n3-1"}


def test_correlation(get):
    hot = get("correlation", gpu="GPU-n1-0", x="temperature_celsius", y="power_watts")
    assert (hot["pairs"], hot["coefficient"]) == (120, 1)
    assert set(zip(hot["x"], hot["y"], strict=True)) == {(90, 500), (99, 545)}
    assert get("correlation", host="n3", x="temperature_celsius", y="power_watts")["coefficient"] is None
    assert get("correlation", cluster="a", x="sm_clock_mhz", y="power_watts")["pairs"] == 0


def test_why_a_gpu_has_its_status(get):
    gpu = get("gpus/GPU-n1-0")
    assert (gpu["host"], gpu["index"], gpu["rack"], gpu["model"], gpu["serial"]) == (
        "n1",
        0,
        "r1",
        "H100",
        "S-n1-0",
    )
    assert gpu["links"] == [{"nic": "nic0", "stripe": "1", "rail": "0", "leaf": "leaf0"}]
    assert [(each["status"], each["since"]) for each in gpu["statuses"]] == [("critical", at(120))]
    assert [(each["rule"], each["text"]) for each in gpu["signals"]] == [("temperature", MARKUP)]
    assert [each["id"] for each in gpu["incidents"]] == ["rs-hot"]
    assert len(get("gpus/GPU-n1-0", at=at(200))["signals"]) == 2
    assert get("gpus/GPU-n1-1")["signals"] == []
    host = get("hosts/n1")
    assert (len(host["statuses"]), [each["id"] for each in host["incidents"]]) == (2, ["rs-rail", "rs-hot"])
    assert [each["kind"] for each in get("events", host="n1")["items"]] == ["xid", "boot"]
    assert [each["code"] for each in get("events", cluster="a", kind="xid")["items"]] == [79]


@pytest.mark.parametrize(
    ("q", "found"),
    [
        ("N2", [("host", "n2"), ("gpu", "GPU-n2-0"), ("gpu", "GPU-n2-1")]),
        (" gpu-n1-0 ", [("gpu", "GPU-n1-0"), ("incident", "rs-hot")]),
        ("inc0010001", [("ticket", "rs-hot")]),
        ("10002", [("ticket", "rs-rail")]),
        ("rs-mended", [("incident", "rs-mended")]),
        ("onerror", [("host", MARKUP), ("incident", "rs-hot")]),
        ("%", []),
    ],
)
def test_search(get, q, found):
    assert [(match["kind"], match["id"]) for match in get("search", q=q)["matches"]] == found


@settings(max_examples=5)
@given(st.text(st.sampled_from("'\\\0%{};ü") | st.characters(codec="utf-8"), max_size=8))
def test_any_text_is_only_searched_for(get, text):
    assert get("search", q=f"zz{text}")["matches"] == []


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("series", 422, "one of cluster, host and gpu"),
        ("peers?host=n1&cluster=a", 422, "one of cluster, host and gpu"),
        ("series?host=n1&instance=1", 422, "needs its gpu"),
        (f"series?host=n1&since={at(9)}&until={at(9)}", 422, "must follow since"),
        ("series?host=n1&since=2001-01-01", 422, "at most 732 days"),
        ("correlation?host=n1&x=colour&y=power_watts", 422, "x:"),
        ("search?q=%20", 422, "q:"),
        ("series?gpu=nobody", 404, "no such GPU"),
        ("gpus/n1/0", 404, "no such GPU"),
        ("hosts/nobody", 404, "no such host"),
    ],
)
def test_bad_questions_are_named(client, path, status, cause):
    answer = client.get(f"/api/v1/{path}")
    assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text


def test_those_who_ask_together_share_one_answer_and_a_failure_is_not_kept():
    cache, together, made = Cache(2), threading.Barrier(4), []

    def ask(_):
        together.wait()
        return cache.get("key", 600, lambda: made.append(1) or len(made))

    with pytest.raises(ZeroDivisionError):
        cache.get("key", 600, lambda: 1 / 0)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == [1] * 4
    assert [cache.get("brief", 0, lambda n=n: n) for n in range(2)] == [0, 1]
