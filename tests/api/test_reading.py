"""The routes that read, on a history of known records."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from racksense.config.history import HistoryConfig
from racksense.schemas.findings import Event, Evidence, GpuSlot, Incident, Status
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry
from racksense.sinks.history import History
from racksense.times import iso

T = 1_700_000_000_000
ODD = "<script>'\"\\ {run:String} %s\n\t-- ü"


def status(second, host, gpu, name, index=0, instance=None, run="live"):
    time_ms = T + 1000 * second
    return Status(run, time_ms, "c1", host, gpu, index, instance, name, [name], time_ms + (instance or 0))


def event(second, kind, host, gpu, instance=None):
    return Event("live", T + 1000 * second, "c1", host, kind, second, gpu, instance)


def incident(name, second, revision=1, **changes):
    first = Incident(
        "live", name, revision, T + 1000 * second, "open", "", "c1", "gpu_overheat", "gpu/A", "n1",
        "warning", 3, f"summary of {name}", "look", T, 1,
        [GpuSlot("A", "n1", 0)], [Evidence("gpu/A", "temperature", "warning", T + 1, True, ODD)],
    )  # fmt: skip
    return replace(first, **changes)


RECORDS = [
    Telemetry("live", "c1", "n1", 1, 1, [Reading(T + 1000 * at, [GpuSample("A")]) for at in (5, 7200)]),
    status(0, "n1", "A", "active"),
    *[status(10, "n1", "A", "warning")] * 2,
    status(1, "n1", "retired", "idle", 1),
    event(20, "gpu_retired", "n1", "retired"),
    status(2, "n1", "returned", "idle", 2),
    event(21, "gpu_retired", "n1", "returned"),
    status(30, "n1", "returned", "active", 2),
    status(3, "n2", "M", "idle"),
    event(22, "instance_removed", "n2", "M"),
    *[status(22, "n2", "M", "active", instance=instance) for instance in (1, 2, 3)],
    event(23, "instance_removed", "n2", "M", 2),
    status(4, ODD, ODD, "critical", None),
    status(5, "n9", "R", "idle", run="old"),
    incident("a", 10),
    incident("a", 40, 2, action="resolve", resolution="recovered"),
    incident("b", 11, summary=ODD, cause=ODD, since_ms=T + 5),
    incident("c", 12, priority=1, severity="critical", host=None),
]


@pytest.fixture(scope="module")
def client(serving, empty_history, tmp_path_factory):
    folder = shutil.copytree(empty_history, tmp_path_factory.mktemp("reading") / "data", symlinks=True)
    with History.open(HistoryConfig(), folder) as history, serving() as (client, backend):
        history.load("test", 0, len(RECORDS), RECORDS)
        backend.attach(history)
        yield client


def get(client, path, **parameters):
    answer = client.get(f"/api/v1/{path}", params=parameters)
    assert answer.status_code == 200, answer.text
    return answer.json()


def column(client, path, *names, **parameters):
    rows = [tuple(item[name] for name in names) for item in get(client, path, **parameters)["items"]]
    return rows if len(names) > 1 else [value for (value,) in rows]


def test_gpus_that_are_gone_are_left_out(client):
    assert column(client, "gpus", "gpu", "instance", "status") == [
        (ODD, None, "critical"),
        ("A", None, "warning"),
        ("returned", None, "active"),
        ("M", 1, "active"),
        ("M", 3, "active"),
    ]
    assert column(client, "gpus", "gpu", status="active", host="n1") == ["returned"]
    assert column(client, "gpus", "since", "reasons", gpu="A") == [(iso(T + 10_000), ["warning"])]
    assert column(client, "gpus", "gpu", run="old") == ["R"]
    assert column(client, "statuses", "status", gpu="A") == ["warning", "active"]
    assert column(client, "statuses", "status", gpu="A", until=iso(T)) == ["active"]


def test_a_past_moment(client):
    assert column(client, "gpus", "gpu", "status", at=iso(T + 3000)) == [
        ("A", "active"),
        ("retired", "idle"),
        ("returned", "idle"),
        ("M", "idle"),
    ]
    assert column(client, "incidents", "id", open=True, at=iso(T + 11_000)) == ["b", "a"]
    then = get(client, "summary", at=iso(T + 11_000)[:-1])
    assert (then["gpus"], then["open_incidents"], then["last_sample"]) == (5, 2, iso(T + 5000))


def test_the_summary(client):
    statuses = {"critical": 1, "warning": 1, "agent_missing": 0, "pending": 0, "active": 3, "idle": 0}
    counts = {"clusters": 1, "hosts": 3, "gpus": 4, "statuses": statuses, "open_incidents": 2}
    assert get(client, "summary") == {"run": "live", "last_sample": iso(T + 7_200_000), **counts}
    empty = get(client, "summary", run="none")
    assert (empty["last_sample"], empty["gpus"], empty["open_incidents"]) == (None, 0, 0)


def test_incidents_and_their_revisions(client):
    assert column(client, "incidents", "id", "open") == [("b", True), ("a", False), ("c", True)]
    assert column(client, "incidents", "id", open=True, order="priority") == ["c", "b"]
    assert column(client, "incidents", "id", open=False) == ["a"]
    assert column(client, "incidents", "id", host="n1", since=iso(T + 1)) == ["b"]
    shown = get(client, "incidents/a")
    assert (shown["resolution"], shown["gpus"][0]["id"]) == ("recovered", "A")
    assert (shown["evidence"][0]["since"], shown["evidence"][0]["text"]) == (iso(T + 1), ODD)
    assert column(client, "incidents/a/revisions", "action") == ["open", "resolve"]
    for path in ("incidents/z", "incidents/z/revisions", "incidents/a?run=old", "actions/z"):
        assert client.get(f"/api/v1/{path}").status_code == 404


@pytest.mark.parametrize("path", ["gpus", "statuses", "incidents", "incidents/a/revisions"])
def test_pages_add_up_to_the_list(client, path):
    pages = [get(client, path, limit=1)]
    while cursor := pages[-1]["next"]:
        pages.append(get(client, path, limit=1, cursor=cursor))
    whole = get(client, path)
    assert [page["items"] for page in pages] == [[item] for item in whole["items"]]
    assert len(pages) > 1 and whole["next"] is None


def test_text_stays_text(client):
    assert column(client, "gpus", "host", host=ODD, gpu=ODD) == [ODD]
    assert column(client, "incidents", "summary", cause=ODD) == [ODD]


@settings(max_examples=15)
@given(st.text(st.sampled_from("'\\N\0\n\t{}%$;ü ") | st.characters(codec="utf-8"), min_size=1, max_size=8))
def test_any_text_is_only_a_value(client, text):
    assert column(client, "statuses", "gpu", host="n1" + text, run=text) == []
    assert client.get("/api/v1/gpus", params={"cursor": text}).status_code == 422
