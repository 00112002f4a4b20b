import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from racksense.errors import RacksenseError
from racksense.monitoring import Vitals, answers
from racksense.monitoring.catalogue import JOURNAL_RECORDS, METRICS, REPEATS
from racksense.monitoring.server import serve

ROOT = Path(__file__).parents[2]


def test_healthz_fails_until_every_loop_has_begun_and_when_one_stops():
    now = [0]
    vitals = Vitals("tickets", 10, lambda: now[0])
    with serve(vitals, "127.0.0.1", 0) as url, httpx.Client(base_url=url, verify=False) as client:

        def health():
            answer = client.get("/healthz")
            return answer.status_code, answer.json()["status"], answer.json()["waiting_for"]

        assert health() == (503, "starting", [])
        quick, slow = vitals.pulse("quick"), vitals.pulse("slow", extra_seconds=5)
        quick.beat()
        assert health() == (503, "starting", ["slow"])
        assert slow.beating(lambda: False)() is False
        assert health() == (200, "ok", [])
        now[0] = 11
        assert health() == (503, "stuck", ["quick"])
        assert 'racksense_loop_age_seconds{loop="quick"} 11.0' in client.get("/metrics").text
        quick.beat()
        assert health() == (200, "ok", [])
        assert client.get("/other").status_code == 404
        assert client.get("/metrics", headers={"Host": "other.example"}).status_code == 421
        with pytest.raises(RacksenseError, match="in use"), serve(vitals, "127.0.0.1", client.base_url.port):
            pass


def test_a_failing_gauge_leaves_the_others():
    def broken():
        raise RacksenseError("the disk is gone")

    vitals = Vitals()
    vitals.watch(JOURNAL_RECORDS, broken)
    vitals.count(REPEATS, 2)
    text = answers.metrics(vitals).body.decode()
    assert "racksense_repeats_total 2.0" in text and "journal" not in text


def test_an_agent_without_a_port_loads_no_server():
    script = """if True:
        import sys, racksense.cli.agent
        from racksense.config import Config
        with racksense.cli.agent.monitor(Config().monitoring, "agent"):
            print({"prometheus_client", "http.server", "fastapi"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_manual_and_the_alerts_follow_the_catalogue():
    names = {metric.name for metric in METRICS}
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    alerts = (ROOT / "infra/prometheus/alerts.yml").read_text()
    assert set(re.findall(r"racksense_\w+", manual)) == names
    assert set(re.findall(r"racksense_\w+", alerts)) <= names
    assert set(re.findall(r"`(Racksense\w+)`", manual)) == set(re.findall(r"alert: (\w+)", alerts))


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Debian's prometheus package")
@pytest.mark.parametrize(
    "check", ["check config prometheus.yml", "test rules alerts_test.yml", "check metrics"]
)
def test_promtool_agrees(check):
    vitals = Vitals()
    for metric in METRICS:
        vitals.count(metric, 1, *metric.labels)
    done = subprocess.run(
        ["promtool", *check.split()],
        cwd=ROOT / "infra/prometheus",
        input=answers.metrics(vitals).body,
        capture_output=True,
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
