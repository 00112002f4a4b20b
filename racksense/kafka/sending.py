"""Publishing records from the server side, where every send is awaited."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException, Message
from msgspec.structs import replace

from racksense.config.kafka import KafkaConfig
from racksense.errors import RacksenseError, RegistryError
from racksense.kafka.clients import new_codec, new_producer
from racksense.schemas import topics
from racksense.schemas.actions import Action
from racksense.schemas.control import Command, Decision
from racksense.schemas.findings import DeadLetter, Event, Incident, Report, Status
from racksense.schemas.framing import encode
from racksense.schemas.racks import Rack, RackCheck
from racksense.schemas.telemetry import LIVE, Telemetry, Tick
from racksense.schemas.tickets import TicketState
from racksense.schemas.topics import Record, Topic

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Sender:
    """Given `stop`, it outwaits any outage until that is set. Without, it gives up after a timeout."""

    def __init__(self, kafka: KafkaConfig, stop: threading.Event | None = None, **settings: Any) -> None:
        self.codec = new_codec(kafka)
        self._kafka = kafka
        self._stop = stop
        self._failure: str | None = None
        patience = {"delivery.timeout.ms": 0} if stop else {}
        reports = {"delivery.report.only.error": True, "on_delivery": self._note_failure}
        self._producer = new_producer(kafka, **patience | reports | settings)

    def send(self, record: Record) -> None:
        """Queue a record for wherever its kind belongs."""
        match record:
            case Telemetry():
                self.send_to(topics.TELEMETRY, record, key=record.source)
            case Tick():
                self._broadcast(topics.TELEMETRY, record)
            case Command():
                self.send_to(topics.COMMANDS, record, key=record.key)
            case Decision():
                if record.refusal is None:
                    self._broadcast(topics.TELEMETRY, record)
                if record.run == LIVE:
                    self.send_to(topics.DECISIONS, record, key=record.command.key)
            case Report() if items := record.signals or record.loads or record.rosters or record.traffic:
                self.send_to(topics.SIGNALS, record, key=items[0].cluster)
            case Report() if record.jobs and record.jobs[0].seen_on:
                self.send_to(topics.SIGNALS, record, key=record.jobs[0].cluster)
            case Report():
                self._broadcast(topics.SIGNALS, record)
            case Status():
                self.send_to(topics.STATUS, record, key=record.host)
            case Event():
                self.send_to(topics.EVENTS, record, key=record.host)
            case Incident():
                self.send_to(topics.INCIDENTS, record, key=record.id)
            case TicketState():
                self.send_to(topics.TICKETS, record, key=record.incident)
            case Action():
                self.send_to(topics.ACTIONS, record, key=record.id)
            case Rack():
                key = f"{record.run}/{record.cluster}/{record.domain}"
                if record.run == LIVE:  # The decider reads only this topic.
                    self.send_to(topics.COMMANDS, replace(record, trays=[]), key=key)
                self.send_to(topics.RACKS, record, key=key)
            case RackCheck():
                self.send_to(topics.RACK_CHECKS, record, key=record.cluster)
            case DeadLetter():
                self.send_to(topics.DEAD_LETTERS, record, key=record.topic)
            case _:
                self.send_to(topics.IMPORTS, record, key=record.run)

    def deliver(self, records: Iterable[Record]) -> None:
        """Send them, and return once the brokers have them."""
        for record in records:
            self.send(record)
        self.flush()

    def send_to(self, topic: Topic, record: Record, *, key: str | None = None, partition: int = -1) -> None:
        value = self.with_registry(lambda: self.codec.frame(self._kafka.name(topic), encode(record)))
        self.send_bytes(topic, key, value, partition)

    def send_bytes(self, topic: Topic, key: str | None, value: bytes | None, partition: int) -> None:
        name = self._kafka.name(topic)
        while True:
            try:
                return self._producer.produce(name, value, key, partition)
            except BufferError:
                self.flush()
            except KafkaException as error:
                raise RacksenseError(f"can't publish to {name}: {error.args[0].str()}") from None

    def flush(self) -> None:
        """Return once the brokers have everything that was queued."""
        while self._producer.flush(1):
            if self._stop and self._stop.is_set() and self._producer.flush(5):
                raise RacksenseError("stopped while Kafka was away")
        failure, self._failure = self._failure, None
        if failure:
            raise RacksenseError(failure)

    def with_registry(self, attempt: Callable[[], Result]) -> Result:
        while True:
            try:
                return attempt()
            except RegistryError as error:
                if self._stop is None or self._stop.wait(3):
                    raise
                log.warning("%s; trying again", error)

    def _broadcast(self, topic: Topic, record: Record) -> None:
        value = self.with_registry(lambda: self.codec.frame(self._kafka.name(topic), encode(record)))
        for partition in range(self._kafka.partitions(topic)):
            self.send_bytes(topic, None, value, partition)

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failure = self._failure or f"can't publish to {message.topic()}: {error.str()}"
