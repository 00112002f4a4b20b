"""The load generator: a process that publishes the fleet's messages in real time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import psutil

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.messages import Messages
from benchmarks.harness import SPAWN, in_background, wait_until
from racksense.config.kafka import KafkaConfig
from racksense.kafka.clients import new_producer
from racksense.schemas.topics import SENT_HEADER, TELEMETRY
from racksense.times import now_ms

_SHORTEST_SLEEP_MS = 10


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


def _publish(brokers: list[str], shape: Shape, delivered_ms: Any) -> None:
    kafka, messages = KafkaConfig(brokers=brokers), Messages(Fleet(shape))
    # Each host has an agent of its own, so no two messages share a request or a compressed batch.
    producer = new_producer(kafka, **{"batch.num.messages": 1, "linger.ms": 0})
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
