import hashlib
import hmac
import sqlite3
import threading
import tomllib
from contextlib import closing

import pytest

from racksense.config import Config
from racksense.config.loading import validate
from racksense.config.paging import PagingConfig
from racksense.errors import InputError
from racksense.schemas.findings import Evidence
from racksense.sinks import outbox
from racksense.sinks.paging import Pager
from racksense.times import iso
from tests.sinks.paging.hook import Hook, eventually, send_due
from tests.sinks.servicenow.world import START_MS, incident, revised


class Bench:
    def __init__(self, path, hook):
        self.path, self.hook, self.now_ms, self.pager = path, hook, START_MS, None

    def webhook(self, **settings):
        return {"name": "chat", "url": f"{self.hook.url}/in/", "secret": {"env": "HOOK_SECRET"}, **settings}

    def restart(self, **config):
        if self.pager:
            self.pager.close()
        config = PagingConfig.model_validate(config or {"webhooks": [self.webhook()]})
        self.pager = Pager(config, self.path, lambda: self.now_ms)

    def send(self, *incidents, after_seconds=0):
        self.now_ms += round(after_seconds * 1000)
        self.pager.accept(incidents)
        send_due(self.pager)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "s3cret")
    with Hook() as hook:
        bench = Bench(tmp_path / "pages.sqlite", hook)
        bench.restart()
        yield bench
        bench.pager.close()


def test_a_webhook_is_versioned_signed_and_plain(bench):
    bench.restart(webhooks=[bench.webhook(token={"env": "HOOK_SECRET"})])
    nasty = '=cmd ^"x"\r\nHost: y [code]<b>[/code]'
    evidence = [Evidence("gpu/GPU-1", "xid", "critical", START_MS, True, nasty)]
    bench.send(incident(summary=nasty, evidence=evidence, slowdown_percent=12.5, acknowledged_by="ann"))
    ((path, headers, raw),), (body,) = bench.hook.requests, bench.hook.bodies
    digest = hmac.new(b"s3cret", b"1772323200." + raw, hashlib.sha256).hexdigest()
    assert (path, headers["Racksense-Signature"]) == ("/in/", f"t=1772323200,v1={digest}")
    assert (body["version"], headers["Authorization"]) == (1, "Bearer s3cret")
    sent = body["incident"]
    assert sent["summary"] == sent["evidence"][0]["text"] == """'=cmd ^"x" Host: y (code)<b>(/code)"""
    assert (sent["slowdown_percent"], sent["acknowledged_by"]) == (12.5, "ann")


def test_revisions_wait_out_an_outage_and_a_restart_in_order(bench):
    first = incident()
    bench.hook.answer = lambda _: None
    bench.send(first, second := revised(first, "update"), third := revised(second, "resolve"))
    for _ in range(7):
        bench.send(after_seconds=1)
    assert bench.hook.heard == [("i1", 1)] * 4  # at 0, 1, 3 and 7 s
    backlog = bench.pager.backlog()["chat"]
    assert backlog[:2] == (1, 7)
    assert "no answer" in backlog.last_error
    bench.hook.answer = lambda _: 204
    bench.restart()
    bench.send()
    bench.send(first, second, third)
    assert bench.hook.heard[4:] == [("i1", 1), ("i1", 2), ("i1", 3)]
    assert bench.pager.backlog() == {"chat": (0, 0, None)}


def test_a_fault_that_ended_hours_ago_is_told_only_as_ended(bench):
    bench.send(first := incident(), revised(first, "resolve"), after_seconds=7200)
    assert bench.hook.heard == [("i1", 2)]


def test_retry_after_is_kept_and_a_refused_incident_holds_up_no_other(bench):
    bench.hook.answer, bench.hook.headers = lambda _: 429, {"Retry-After": "90"}
    bench.send(incident("bad"), incident("good"))
    bench.send(after_seconds=89)
    assert len(bench.hook.heard) == 1
    bench.hook.answer, bench.hook.headers = lambda body: 400 if body["incident"]["id"] == "bad" else 200, {}
    bench.send(after_seconds=1)
    bench.send(incident("later"))
    assert [id for id, _ in bench.hook.heard] == ["bad", "good", "bad", "later"]
    assert bench.pager.backlog() == {"chat": (1, 90, "answered 400")}


def test_scope_is_followed_to_the_end_and_a_new_receiver_hears_what_is_open(bench):
    bench.restart(webhooks=[])
    bench.send(over := incident("over", priority=1), revised(over, "resolve"), incident("open", priority=1))
    bench.restart(webhooks=[bench.webhook(deliver=[{"priorities": [1]}])])
    bench.send(minor := incident(), incident("replay", priority=1, deliverable=False))
    bench.send(major := revised(minor, "update", priority=1), revised(major, "resolve", priority=4))
    assert bench.hook.heard == [("open", 1), ("i1", 2), ("i1", 3)]


def test_a_receiver_that_hangs_holds_up_no_other(bench):
    wake = threading.Event()
    with Hook() as slow:
        slow.answer = lambda _: wake.wait(30) and 200
        bench.restart(
            webhooks=[bench.webhook(name="slow", url=slow.url, timeout_seconds=60), bench.webhook()]
        )
        with bench.pager.sending():
            bench.pager.accept([incident("a")])
            eventually(lambda: slow.heard)
            bench.pager.accept([incident("b"), revised(incident("a"), "resolve")])
            eventually(lambda: len(bench.hook.heard) == 3)
            assert slow.heard == [("a", 1)]
            wake.set()
            eventually(lambda: sorted(slow.heard) == [("a", 1), ("a", 2), ("b", 1)])


def test_alerts_are_sent_again_before_they_expire_until_they_end(bench):
    bench.restart(alertmanagers=[{"name": "main", "urls": [bench.hook.url]}])
    bench.send(first := incident(), incident("replayed", run="r"))
    bench.send(after_seconds=59)
    bench.send(after_seconds=1)
    assert [[alert["endsAt"][11:19] for alert in body] for body in bench.hook.bodies] == [
        ["00:10:00"] * 2,
        ["00:11:00"] * 2,
    ]
    bench.send(revised(first, "resolve"))
    assert bench.hook.bodies[-1][0]["endsAt"][11:19] == "00:00:01"
    bench.send(after_seconds=3600)
    bench.send(after_seconds=3600)
    assert [len(body) for body in bench.hook.bodies] == [2, 2, 1, 1]


def last_alerts(bench):
    """Of the last request: each alert's escalation, and whether it fires."""
    return [
        (alert["labels"].get("incident_escalation"), alert["endsAt"] > iso(bench.now_ms))
        for alert in bench.hook.bodies[-1]
    ]


def test_a_new_cause_or_a_higher_priority_is_a_new_alert_that_ends_the_last(bench):
    bench.restart(alertmanagers=[{"name": "main", "urls": [bench.hook.url]}])
    bench.send(latest := incident(faults=1))
    for action, fields, alerts in [
        ("update", {"faults": 2}, [("1", True)]),
        ("update", {"cause": "cooling"}, [("2", True), ("1", False)]),
        ("update", {"cause": "gpu_overheat"}, [("2", True)]),
        ("update", {"priority": 2}, [("3", True), ("2", False)]),
        ("update", {"priority": 3}, [("3", True)]),
        ("resolve", {}, [("3", False)]),
        ("reopen", {}, [("1", True)]),
    ]:
        bench.send(latest := revised(latest, action, **fields), after_seconds=1)
        assert last_alerts(bench) == alerts


def test_an_escalation_waits_out_an_outage_and_a_restart(bench):
    config = [{"name": "main", "urls": [bench.hook.url]}]
    bench.restart(alertmanagers=config)
    bench.send(first := incident())
    bench.hook.answer = lambda _: 503
    bench.send(second := revised(first, "update", priority=1), revised(second, "update"))
    bench.hook.answer = lambda _: 200
    bench.restart(alertmanagers=config)
    bench.send()
    assert last_alerts(bench) == [("2", True), ("1", False)]


def test_an_alert_that_a_release_sent_keeps_its_labels_until_it_escalates(bench):
    config = [{"name": "main", "urls": [bench.hook.url]}]
    bench.restart(alertmanagers=config)
    bench.send(first := incident())
    with closing(sqlite3.connect(bench.path)) as db, db:
        fields = "'$.causes', '$.escalation', '$.sent_escalation'"
        db.execute(f"UPDATE pages SET page = json_remove(CAST(page AS TEXT), {fields})")
    bench.restart(alertmanagers=config)
    bench.send(second := revised(first, "update"))
    assert last_alerts(bench) == [(None, True)]
    bench.send(revised(second, "update", priority=1))
    assert last_alerts(bench) == [("1", True), (None, False)]


def test_pruning_loses_neither_a_long_incident_nor_a_late_return(bench, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_FINISHED", 0)
    bench.restart(webhooks=[bench.webhook(deliver=[{"priorities": [4]}])])
    bench.send(long := incident("long"), short := incident("short"), over := revised(short, "resolve"))
    bench.send(after_seconds=60 * 86_400)
    bench.send(long, revised(long, "resolve", priority=3), revised(over, "reopen", faults=2))
    assert bench.hook.heard[3:] == [("long", 2), ("short", 3)]
    assert bench.hook.bodies[-1]["incident"]["faults"] == 2


def test_a_missing_secret_stops_the_start(bench):
    with pytest.raises(InputError, match="NO_SUCH_SECRET"):
        bench.restart(webhooks=[bench.webhook(secret={"env": "NO_SUCH_SECRET"})])


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ('webhooks = [{ name = "a", url = "https://a.example" }]', "secret"),
        (
            'alertmanagers = [{ name = "a", urls = ["http://a.example"], token = { env = "T" } }]',
            "in the clear",
        ),
        (
            'alertmanagers = [{ name = "a", urls = ["http://a.example"], labels = { run = "x" } }]',
            "is set by",
        ),
        ('alertmanagers = [{ name = "a", urls = ["http://a"] }, { name = "a", urls = ["http://b"] }]', "own"),
    ],
)
def test_a_mistake_is_named(toml, complaint):
    with pytest.raises(InputError, match=complaint):
        validate(tomllib.loads("[paging]\n" + toml), Config, "config")
