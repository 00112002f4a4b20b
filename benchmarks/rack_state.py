"""From a tray's fault to its rack's new state on the racks topic: python -m benchmarks.rack_state

A broker, a worker and one tray's agent are real processes; that agent reads the tests' fake NVML. This
script reports for all the other trays.
"""

import argparse
import subprocess
import tempfile
import threading
import time
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.harness import own_kafka, wait_until, worker
from racksense.client.commands import new_command
from racksense.client.connection import connect
from racksense.config import Config
from racksense.config.kafka import KafkaConfig
from racksense.inventory.packing import pack
from racksense.kafka.clients import new_codec
from racksense.kafka.reading import Reader
from racksense.kafka.receiving import open_envelopes
from racksense.kafka.sending import Sender
from racksense.schemas.telemetry import LIVE, Telemetry
from racksense.schemas.topics import RACKS
from racksense.times import now_ms
from tests.fake_nvml import FakeNvml
from tests.processes import running
from tests.racks import plan, tray_reading

REAL_TRAY = "r0-t01"
INTERVAL_SECONDS = 10


class Fleet:
    def __init__(self, kafka: KafkaConfig, hosts: list[str]) -> None:
        self.silent: set[str] = set()
        self.sent_at: dict[str, float] = {}
        self.states: dict[str, str] = {}
        self.entered_at: dict[tuple[str, str], float] = {}
        self.stop = threading.Event()
        self.threads = [
            threading.Thread(target=self._report, args=(kafka, hosts)),
            threading.Thread(target=self._watch, args=(kafka,)),
        ]

    def _report(self, kafka: KafkaConfig, hosts: list[str]) -> None:
        """Each tray in turn, spread evenly over the interval."""
        sender, started = Sender(kafka), time.monotonic()
        for number in count():
            if self.stop.wait(started + number * INTERVAL_SECONDS / len(hosts) - time.monotonic()):
                return
            if (host := hosts[number % len(hosts)]) not in self.silent:
                self.sent_at[host] = time.monotonic()
                sender.send(Telemetry(LIVE, "c1", host, 1, number, [tray_reading(host, now_ms())], 10_000))

    def _watch(self, kafka: KafkaConfig) -> None:
        codec = new_codec(kafka)
        with Reader(kafka, RACKS) as reader:
            reader.start({0: 0})
            while not self.stop.is_set():
                for rack in open_envelopes(codec, RACKS, reader.poll(0.01)):
                    if self.states.get(rack.domain) != rack.state:
                        self.entered_at[rack.domain, rack.state] = time.monotonic()
                        self.states[rack.domain] = rack.state


def show(what: str, seconds: list[float]) -> None:
    print(
        f"{what}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s, of {len(seconds)}", flush=True
    )


def measure_xids(config: Config, fleet: Fleet, nvml: FakeNvml, faults: int) -> None:
    random, seconds = Random(0), []
    for number in range(faults):
        time.sleep(random.random())
        started = time.monotonic()
        nvml.xid(number % 4, 79)
        wait_until(lambda: fleet.states["r0"] == "degraded", 30)
        seconds.append(fleet.entered_at["r0", "degraded"] - started)
        connect(config).decide([new_command("clear", f"host/{REAL_TRAY}")], 30)
        wait_until(lambda: fleet.states["r0"] == "whole", 30)
    show("Xid 79 in NVML to degraded", seconds)


def measure_silences(fleet: Fleet, racks: list[str]) -> None:
    fleet.silent = {f"{rack}-t05" for rack in racks}
    wait_until(lambda: all(fleet.states[rack] == "degraded" for rack in racks), 120)
    for state in ("unknown", "degraded"):
        seconds = [fleet.entered_at[rack, state] - fleet.sent_at[f"{rack}-t05"] for rack in racks]
        show(f"last sample to {state}", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--racks", type=int, default=21)
    parser.add_argument("--faults", type=int, default=30)
    options = parser.parse_args()
    racks = [f"r{number}" for number in range(options.racks)]
    inventory = plan(*racks)
    with own_kafka() as kafka, worker(kafka), tempfile.TemporaryDirectory() as folder:
        config, nvml, path = Config(kafka=kafka), FakeNvml(folder, 4), Path(folder, "agent.toml")
        connect(config).decide([new_command("inventory", value=part) for part in pack(inventory)], 60)
        # For this long after a worker's first start, no host is called silent.
        grace_ends = time.monotonic() + config.rules.outage_grace_seconds
        path.write_text(f'data_dir = "data"\n[agent]\nhost = "{REAL_TRAY}"\nkernel_log = false\n')
        fleet = Fleet(kafka, [host.name for host in inventory.hosts if host.name != REAL_TRAY])
        arguments = ("agent", "--config", path, "--kafka", *kafka.brokers)
        with running(*arguments, env=nvml.env, stderr=subprocess.DEVNULL):
            for thread in fleet.threads:
                thread.start()
            try:
                wait_until(lambda: list(fleet.states.values()) == ["whole"] * len(racks), 90)
                measure_xids(config, fleet, nvml, options.faults)
                time.sleep(max(0, grace_ends + INTERVAL_SECONDS + 2 - time.monotonic()))
                measure_silences(fleet, racks[1:])
            finally:
                fleet.stop.set()
                for thread in fleet.threads:
                    thread.join()


if __name__ == "__main__":
    main()
