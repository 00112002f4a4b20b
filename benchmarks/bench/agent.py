"""The edge agent's memory and CPU, with 8 GPUs on the fake NVML and 8 NICs of plain files."""

import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.harness import own_kafka, scratch, started
from racksense.producers.nic.names import COUNTERS
from racksense.schemas.topics import TELEMETRY
from tests.fake_nvml import FakeNvml
from tests.processes import command, topic_records
from tests.producers.nic.machine import Machine

_DEVICES = 8


def agent(warm_up_seconds: float, seconds: float) -> dict[str, float]:
    with own_kafka() as kafka, scratch() as folder:
        nvml, machine = FakeNvml(folder, _DEVICES), Machine(folder / "sys")
        counters = {f"counters/{name}": 1000 for name in list(COUNTERS)[:24]}  # about as many as mlx5 has
        for number in range(_DEVICES):
            machine.nic(f"mlx5_{number}", machine.pci(f"pci0000:00/0000:{number:02x}:00.0"), counters)
        (folder / "kern.log").touch()
        (folder / "agent.toml").write_text(
            'data_dir = "data"\n[agent]\nkernel_log_path = "kern.log"\nsysfs_path = "sys"\n'
        )
        # With bytecode, as after `pip install`: compiling pynvml leaves its mark on memory.
        env = nvml.env | {"PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
        line = command("agent", "--config", folder / "agent.toml")
        subprocess.run([*line, "--once"], env=env, stdout=subprocess.DEVNULL, check=True)
        with started([*line, "--kafka", *kafka.brokers], folder / "agent.log", env=env) as process:
            time.sleep(warm_up_seconds)
            before = _cpu_seconds(process)
            time.sleep(seconds)
            percent, rss = 100 * (_cpu_seconds(process) - before) / seconds, process.memory_info().rss
        readings = [each for message in topic_records(kafka, TELEMETRY) for each in message.readings]
        if not any(len(reading.gpus) == len(reading.nics) == _DEVICES for reading in readings):
            raise SystemExit("the agent did not publish all its GPUs and NICs")
    return {"mib": rss / 2**20, "percent_of_a_core": percent}


def _cpu_seconds(process: psutil.Process) -> float:
    """In nanoseconds from the scheduler: the usual 10 ms ticks are too coarse for so little."""
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
