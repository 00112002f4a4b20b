"""Against real Alertmanagers, on loopback and with clustering off."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from racksense.config.paging import PagingConfig
from racksense.sinks.paging import Pager
from racksense.times import now_ms
from tests.sinks.paging.hook import Hook, eventually, send_due
from tests.sinks.servicenow.world import incident, revised


@contextmanager
def alertmanager(folder, hook):
    if not (program := shutil.which("prometheus-alertmanager")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs prometheus-alertmanager")
    folder.mkdir()
    (folder / "config.yml").write_text(
        "route: {receiver: hook, group_by: [incident], group_wait: 0s, group_interval: 1s}\n"
        f"receivers: [{{name: hook, webhook_configs: [{{url: '{hook.url}/{folder.name}'}}]}}]\n"
    )
    options = ["--config.file=config.yml", "--storage.path=.", "--web.listen-address=127.0.0.1:0"]
    command, log = [program, *options, "--cluster.listen-address="], folder / "log"
    with log.open("w") as errors, subprocess.Popen(command, cwd=folder, stderr=errors) as process:
        try:
            yield (
                "http://"
                + eventually(lambda: re.search(r"127\.0\.0\.1:[1-9]\d*\b(?=\s)", log.read_text()))[0]
            )
        finally:
            process.kill()


def test_one_incident_is_one_alert_on_each_alertmanager_from_opening_to_recurrence(tmp_path):
    def alerts():
        return [httpx.get(f"{url}/api/v2/alerts", trust_env=False).json() for url in (a, b)]

    def send(revision):
        pager.accept([revision])
        send_due(pager)

    def notified():
        return [
            body["status"]
            for (path, *_), body in zip(hook.requests[:], hook.bodies, strict=False)
            if path == "/a"
        ]

    with (
        Hook() as hook,
        alertmanager(tmp_path / "a", hook) as a,
        alertmanager(tmp_path / "b", hook) as b,
        socket.socket() as dead,
    ):
        dead.bind(("127.0.0.1", 0))
        urls = [f"http://127.0.0.1:{dead.getsockname()[1]}", a, b]
        config = PagingConfig(alertmanagers=[{"name": "main", "urls": urls, "labels": {"team": "gpu"}}])
        with Pager(config, None) as pager:
            send(first := incident(time_ms=now_ms() - 9000, since_ms=now_ms() - 60_000))
            eventually(lambda: notified() == ["firing"])
            widened = {"culprit": "rack/r1", "cause": "cooling", "host": None, "priority": 1}
            send(wider := revised(first, "update", summary='{{ .Status }} "x"\n[code]', **widened))
            for (alert,) in alerts():
                own = {"alertname": "RacksenseIncident", "incident": "i1", "cluster": "c1", "run": "live"}
                assert alert["labels"] == own | {"team": "gpu", "incident_escalation": "2"}
                assert alert["annotations"]["culprit"] == "rack/r1"
                assert alert["annotations"]["summary"] == '{{ .Status }} "x" (code)'
            eventually(lambda: notified() == ["firing", "firing"])
            send(over := revised(wider, "resolve"))
            assert alerts() == [[], []]
            eventually(lambda: notified() == ["firing", "firing", "resolved"])
            send(revised(over, "reopen"))
            assert [len(firing) for firing in alerts()] == [1, 1]
            eventually(lambda: notified() == ["firing", "firing", "resolved", "firing"])
            assert [backlog.incidents for backlog in pager.backlog().values()] == [1, 0, 0]
