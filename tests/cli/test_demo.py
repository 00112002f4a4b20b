import re
import subprocess

import httpx

from tests.processes import eventually, json_lines, racksense, running


def test_the_demo_serves_its_fleet_and_its_tickets(tmp_path):
    with running("demo", "--port", 0, "--data-dir", tmp_path, stderr=subprocess.PIPE) as demo:
        url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", demo.stderr.readline()))[0]
        for path in ("/healthz", "/metrics", "/openapi.json"):
            assert httpx.get(url + path).status_code == 200
        eventually(lambda: httpx.get(f"{url}/api/v1/summary").json()["gpus"] == 64)
        tickets = re.search(r'href="([^"]+)">Tickets', httpx.get(url).text)[1]
        assert "A stand-in for ServiceNow" in httpx.get(tickets).text


def test_the_demo_opens_and_closes_a_ticket_for_each_fault(tmp_path):
    output = racksense("demo", "--port", 0, "--duration", 12, "--data-dir", tmp_path / "demo").stdout
    opened, resolved = (set(re.findall(rf"(INC\d+) {action}", output)) for action in ("opened", "resolved"))
    assert len(opened) >= 4
    assert resolved == opened
    causes = json_lines("sql", "--data-dir", tmp_path / "demo", "SELECT DISTINCT cause FROM incidents")
    assert {row["cause"] for row in causes} >= {"gpu_overheat", "gpu_memory", "gpu_lost", "host_silent"}
