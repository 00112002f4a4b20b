"""The edge agent's memory and CPU as deployed, with 8 GPUs on the fake NVML and 8 NICs of plain files.

It runs from the light install, its thermal guard may act and so has the audit log open, and it is scraped.
"""

import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.harness import metrics, own_kafka, scratch, started, wait_until
from infra.kafka.broker import free_port
from racksense.producers.collectors.nic.names import COUNTERS
from racksense.schemas.topics import TELEMETRY
from tests.fake_nvml import FakeNvml
from tests.processes import topic_records
from tests.producers.collectors.nic.machine import Machine

_DEVICES = 8
_SCRAPE_SECONDS = 15
_ROOT = Path(__file__).parents[2]
_CONFIG = """data_dir = "data"
[agent]
kernel_log_path = "kern.log"
sysfs_path = "sys"
[guard]
power_limit_mode = "auto"
"""


def agent(warm_up_seconds: float, seconds: float) -> dict[str, float]:
    with own_kafka() as kafka, scratch() as folder:
        nvml, machine, port = FakeNvml(folder, _DEVICES), Machine(folder / "sys"), free_port()
        counters = {f"counters/{name}": 1000 for name in list(COUNTERS)[:24]}  # about as many as mlx5 has
        for number in range(_DEVICES):
            machine.nic(f"mlx5_{number}", machine.pci(f"pci0000:00/0000:{number:02x}:00.0"), counters)
        (folder / "kern.log").touch()
        (folder / "agent.toml").write_text(_CONFIG)
        line = [_light_install(folder / "venv"), "agent", "--config", str(folder / "agent.toml")]
        line += ["--metrics-port", str(port), "--kafka", *kafka.brokers]
        with started(line, folder / "agent.log", env=nvml.env) as process:
            wait_until(lambda: metrics(port), 120)
            time.sleep(warm_up_seconds)
            before, rss, scrapes = _cpu_seconds(process), 0, max(1, round(seconds / _SCRAPE_SECONDS))
            for _ in range(scrapes):
                metrics(port)
                time.sleep(seconds / scrapes)
                rss = max(rss, process.memory_info().rss)
            percent = 100 * (_cpu_seconds(process) - before) / seconds
        readings = [each for message in topic_records(kafka, TELEMETRY) for each in message.readings]
        if not any(len(reading.gpus) == len(reading.nics) == _DEVICES for reading in readings):
            raise SystemExit("the agent did not publish all its GPUs and NICs")
        if not (folder / "data/guard/audit/head.json").exists():
            raise SystemExit("the guard did not open its audit log")
    return {"mib": rss / 2**20, "percent_of_a_core": percent}


def _light_install(folder: Path) -> str:
    """With bytecode, as pip installs: compiling pynvml leaves its mark on memory."""
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder / "bin/python"]
    install += ["--no-deps", "--refresh-package", "racksense"]
    subprocess.run([*install, "--requirement", _ROOT / "infra/requirements-agent.txt", _ROOT], check=True)
    return str(folder / "bin/racksense")


def _cpu_seconds(process: psutil.Process) -> float:
    """From the process's CPU clock. The usual 10 ms ticks are too coarse, and threads come and go."""
    return time.clock_gettime(~process.pid << 3 | 2)  # Linux's clock_getcpuclockid(3)
