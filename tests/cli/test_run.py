"""One machine with no broker, on the fake NVML."""

import subprocess

from racksense.sinks.servicenow.standin import StandIn
from tests.fake_nvml import FakeNvml
from tests.processes import eventually, json_lines, racksense, running, write_config

SETTINGS = """
[agent]
host = "n01"
interval_seconds = 0.2
kernel_log = false
[rules]
temperature_warning_seconds = 1
recovery_seconds = 1
correlation_wait_seconds = 0
"""


def test_an_incident_outlives_kill_9_and_its_one_ticket_closes(tmp_path):
    nvml = FakeNvml(tmp_path, gpus=2)
    nvml.gpus[1].temperature = 87
    with StandIn() as standin:
        config = write_config(tmp_path, standin=standin, more=SETTINGS)
        with running("run", "--config", config, env=nvml.env):
            (ticket,) = eventually(standin.tickets)
            assert "another racksense" in racksense("run", "--config", config, env=nvml.env, status=1).stderr
        with running("run", "--config", config, "--json", env=nvml.env, stdout=subprocess.PIPE) as process:
            nvml.gpus[1].temperature = 60
            eventually(lambda: standin.tickets()[0]["state"] == "6")
            racksense("lifecycle", "rebooting", "n01", "--config", config)
            process.terminate()
            assert process.wait(30) == 0
            assert process.stdout.read().count('"status":"pending"') == 2
        assert [each["number"] for each in standin.tickets()] == [ticket["number"]]

    query = f"SELECT status FROM statuses WHERE gpu = '{nvml.gpus[1].uuid}' ORDER BY revision"
    statuses = [row["status"] for row in json_lines("sql", "--config", config, query)]
    assert statuses == ["active", "warning", "active", "pending"]
    query = "SELECT count() AS rows, uniqExact(gpu, time) AS samples FROM gpu_samples"
    (counts,) = json_lines("sql", "--config", config, query)
    assert counts["rows"] == counts["samples"] > 10


def test_a_command_with_nothing_running_says_so(tmp_path):
    assert "no `racksense run`" in racksense("clear", "gpu/A", "--data-dir", tmp_path, status=1).stderr
