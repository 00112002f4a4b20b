"""What the benchmarks share: a broker of their own, a generated fleet, and a worker to watch."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import get_args

import psutil
from confluent_kafka import TopicPartition

from infra.kafka.broker import Broker
from racksense.config.kafka import KafkaConfig
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_consumer
from racksense.producers.simulator import Fleet, Injection
from racksense.producers.simulator.faults import HostKind
from racksense.schemas.telemetry import Telemetry, Tick
from racksense.schemas.topics import TELEMETRY

RUN = "benchmark"
START_MS = 1_772_323_200_000


def generated_fleet(gpus: int) -> Fleet:
    """Hosts of 8 GPUs every 10 s, with a lasting fault on 1 % of the GPUs."""
    fleet, random = Fleet(gpus // 8, START_MS, run=RUN), Random(0)
    kinds = [kind for kind in get_args(HostKind) if kind != "host_down"]
    for host in random.sample(list(fleet.hosts), gpus // 100):
        fleet.injections.append(Injection(random.choice(kinds), f"{host}/{random.randrange(8)}", 10, 10**9))
    return fleet


def steps(fleet: Fleet, count: int) -> Iterator[Telemetry | Tick]:
    for _ in range(count):
        yield Tick(RUN, fleet.next_ms)
        yield from fleet.step()


@contextmanager
def own_kafka() -> Iterator[KafkaConfig]:
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder))
        broker.start()
        try:
            kafka = KafkaConfig(brokers=[broker.address])
            Admin(kafka).ensure_topics()
            yield kafka
        finally:
            broker.stop()


@contextmanager
def worker(kafka: KafkaConfig) -> Iterator[psutil.Popen]:
    command = [sys.executable, "-m", "racksense", "worker", "--kafka", *kafka.brokers]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def wait_until(condition: Callable[[], object], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting after {seconds} s")
        time.sleep(0.2)


def wait_until_current(kafka: KafkaConfig) -> None:
    """Until the workers have acknowledged all the telemetry that is in Kafka now."""
    consumer = new_consumer(kafka, **{"group.id": kafka.topic_prefix + "workers"})
    places = [TopicPartition(kafka.name(TELEMETRY), number) for number in range(kafka.detector_partitions)]
    ends = [consumer.get_watermark_offsets(place)[1] for place in places]
    wait_until(
        lambda: all(at.offset >= end for at, end in zip(consumer.committed(places), ends, strict=True))
    )
    consumer.close()
