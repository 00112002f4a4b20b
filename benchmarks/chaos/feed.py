"""The fleet's way into Kafka, where messages can be repeated, held back, damaged or wrongly dated."""

import threading
from collections import deque
from random import Random

from msgspec.structs import replace

from racksense.config.kafka import KafkaConfig
from racksense.kafka.clients import new_codec, new_producer
from racksense.schemas import topics
from racksense.schemas.control import Decision
from racksense.schemas.framing import encode
from racksense.schemas.telemetry import Telemetry, Tick
from racksense.times import now_ms

Input = Telemetry | Tick | Decision


class Feed:
    """It outwaits the broker, and keeps its order, as an agent's spool does."""

    def __init__(self, kafka: KafkaConfig) -> None:
        self.delivered: list[Input] = []  # once each, in the order of sending, on the true clock
        self.damaged: list[bytes] = []
        self.clock_errors_ms: dict[str, int] = {}
        self.time_ms = 0  # of the newest sample
        self.overtaken = 0  # messages that were sent after a newer one of their host
        self.misdated: set[str] = set()  # hosts
        self._partitions = kafka.detector_partitions
        self._topic = kafka.name(topics.TELEMETRY)
        self._codec = new_codec(kafka)
        self._producer = new_producer(kafka, **{"delivery.timeout.ms": 0, "log_level": 2})
        self._recent: deque[Telemetry] = deque(maxlen=500)
        self._newest_ms: dict[str, int] = {}
        self._to_hold = self._hold_for = 0
        self._held: deque[tuple[int, Telemetry]] = deque()  # until this many have been delivered
        self._lock = threading.Lock()

    def send(self, record: Input) -> None:
        with self._lock:
            if self._to_hold and isinstance(record, Telemetry):
                self._to_hold -= 1
                self._held.append((len(self.delivered) + self._hold_for, record))
                return
            ending = isinstance(record, Tick) and record.last
            while self._held and (ending or self._held[0][0] <= len(self.delivered)):
                self._deliver(self._held.popleft()[1])
            self._deliver(record)

    def flush(self) -> None:
        with self._lock:
            while self._held:
                self._deliver(self._held.popleft()[1])
        self._producer.flush()

    def repeat(self, random: Random) -> bool:
        """A stretch again, as after an acknowledgement that was lost."""
        with self._lock:
            stretch = list(self._recent)[-random.randrange(1, 500) :][: random.randrange(1, 200)]
            for record in stretch:
                self._produce(record)
            return bool(stretch)

    def delay(self, random: Random) -> None:
        with self._lock:
            self._to_hold, self._hold_for = random.randrange(1, 20), random.randrange(50, 300)

    def damage(self, random: Random) -> bool:
        with self._lock:
            if not self._recent:
                return False
            whole = self._frame(record := random.choice(self._recent))
            for value in (b"not Avro" + random.randbytes(40), whole[: random.randrange(1, len(whole) - 20)]):
                self.damaged.append(value)
                self._producer.produce(self._topic, value, record.source)
            return True

    def _deliver(self, record: Input) -> None:
        self.delivered.append(record)
        if isinstance(record, Telemetry):
            self.overtaken += record.readings[0].time_ms < self._newest_ms.get(record.source, 0)
            self._newest_ms[record.source] = record.readings[0].time_ms
            self.time_ms = max(self.time_ms, record.readings[0].time_ms)
            self._recent.append(record)
            self._produce(record)
        else:
            for partition in range(self._partitions):
                self._producer.produce(self._topic, self._frame(record), None, partition)
        self._producer.poll(0)

    def _produce(self, record: Telemetry) -> None:
        headers = {}
        if error_ms := self.clock_errors_ms.get(record.source):
            self.misdated.add(record.source)
            readings = [replace(each, time_ms=each.time_ms + error_ms) for each in record.readings]
            record, headers = (
                replace(record, readings=readings),
                {topics.SENT_HEADER: str(now_ms() + error_ms)},
            )
        self._producer.produce(self._topic, self._frame(record), record.source, headers=headers)

    def _frame(self, record: Input) -> bytes:
        return self._codec.frame(self._topic, encode(record))
