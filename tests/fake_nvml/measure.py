"""The agent's memory and CPU on the fake NVML: python -m tests.fake_nvml.measure HOST:PORT"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from racksense.config.kafka import KafkaConfig
from racksense.kafka.admin import Admin
from racksense.producers.nic.names import COUNTERS
from tests.fake_nvml import FakeNvml
from tests.producers.nic.machine import Machine


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brokers")
    parser.add_argument("--gpus", type=int, default=8)
    parser.add_argument("--nics", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    prefix = f"measure-{uuid.uuid4().hex[:8]}."
    Admin(KafkaConfig(brokers=options.brokers, topic_prefix=prefix, detector_partitions=1)).ensure_topics()
    with tempfile.TemporaryDirectory() as folder:
        nvml = FakeNvml(folder, options.gpus)
        Path(folder, "kern.log").touch()
        machine = Machine(Path(folder, "sys"))
        counters = {f"counters/{name}": 1000 for name in list(COUNTERS)[:24]}  # about as many as mlx5 has
        for number in range(options.nics):
            machine.nic(f"mlx5_{number}", machine.pci(f"pci0000:00/0000:{number:02x}:00.0"), counters)
        Path(folder, "agent.toml").write_text(
            f'data_dir = "data"\n[agent]\nkernel_log_path = "kern.log"\nsysfs_path = "sys"\n'
            f'[kafka]\ntopic_prefix = "{prefix}"\n'
        )
        # With bytecode, as after `pip install`: compiling pynvml leaves its mark on memory.
        env = nvml.env | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [
            sys.executable,
            "-m",
            "racksense",
            "agent",
            "--config",
            os.fspath(Path(folder, "agent.toml")),
        ]
        subprocess.run([*command, "--once"], env=env, stdout=subprocess.DEVNULL, check=True)
        agent = psutil.Popen([*command, "--kafka", options.brokers], env=env)
        try:
            time.sleep(15)
            before = cpu_seconds(agent)
            time.sleep(options.seconds)
            percent = 100 * (cpu_seconds(agent) - before) / options.seconds
            print(f"{agent.memory_info().rss / 2**20:.1f} MiB RSS, {percent:.2f} % of a core")
        finally:
            agent.terminate()
            agent.wait()


if __name__ == "__main__":
    main()
