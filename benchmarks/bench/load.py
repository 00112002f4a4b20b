"""The load generator: a process that publishes the fleet's messages in real time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import psutil

from benchmarks.bench.fleet import GPUS_PER_HOST, Fleet, Shape
from benchmarks.bench.messages import Messages
from benchmarks.harness import SPAWN, in_background, wait_until
from racksense.config.kafka import KafkaConfig
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_producer
from racksense.kafka.reading import Reader
from racksense.schemas.topics import SENT_HEADER, TELEMETRY
from racksense.times import now_ms

_SHORTEST_SLEEP_MS = 10
# Each host has an agent of its own, so no two messages share a request or a compressed batch,
# and none waits for the answer to another host's.
_ALONE = {"batch.num.messages": 1, "linger.ms": 0, "max.in.flight.requests.per.connection": 5}


@dataclass
class Load:
    process: psutil.Process
    _delivered_ms: Any

    def lag_seconds(self) -> float:
        """The age of the last sample that the broker has. The system's own lag says nothing of this."""
        return (now_ms() - self._delivered_ms.value) / 1000


@contextmanager
def publishing(kafka: KafkaConfig, shape: Shape) -> Iterator[Load]:
    delivered_ms = SPAWN.RawValue("q", 0)
    with in_background(_publish, kafka.brokers, shape, delivered_ms) as process:
        wait_until(lambda: delivered_ms.value, 60)
        yield Load(process, delivered_ms)


def warm_up_broker(kafka: KafkaConfig, requests: int) -> None:
    """Java compiles a path only once it is hot, which takes a small fleet many minutes."""
    message = next(Messages(Fleet(Shape(GPUS_PER_HOST, 10))).round(now_ms()))[2]
    spare = kafka.model_copy(update={"topic_prefix": "warm-up."})
    Admin(spare).ensure_topics()
    producer = new_producer(spare, **_ALONE)
    with Reader(spare, TELEMETRY) as reader:
        reader.start(dict.fromkeys(range(spare.detector_partitions), 0))
        for number in range(requests):
            producer.produce(spare.name(TELEMETRY), message, str(number))
            if number % 500 == 0:
                producer.flush()
                reader.poll(0)
    producer.flush()


def _publish(brokers: list[str], shape: Shape, delivered_ms: Any) -> None:
    kafka, messages = KafkaConfig(brokers=brokers), Messages(Fleet(shape))
    producer = new_producer(kafka, **_ALONE)
    topic, start_ms = kafka.name(TELEMETRY), now_ms()

    def note(error: object, message: Any) -> None:
        if error is None:
            delivered_ms.value = scheduled_ms.pop(0)

    scheduled_ms: list[int] = []
    for round_ms in count(start_ms, shape.readings_per_message * shape.interval_seconds * 1000):
        for time_ms, host, message in messages.round(round_ms):
            if (early_ms := time_ms - now_ms()) > 0:
                time.sleep(max(early_ms, _SHORTEST_SLEEP_MS) / 1000)
                producer.poll(0)
            while len(scheduled_ms) > 1000:
                producer.poll(0.01)
            scheduled_ms.append(time_ms)
            producer.produce(topic, message, host, headers={SENT_HEADER: str(now_ms())}, on_delivery=note)
