"""What the benchmarks share: a broker of their own, a generated fleet, and processes to watch."""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from typing import Any, get_args

import psutil
from confluent_kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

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
SPAWN = multiprocessing.get_context("spawn")  # A fork would copy librdkafka without its threads.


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
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="racksense-bench-") as folder:
        yield Path(folder)


@contextmanager
def own_broker(folder: Path) -> Iterator[tuple[KafkaConfig, psutil.Process]]:
    broker = Broker(folder)
    broker.start()
    try:
        kafka = KafkaConfig(brokers=[broker.address])
        Admin(kafka).ensure_topics()
        yield kafka, psutil.Process(broker.process.pid)
    finally:
        broker.process.kill()  # Its data is thrown away, so a clean stop would only take time.
        broker.process.wait()


@contextmanager
def own_kafka() -> Iterator[KafkaConfig]:
    with scratch() as folder, own_broker(folder) as (kafka, _):
        yield kafka


@contextmanager
def started(command: Sequence[str], log: Path, **options: Any) -> Iterator[psutil.Popen]:
    """If the block fails, the end of the process's log is shown."""
    with log.open("a") as file:
        process = psutil.Popen(command, stdout=file, stderr=file, **options)
    try:
        yield process
    except (Exception, SystemExit):
        print(f"{log.name} ends:\n{log.read_text()[-1500:]}", file=sys.stderr)
        raise
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


@contextmanager
def in_background(work: Callable[..., None], *arguments: object) -> Iterator[psutil.Process]:
    process = SPAWN.Process(target=work, args=arguments, daemon=True)
    process.start()
    try:
        yield psutil.Process(process.pid)
    finally:
        process.kill()
        process.join()


@contextmanager
def worker(kafka: KafkaConfig, metrics_port: int | None = None) -> Iterator[psutil.Popen]:
    command = [sys.executable, "-m", "racksense", "worker", "--kafka", *kafka.brokers]
    command += ["--metrics-port", str(metrics_port)] if metrics_port else []
    with scratch() as folder, started(command, folder / "worker.log") as process:
        yield process


def metrics(port: int) -> list[Sample]:
    """What a process of ours serves on loopback; nothing while it is still starting."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", "/metrics")
        except ConnectionRefusedError:
            return []
        text = connection.getresponse().read().decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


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
