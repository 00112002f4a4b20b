"""A processor run over a topic's partitions, with its state checkpointed in Kafka.

A partition's state is always the result of its log up to some offset. A batch is processed, its outputs
are sent and awaited, and only then is it acknowledged. Checkpoints lag behind that, so whoever takes
over a partition restores the last one and reads the log from there; the outputs that it repeats carry
the revisions that they had.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from racksense.config.kafka import KafkaConfig
from racksense.errors import RacksenseError
from racksense.kafka.checkpoints import Checkpoint, Checkpoints
from racksense.kafka.reading import Reader
from racksense.kafka.receiving import Envelope, dead_letter
from racksense.kafka.screening import screen
from racksense.kafka.sending import Sender
from racksense.monitoring import Vitals
from racksense.monitoring.catalogue import CHECKPOINT_AGE, DEAD_LETTERS, LAG, MESSAGES
from racksense.monitoring.vitals import Series
from racksense.processors.commands.decider import Decider, DeciderState
from racksense.processors.correlator import Correlator, CorrelatorState
from racksense.processors.detection.detector import Detector, DetectorState
from racksense.processors.state import Processor, UnusableRecordError, dump_state, load_state
from racksense.schemas import topics
from racksense.schemas.findings import DeadLetter, Report
from racksense.schemas.racks import RackCheck
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Topic
from racksense.times import now_ms

log = logging.getLogger(__name__)

# A checkpoint is due after this many times what the last one cost, so that they take 2 % of a core in all.
_CHECKPOINT_SPACING = 50
_QUIET_CHECKPOINT_SECONDS = 10
_LATEST_CHECKPOINT_SECONDS = 30
_CLOSE_SECONDS = 3


@dataclass(frozen=True)
class Stage:
    name: str
    topic: Topic
    state_topic: Topic
    state_type: type
    start: Callable[[Any, int, int], Processor]  # from its state, its partition and their number
    ticks: bool = True  # so that a quiet partition means trouble


DETECTORS = Stage("detectors", topics.TELEMETRY, topics.DETECTOR_STATE, DetectorState, Detector)
CORRELATORS = Stage(
    "correlators",
    topics.SIGNALS,
    topics.CORRELATOR_STATE,
    CorrelatorState,
    lambda state, *_: Correlator(state),
)
DECIDER = Stage(
    "decider",
    topics.COMMANDS,
    topics.DECIDER_STATE,
    DeciderState,
    lambda state, *_: Decider(state),
    ticks=False,
)
STAGES = (DETECTORS, CORRELATORS, DECIDER)


@dataclass
class _Partition:
    number: int
    processor: Processor
    next_offset: int
    saved_offset: int
    saved_at: float = 0
    save_seconds: float = 0
    has_news: bool = False  # outputs since the checkpoint that a restart would repeat
    reached_ms: int = 0  # the broker's time of the last message


class StageRunner:
    def __init__(self, stage: Stage, kafka: KafkaConfig, stop: threading.Event, vitals: Vitals) -> None:
        self.stage = stage
        self._kafka = kafka
        self._stop = stop
        self._sender = Sender(kafka, stop)
        self._checkpoints = Checkpoints(kafka, stage.state_topic, self._sender, stop)
        self._partitions: dict[int, _Partition] = {}
        self._assigned: Collection[int] = ()
        self._between_batches = threading.Lock()
        self._vitals, self._pulse = vitals, vitals.pulse(stage.name)
        self._count(0, 0)
        if stage.ticks:
            vitals.watch(LAG, lambda: self._series(lambda each: (now_ms() - each.reached_ms) / 1000))
            vitals.watch(CHECKPOINT_AGE, lambda: self._series(lambda each: time.monotonic() - each.saved_at))

    def wait(self, assigned: Collection[int]) -> None:
        """Called now and then between batches. Having nothing to do is healthy, unless ticks are missing."""
        self._assigned = assigned
        if not (assigned and self.stage.ticks):
            self._pulse.beat()

    def apply(self, envelopes: Sequence[Envelope], assigned: Collection[int]) -> None:
        """When this returns, the batch may be acknowledged. After an exception the runner is unusable."""
        self._between_batches.acquire()
        self._apply(envelopes, assigned)
        self._between_batches.release()  # Not after an exception, which leaves the state half way.

    def close(self) -> None:
        """A last checkpoint, unless a batch is under way in another thread and doesn't end soon."""
        if self._between_batches.acquire(timeout=_CLOSE_SECONDS):
            for partition in self._partitions.values():
                self._save(partition)
            self._sender.flush()
            self._between_batches.release()

    def _apply(self, envelopes: Sequence[Envelope], assigned: Collection[int]) -> None:
        self._assigned = assigned
        fresh: list[Envelope] = []
        expected = {number: partition.next_offset for number, partition in self._partitions.items()}
        for envelope in envelopes:
            number = envelope.partition
            if number not in expected:
                self._partitions[number] = self._restore(number)
                expected[number] = self._partitions[number].next_offset
            if envelope.offset > expected[number]:
                self._process(fresh)
                fresh = []
                self._catch_up(self._partitions[number], envelope.offset)
            if envelope.offset >= expected[number]:
                fresh.append(envelope)
                expected[number] = envelope.offset + 1
        self._process(fresh)
        self._sender.flush()
        for partition in list(self._partitions.values()):
            if partition.number not in assigned:
                del self._partitions[partition.number]
            elif self._is_due(partition):
                self._save(partition)

    def _process(self, envelopes: Sequence[Envelope]) -> None:
        sender = self._sender
        screened = sender.with_registry(lambda: screen(sender.codec, self.stage.topic, envelopes))
        dead: list[DeadLetter] = []
        for position, (envelope, record) in enumerate(zip(envelopes, screened.records(), strict=True)):
            partition = self._partitions[envelope.partition]
            if impossible := screened.impossible.get(position):
                assert isinstance(partition.processor, Detector) and isinstance(record, Telemetry)
                partition.processor.count_impossible(record, impossible)
            try:
                outputs = [record] if isinstance(record, DeadLetter) else partition.processor.process(record)
            except UnusableRecordError as error:
                outputs = [dead_letter(envelope, str(error))]
            for output in outputs:
                if isinstance(output, DeadLetter):
                    dead.append(output)
                sender.send(output)
                is_mark = isinstance(output, Report) and output.progress_ms is not None
                partition.has_news |= not (is_mark or isinstance(output, RackCheck))
            partition.next_offset, partition.reached_ms = envelope.offset + 1, envelope.timestamp_ms
        self._count(len(envelopes), len(dead))
        self._pulse.beat()
        if dead:
            first = dead[0]
            place = f"{first.topic} partition {first.partition} offset {first.offset}"
            log.warning(
                "unusable messages sent to the dead letters: %d. At %s: %s", len(dead), place, first.reason
            )

    def _count(self, messages: int, dead: int) -> None:
        self._vitals.count(MESSAGES, messages, self.stage.topic.name)
        self._vitals.count(DEAD_LETTERS, dead, self.stage.topic.name)
        for partition in self._partitions.values():
            if isinstance(partition.processor, Detector):
                self._vitals.take_counts(partition.processor.counts)

    def _series(self, measure: Callable[[_Partition], float]) -> Series:
        return {
            (self.stage.topic.name, str(number)): measure(partition)
            for number, partition in self._partitions.copy().items()
            if number in self._assigned and partition.reached_ms
        }

    def _restore(self, number: int) -> _Partition:
        checkpoint = self._checkpoints.load(number)
        state = load_state(checkpoint.state, self.stage.state_type) if checkpoint else self.stage.state_type()
        offset = checkpoint.next_offset if checkpoint else 0
        with Reader(self._kafka, self.stage.topic, self._stop) as reader:
            if offset > reader.bounds(number)[1]:
                names = self._kafka.name(self.stage.state_topic), self._kafka.name(self.stage.topic)
                raise RacksenseError(
                    "the state in {} is ahead of {}; if that was deleted, delete both".format(*names)
                )
        log.info("%s %d start at offset %d", self.stage.name, number, offset)
        processor = self.stage.start(state, number, self._kafka.partitions(self.stage.topic))
        return _Partition(number, processor, offset, offset, time.monotonic())

    def _catch_up(self, partition: _Partition, end: int) -> None:
        with Reader(self._kafka, self.stage.topic, self._stop) as reader:
            oldest = reader.bounds(partition.number)[0]
            if oldest > partition.next_offset:
                lost = oldest - partition.next_offset
                log.error(
                    "%s %d: retention deleted %d unread messages", self.stage.name, partition.number, lost
                )
            for batch in reader.read(partition.number, max(oldest, partition.next_offset), end):
                self._process(batch)

    def _is_due(self, partition: _Partition) -> bool:
        spacing = _CHECKPOINT_SPACING * sum(each.save_seconds for each in self._partitions.values())
        if not partition.has_news:
            spacing = max(spacing, _QUIET_CHECKPOINT_SECONDS)
        return time.monotonic() - partition.saved_at >= min(spacing, _LATEST_CHECKPOINT_SECONDS)

    def _save(self, partition: _Partition) -> None:
        if partition.next_offset > partition.saved_offset:
            started = time.thread_time()
            state = dump_state(partition.processor.state)
            self._checkpoints.save(partition.number, Checkpoint(partition.next_offset, state))
            partition.saved_offset, partition.has_news = partition.next_offset, False
            partition.saved_at, partition.save_seconds = time.monotonic(), time.thread_time() - started
