import re
import sys
import threading
from collections import Counter

import httpx
import pytest

from racksense.cli import demo
from racksense.demo import site, story
from tests.processes import eventually, json_lines, racksense, running


@pytest.mark.timeout(900)
def test_the_demo_plays_a_day_and_keeps_it_beside_a_second_start(tmp_path):
    data_dir, said, printed = tmp_path / "data", tmp_path / "stderr", tmp_path / "stdout"

    def rows(query):
        return [tuple(row.values()) for row in json_lines("sql", "--data-dir", data_dir, query)]

    with (
        said.open("w") as stderr,
        printed.open("w") as stdout,
        running("demo", "--port", 0, "--data-dir", data_dir, stdout=stdout, stderr=stderr) as process,
    ):
        eventually(lambda: "now live" in said.read_text() or process.poll() is not None, seconds=600)
        assert said.read_text().startswith("The console: http://127.0.0.1:"), said.read_text()
        url, tickets = re.findall(r"http://\S+", said.read_text())[:2]
        for path in ("", "healthz", "metrics", "openapi.json"):
            assert httpx.get(url + path, timeout=60).status_code == 200
        assert "A stand-in for ServiceNow" in httpx.get(tickets, timeout=60).text
        summary = httpx.get(f"{url}api/v1/summary", timeout=60).json()
        assert (summary["clusters"], summary["gpus"]) == (3, 152)
        assert {status for status, count in summary["statuses"].items() if not count} <= {
            "idle"  # as the time of day has it
        }
        rack = httpx.get(f"{url}api/v1/racks/{site.NVL72_RACK}", timeout=60).json()
        assert (rack["state"], rack["usable_gpus"], rack["reservation"]) == ("degraded", 68, "pretraining")

        past = rows("SELECT cause, culprit FROM incidents WHERE NOT open AND time < now() - INTERVAL 1 HOUR")
        assert Counter(cause for cause, _ in past) == Counter(
            ["congestion", "cooling", "breaker_trip", "miscabling", "gpu_memory", "host_silent"],
            nvlink_domain=1,
            gpu_overheat=1,
        )
        assert ("congestion", f"leaf/{story.MENDED_LEAF}") in past
        assert ("cooling", f"rack/{story.UNCOOLED_RACK}") in past
        assert ("breaker_trip", f"breaker/{story.TRIPPED_FEED}") in past

        def closed():
            numbers = re.findall(r"(INC\d+) (opened|resolved)", printed.read_text())
            return {
                number for number, action in numbers if action == "resolved" and (number, "opened") in numbers
            }

        eventually(lambda: len(closed()) >= len(past))
        process.terminate()
        assert process.wait(60) == 0
    assert not re.search("WARNING|ERROR|Traceback", said.read_text())

    racksense("demo", "--port", 0, "--hours", 1, "--duration", 0.1, "--data-dir", data_dir)
    runs = rows("SELECT DISTINCT run FROM decisions")
    assert [run.startswith("demo:") for (run,) in runs] == [True, True]
    assert [path.name for path in data_dir.iterdir()] == ["history"]


@pytest.mark.parametrize(("terminal", "display"), [(True, ":0"), (True, ""), (False, ":0")])
def test_a_browser_opens_only_with_a_terminal_and_a_display(monkeypatch, terminal, display):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    demo._open_browser("the address")
    for thread in threading.enumerate():
        if thread.name == "browser":
            thread.join()
    assert opened == (["the address"] if terminal and display else [])
