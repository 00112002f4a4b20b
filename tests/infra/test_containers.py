"""The images and the compose file on a Docker engine. Takes minutes; compose.yaml's ports must be free."""

import json
import secrets
import subprocess
import uuid
from functools import partial

import httpx
import pytest

from racksense.config.kafka import KafkaConfig
from racksense.kafka.sending import Sender
from racksense.schemas.telemetry import Telemetry
from racksense.times import now_ms
from tests.infra.dashboards import DASHBOARDS, fleet_records, with_variables
from tests.infra.shipped import INFRA, ROOT, succeeds
from tests.processes import eventually

pytestmark = pytest.mark.timeout(1800)

PASSWORD = secrets.token_hex(16)
SECRETS = ("CLICKHOUSE_PASSWORD", "CLICKHOUSE_READER_PASSWORD", "GRAFANA_PASSWORD", "API_TOKEN")


@pytest.fixture(scope="module", autouse=True)
def _needs_docker(docker_answers):
    if not docker_answers:
        pytest.skip("no Docker engine answers")


@pytest.fixture(scope="module")
def stack():
    from testcontainers.compose import DockerCompose

    with pytest.MonkeyPatch.context() as patch:
        # A name of its own, since its volumes are removed afterwards.
        patch.setenv("COMPOSE_PROJECT_NAME", f"racksense-test-{uuid.uuid4().hex[:8]}")
        for name in SECRETS:
            patch.setenv(name, PASSWORD)
        with DockerCompose(INFRA / "compose", "compose.yaml", build=True, wait=True) as compose:
            sender = Sender(KafkaConfig(brokers=["127.0.0.1:9092"]))
            for record in fleet_records():
                if isinstance(record, Telemetry):
                    sender.send(record)
            sender.flush()
            yield compose


def test_the_agents_image_reads_its_host():
    tag = f"racksense-agent-test:{uuid.uuid4().hex[:8]}"
    succeeds("docker", "build", "--file", INFRA / "Dockerfile", "--target", "agent", "--tag", tag, ROOT)
    try:
        line = ["docker", "run", "--rm", "--read-only", "--network", "none", tag, "agent", "--once"]
        assert json.loads(subprocess.check_output(line))["readings"][0]["host"]
    finally:
        succeeds("docker", "image", "rm", tag)


def test_a_fault_reaches_the_ticket_ledger_and_its_backup(stack):
    def output(*arguments):
        return stack.exec_in_container(["racksense", *arguments], "tickets")[0]

    eventually(lambda: "n01" in output("tickets", "--list"), 300)
    output("backup", "/tmp/backup.tar")
    output("restore", "/tmp/backup.tar", "--data-dir", "/tmp/restored")
    assert "n01" in output("tickets", "--list", "--data-dir", "/tmp/restored")


def test_grafana_has_the_dashboards_and_may_only_read_the_history(stack):
    with httpx.Client(base_url="http://127.0.0.1:3000", auth=("admin", PASSWORD), timeout=60) as grafana:

        def answer(target, source):
            query = target | {"datasource": source, "rawSql": with_variables(target["rawSql"])}
            span = {"from": str(now_ms() - 10_800_000), "to": str(now_ms())}
            return grafana.post("/api/ds/query", json=span | {"queries": [query | {"intervalMs": 60_000}]})

        def has_rows(target, source):
            try:
                result = answer(target, source).json().get("results", {}).get(target["refId"], {})
            except httpx.TransportError:  # It is still installing its plugin.
                return False
            return any(any(frame["data"]["values"]) for frame in result.get("frames", ()))

        for dashboard in DASHBOARDS.values():
            for panel in dashboard["panels"]:
                for target in panel["targets"]:
                    eventually(partial(has_rows, target, panel["datasource"]), 300)
            assert grafana.get(f"/api/dashboards/uid/{dashboard['uid']}").is_success
        change = target | {"rawSql": "TRUNCATE TABLE stored_events"}
        assert "Not enough privileges" in answer(change, panel["datasource"]).text
