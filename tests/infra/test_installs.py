"""The Dockerfile's steps without Docker: a wheel from its context, in an environment of the agent's pins."""

import json
import re
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import closing
from http.client import HTTPConnection

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from infra.kafka.broker import free_port
from racksense.cli import parse
from racksense.kafka.admin import Admin
from racksense.schemas.topics import COMMANDS, TELEMETRY
from tests.fake_nvml import FakeNvml
from tests.infra.shipped import BIN, INFRA, ROOT, succeeds
from tests.processes import eventually, topic_records, write_config
from tests.producers.collectors.slurm.test_collector import SACCT

DOCKERFILE = (INFRA / "Dockerfile").read_text()
CONTEXT = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pins(path):
    return {each.name: str(each.specifier) for each in map(Requirement, path.read_text().splitlines())}


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The `racksense` of a GPU host."""
    folder, uv = tmp_path_factory.mktemp("light"), BIN / "uv"
    (folder / "source").mkdir()
    for name in CONTEXT:
        if not name.startswith("infra/"):
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                ROOT / name, folder / "source" / name
            )
    succeeds(uv, "venv", "--python", BIN / "python", folder / "venv")
    install = ["pip", "install", "--python", folder / "venv/bin/python", "--no-deps"]
    succeeds(uv, *install, "--requirement", INFRA / "requirements-agent.txt", folder / "source")
    shutil.rmtree(folder / "source")
    return folder / "venv/bin/racksense"


def test_the_dockerfile_uses_only_its_context_and_real_commands():
    copied = [name for line in re.findall(r"(?m)^COPY (.*) \S+$", DOCKERFILE) for name in line.split()]
    assert {*copied, *re.findall(r"--mount=source=([^,]+)", DOCKERFILE)} == set(CONTEXT)
    agent, server = map(json.loads, re.findall(r"(?m)^CMD (.*)", DOCKERFILE))
    assert str(parse(agent).data_dir) in DOCKERFILE.partition("AS wheel")[0]
    with pytest.raises(SystemExit, match="0"):
        parse(server)


def test_the_images_get_the_tested_versions():
    tested, server = pins(ROOT / "requirements.txt"), pins(INFRA / "requirements-server.txt")
    assert pins(INFRA / "requirements-agent.txt").items() <= server.items() <= tested.items(), "make pins"
    assert {canonicalize_name(Requirement(each).name) for each in PROJECT["dependencies"]} <= server.keys()
    for path in INFRA.glob("kubernetes/*/kustomization.yaml"):
        assert f"newTag: {PROJECT['version']} " in path.read_text()


def test_the_light_agent_publishes_guards_and_serves_metrics(light, kafka, tmp_path):
    Admin(kafka).ensure_topics()
    nvml, port = FakeNvml(tmp_path, gpus=8), free_port()
    nvml.gpus[3].temperature = 88
    more = '[agent]\ninterval_seconds = 0.5\nkernel_log = false\n[guard]\npower_limit_mode = "auto"\n'
    config = write_config(tmp_path, kafka, more=more)
    line = [light, "agent", "--config", config, "--metrics-port", str(port)]
    with subprocess.Popen(line, env=nvml.env, cwd=tmp_path) as agent:

        def has_published():
            assert agent.poll() is None
            return any(
                len(each.gpus) == 8 for one in topic_records(kafka, TELEMETRY) for each in one.readings
            )

        try:
            eventually(has_published)
            eventually(lambda: nvml.gpus[3].power_limit_mw < 700_000)
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET", "/metrics")
                assert b"racksense_spool" in connection.getresponse().read()
            succeeds(light, "backup", "--config", config, "host.tar", cwd=tmp_path)
        finally:
            agent.terminate()
    assert (agent.returncode, nvml.gpus[3].power_limit_mw) == (0, 700_000)
    succeeds(light, "restore", "--data-dir", "restored", "host.tar", cwd=tmp_path)
    verdict = succeeds(light, "audit", "verify", "--data-dir", "restored/guard", cwd=tmp_path)
    assert re.match(r"entries intact: [1-9]", verdict)


def test_the_light_agent_follows_slurm(light, kafka, tmp_path):
    Admin(kafka).ensure_topics()
    (tmp_path / "table").write_text(json.dumps([{"JobID": 7, "Start": int(time.time()), "NodeList": "n01"}]))
    more = "[agent]\nnvml = false\nkernel_log = false\n[agent.slurm]\nreservations = false\n"
    more += f"sacct = {json.dumps([sys.executable, '-c', SACCT, 'table'])}\n"
    more += 'sinfo = ["sh", "-c", "echo \'n01|down+reboot_issued\'"]\n'
    line = [light, "agent", "--config", write_config(tmp_path, kafka, more=more)]
    with subprocess.Popen(line, cwd=tmp_path) as agent:
        try:
            (command,) = eventually(lambda: topic_records(kafka, COMMANDS))
            (message,) = eventually(
                lambda: [m for m in topic_records(kafka, TELEMETRY) if m.readings[0].jobs]
            )
        finally:
            agent.terminate()
    assert (command.verb, command.target, command.value) == ("lifecycle", "host/n01", "rebooting")
    assert [(job.job, job.hosts) for job in message.readings[0].jobs] == [("7", ["n01"])]


def test_a_light_install_says_what_a_server_role_lacks(light, tmp_path):
    done = subprocess.run([light, "worker"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert "A light install runs only the agent" in done.stderr
