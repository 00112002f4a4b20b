"""Every role of a fleet as a real process, seen only through its ports."""

import re
import shutil
import signal
from contextlib import ExitStack

import httpx
from prometheus_client.parser import text_string_to_metric_families

from racksense.kafka.admin import Admin
from racksense.kafka.sending import Sender
from racksense.schemas.telemetry import LIVE, GpuSample, Reading, Telemetry
from racksense.schemas.topics import TELEMETRY
from racksense.times import now_ms
from tests.processes import eventually, running, write_config
from tests.supervisor.worn import worn

ROLES = ("worker", "history", "tickets", "actuator", "agent")
SETTINGS = """
[agent]
nvml = false
kernel_log = false
interval_seconds = 1
[history]
batch_seconds = 0.2
[supervisor]
interval_seconds = 3
[api]
port = 0
anonymous = "operate"
[monitoring]
ports = { worker = 0, history = 0, tickets = 0, actuator = 0 }
"""


def test_each_role_tells_of_itself(kafka, tmp_path, empty_history):
    config = write_config(tmp_path, kafka, more=SETTINGS)
    shutil.copytree(empty_history, tmp_path / "data", symlinks=True)
    Admin(kafka).ensure_topics()
    sender = Sender(kafka)
    for _ in range(2):
        sender.send(Telemetry(LIVE, "c", "n01", 1, 1, [Reading(now_ms(), [GpuSample("A", power_watts=-5)])]))
    sender.send_bytes(TELEMETRY, "n01", b"junk", 0)
    sender.flush()

    def url(role, what="metrics are"):
        return eventually(lambda: re.search(rf"{what} at (\S+:\d+)", (tmp_path / role).read_text()))[1]

    def metrics(role):
        families = text_string_to_metric_families(client.get(f"{url(role)}/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {" ".join([each.name[10:], *sorted(each.labels.values())]): each.value for each in samples}

    with ExitStack() as stack:
        client, processes = stack.enter_context(httpx.Client(timeout=30)), {}
        for role in ROLES:
            log = stack.enter_context((tmp_path / role).open("w"))
            port = ["--metrics-port", 0] * (role == "agent")
            processes[role] = stack.enter_context(running(role, "--config", config, *port, stderr=log))
        for role in ROLES:
            eventually(lambda role=role: client.get(f"{url(role)}/healthz").status_code == 200)

        worker = eventually(lambda: "lag_seconds 1 signals" in (found := metrics("worker")) and found)
        counts = (
            "repeats_total",
            "impossible_values_total",
            "gpu_samples_total",
            "dead_letters_total telemetry",
        )
        assert [worker[name] for name in counts] == [1, 1, 1, 1]
        assert worker["checkpoint_age_seconds 0 telemetry"] < 60
        eventually(lambda: metrics("agent").get("spooled_messages_total"))
        assert {"spool_bytes", "spool_dropped_messages_total"} <= metrics("agent").keys()
        assert metrics("tickets")["ticket_backlog_age_seconds"] == 0
        assert metrics("actuator")["unfinished_actions approved"] == 0

        api = url("history", "the API is") + "/api/v1"
        client.post(f"{api}/commands/lifecycle", json={"host": "n01", "state": "stopped"}).raise_for_status()
        eventually(lambda: client.get(f"{api}/gpus?status=pending").json()["items"])

        # The history also runs the supervisor, whose proposals and answers go through the workers.
        sender.send(worn("n02", now_ms(), 4))
        sender.flush()
        (proposal,) = eventually(lambda: client.get(f"{api}/actions?target=host/n02").json()["items"])
        assert (proposal["kind"], proposal["state"]) == ("ticket", "proposed")
        client.post(f"{api}/actions/{proposal['id']}/approve", json={}).raise_for_status()
        (opened,) = eventually(lambda: client.get(f"{api}/incidents?cause=at_risk").json()["items"])
        eventually(lambda: client.get(f"{api}/actions/{proposal['id']}").json()["incident"] == opened["id"])

        def history_lag():
            return max(seconds for name, seconds in metrics("history").items() if name.startswith("lag"))

        eventually(lambda: history_lag() < 2)
        processes["worker"].send_signal(signal.SIGSTOP)
        eventually(lambda: history_lag() > 2.5)
        processes["history"].terminate()
        assert processes["history"].wait(30) == 0
    assert [role for role in ROLES if "Traceback" in (tmp_path / role).read_text()] == []
