"""The guard in the agent, through the real pynvml on the fake NVML."""

import json
import os
import socket
import subprocess
import time

import pytest

from racksense.cli import main
from racksense.config import Config
from racksense.config.loading import validate
from racksense.services.agent import open_sampler
from tests.fake_nvml import FakeNvml
from tests.processes import eventually, running, write_config

AGENT = {"host": "n01", "interval_seconds": 3600, "kernel_log": False, "host_metrics": False, "nics": False}


@pytest.fixture
def nvml(tmp_path):
    nvml = FakeNvml(tmp_path, gpus=2)
    for gpu in nvml.gpus:
        # Warm, so that it is read often.
        gpu.slowdown_temperature, gpu.temperature, gpu.power_limit_mw = 92, 83, 650_000
    return nvml


@pytest.fixture
def sampler_with(tmp_path, nvml, monkeypatch):
    nvml.install(monkeypatch)
    return lambda **guard: open_sampler(
        validate({"agent": AGENT, "guard": guard, "data_dir": "data"}, Config, "test", tmp_path)
    )


def told(sampler):
    return [
        event for message in sampler.poll(0.1) for reading in message.readings for event in reading.events
    ]


def test_by_default_it_advises_and_changes_nothing(nvml, sampler_with, caplog):
    nvml.gpus[1].temperature = 88
    with sampler_with(pdu_trip_celsius=86) as sampler:
        (event,) = eventually(lambda: told(sampler), 20)
    assert (event.kind, event.origin, event.gpu, event.code) == ("guard", "guard", nvml.gpus[1].uuid, 2)
    assert "advised: power limit from 650 to 435 W" in event.text
    assert nvml.calls("DeviceSetPowerManagementLimit") == 0
    assert caplog.text.count("the PDU trips at 86 °C, below the guard's tier 2") == 1


def test_a_hanging_gpu_holds_up_no_other(tmp_path, nvml, sampler_with, capsys):
    try:
        with sampler_with(power_limit_mode="auto") as sampler:
            eventually(lambda: nvml.calls("DeviceGetTemperatureV") > 4, 20)
            nvml.gpus[0].hang, nvml.gpus[1].temperature = True, 90
            eventually(lambda: nvml.gpus[1].power_limit_mw == 200_000, 5)
        assert nvml.gpus[1].power_limit_mw == 650_000
        assert [event.code for event in told(sampler)] == [3, 0]
    finally:
        nvml.gpus[0].hang = False
    assert main(["audit", "verify", "--data-dir", str(tmp_path / "data/guard")]) == 0
    assert "entries intact: 6" in capsys.readouterr().out  # two changes of two entries, and two hooks advised


def test_hooks_get_the_workloads_in_order_of_priority_and_a_stuck_one_delays_nothing(
    tmp_path, nvml, sampler_with
):
    gpu, calls = nvml.gpus[0], tmp_path / "calls"
    calls.touch()
    note = [
        "sh",
        "-c",
        'echo "$1 $(cat)" >> "$0"; [ "$2" != 1 ] || sleep 60',
        str(calls),
        "{pids};x",
        "{tier}",
    ]
    hook = {"command": note, "timeout_seconds": 4}
    marks = [{"RACKSENSE_PRIORITY": "low"}, {}, {"RACKSENSE_PRIORITY": "critical"}]
    jobs = [subprocess.Popen(["sleep", "60"], env={"PATH": os.defpath} | mark) for mark in marks]
    gpu.pid_0, gpu.pid_1, gpu.pid_2 = low, normal, critical = [job.pid for job in jobs]

    def called(count):
        eventually(lambda: calls.read_text().count("\n") >= count, 20)
        argument, given = calls.read_text().splitlines()[count - 1].split(" ", 1)
        call = json.loads(given)
        pids = [workload["pid"] for workload in call["workloads"]]
        assert (argument, call["gpu"]) == (",".join(map(str, pids)) + ";x", gpu.uuid)
        return call["kind"], set(pids)

    hooks = dict.fromkeys(("back_off", "emergency", "resume"), hook)
    try:
        with sampler_with(hooks_mode="auto", hold_seconds=1, spare_critical_seconds=1, **hooks):
            gpu.temperature = 85
            assert called(1) == ("back_off", {low})
            gpu.temperature, began = 91, time.monotonic()
            assert called(2) == ("emergency", {low, normal})
            assert time.monotonic() - began < 3
            assert called(3) == ("emergency", {low, normal, critical})
            gpu.temperature = 80
            assert called(4) == ("resume", {low, normal, critical})
    finally:
        for job in jobs:
            job.kill()
            job.wait()
    assert "stopped after 4 s" in (tmp_path / "data/guard/audit/log.jsonl").read_text()
    assert list((tmp_path / "data/guard").glob("*.json")) == []


def test_limits_are_restored_after_kill_9_and_on_exit_with_no_kafka(tmp_path, nvml):
    settings = '[agent]\nkernel_log = false\n[guard]\npower_limit_mode = "auto"\n'
    # Not a broker: a port of this test's own, which refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = write_config(tmp_path, more=settings)
        agent = ("agent", "--config", config, "--kafka", f"127.0.0.1:{closed.getsockname()[1]}")
        cooled, hot = nvml.gpus
        cooled.temperature = hot.temperature = 90
        with running(*agent, env=nvml.env):
            eventually(lambda: cooled.power_limit_mw == hot.power_limit_mw == 200_000)
    assert cooled.power_limit_mw == 200_000

    cooled.temperature, hot.temperature = 60, 86
    with running("run", "--config", config, "--json", env=nvml.env, stdout=subprocess.PIPE) as process:
        eventually(lambda: cooled.power_limit_mw == 650_000)
        time.sleep(1)
        assert hot.power_limit_mw == 200_000
        process.terminate()
        assert process.wait(30) == 0
        assert "the guard stops at tier 2; power limit from 200 to 650 W" in process.stdout.read()
    assert hot.power_limit_mw == 650_000
    assert list((tmp_path / "data/guard").glob("*.json")) == []
