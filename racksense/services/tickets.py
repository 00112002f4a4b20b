"""The tickets service: one thread reads incidents into the ledger, and another delivers their tickets.

Neither waits for the other, so an outage of Kafka or of ServiceNow stops only its own half.
Each receiver of pages has a thread too, and so has the publishing of the tickets' states.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from racksense.config import Config
from racksense.config.kafka import KafkaConfig
from racksense.errors import InputError, RacksenseError
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_codec, new_consumer
from racksense.kafka.receiving import Envelope, open_envelopes
from racksense.kafka.sending import Sender
from racksense.monitoring import Pulse, Vitals
from racksense.monitoring.catalogue import DEAD_LETTERS, MESSAGES
from racksense.schemas.findings import DeadLetter, Incident
from racksense.schemas.topics import INCIDENTS
from racksense.services.gauges import watch_deliveries
from racksense.sinks.paging import OUTBOX_FILE, Pager
from racksense.sinks.servicenow import LEDGER_FILE, TicketDesk
from racksense.times import span

log = logging.getLogger(__name__)

_BATCH = 500
_POLL_SECONDS = 0.2
_PROBE_SECONDS = 5
_REMIND_SECONDS = 30


def run_tickets(config: Config, stop: threading.Event, vitals: Vitals) -> None:
    """Runs until `stop` is set, or sets it and raises."""
    with (
        TicketDesk(config.servicenow, config.data_dir / LEDGER_FILE) as desk,
        Pager(config.paging, config.data_dir / OUTBOX_FILE) as pager,
        ThreadPoolExecutor(2, "kafka") as pool,
    ):
        watch_deliveries(vitals, desk, pager)
        reader = _Reader(config.kafka, desk, pager, stop, vitals)
        if not config.servicenow.deliver:
            log.info(
                "shadow mode: nothing is sent to ServiceNow; `racksense tickets --list` shows what would be"
            )
        threads = [
            pool.submit(reader.run),
            pool.submit(_publish, config.kafka, desk, reader.topics_exist, stop),
        ]
        for thread in threads:
            thread.add_done_callback(lambda _: stop.set())
        try:
            with pager.sending(stop.set, reader.read_enough.is_set):
                _deliver(desk, reader.read_enough, stop, vitals.pulse("tickets"))
        finally:
            stop.set()
        for thread in threads:
            thread.result()


def _publish(
    kafka: KafkaConfig, desk: TicketDesk, topics_exist: threading.Event, stop: threading.Event
) -> None:
    """What can't be published waits in the ledger, and holds up no ticket."""
    while not topics_exist.is_set():
        if stop.wait(_POLL_SECONDS):
            return
    sender = Sender(kafka, stop)
    while not stop.wait(_POLL_SECONDS):
        try:
            desk.publish_states(sender.deliver)
        except RacksenseError as error:
            log.warning("the history does not learn of tickets: %s", error)
            stop.wait(_REMIND_SECONDS)


def _deliver(desk: TicketDesk, read_enough: threading.Event, stop: threading.Event, pulse: Pulse) -> None:
    remind_at = 0.0
    while not stop.wait(_POLL_SECONDS):
        if read_enough.is_set():
            desk.reconcile(pulse.beating(stop.is_set))
        pulse.beat()
        count, oldest_seconds, error = desk.backlog()
        if oldest_seconds >= _REMIND_SECONDS and time.monotonic() >= remind_at:
            remind_at = time.monotonic() + _REMIND_SECONDS
            cause = error or "catching up"
            log.warning("tickets waiting: %d, the oldest for %s: %s", count, span(oldest_seconds), cause)


class _Reader:
    def __init__(
        self, kafka: KafkaConfig, desk: TicketDesk, pager: Pager, stop: threading.Event, vitals: Vitals
    ) -> None:
        self._kafka, self._desk, self._pager, self._stop = kafka, desk, pager, stop
        self._vitals, self._pulse = vitals, vitals.pulse("incidents")
        for metric in (MESSAGES, DEAD_LETTERS):
            vitals.count(metric, 0, INCIDENTS.name)
        self._topic = kafka.name(INCIDENTS)
        self._codec = new_codec(kafka)
        self._heard_at = time.monotonic()
        # Set at the end of the topic, so that old revisions are not played out on tickets one by one;
        # or once Kafka proves to be away, so that what the ledger already holds still goes out.
        self.read_enough = threading.Event()
        self.topics_exist = threading.Event()

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                Admin(self._kafka).ensure_topics()
                self.topics_exist.set()
                with closing(new_consumer(self._kafka, **{"enable.partition.eof": True})) as consumer:
                    self._follow(consumer)
            except InputError:
                raise
            except (RacksenseError, KafkaException) as error:
                cause = error.args[0].str() if isinstance(error, KafkaException) else error
                log.warning("no incidents read for %s: %s", span(time.monotonic() - self._heard_at), cause)
                self.read_enough.set()
                self._stop.wait(2)

    def _follow(self, consumer: Consumer) -> None:
        position, end = self._desk.position() or 0, self._end_offset(consumer)
        if position > end:
            log.warning("%s ends before the ledger's position; reading it from the start", self._topic)
            position = 0
        consumer.assign([TopicPartition(self._topic, 0, position)])
        self.read_enough.clear()
        log.info("reading %s from offset %d", self._topic, position)
        while not self._stop.is_set():
            self._accept(consumer.consume(_BATCH, _POLL_SECONDS))
            # A quiet topic and a dead broker look alike to a consumer, so ask.
            if time.monotonic() - self._heard_at > _PROBE_SECONDS:
                self._end_offset(consumer)

    def _end_offset(self, consumer: Consumer) -> int:
        offsets = consumer.get_watermark_offsets(TopicPartition(self._topic, 0), timeout=_PROBE_SECONDS)
        if offsets is None:
            raise RacksenseError("Kafka does not answer")
        self._pulse.beat()
        self._heard_at = time.monotonic()
        return offsets[1]

    def _accept(self, messages: list[Message]) -> None:
        if envelopes := [Envelope.of(message) for message in messages if message.error() is None]:
            records = open_envelopes(self._codec, INCIDENTS, envelopes)
            for record in records:
                if isinstance(record, DeadLetter):
                    log.warning("skipped offset %d of %s: %s", record.offset, self._topic, record.reason)
            incidents = [record for record in records if isinstance(record, Incident)]
            self._pager.accept(incidents)  # First: a crash before the position moves only repeats them.
            self._desk.accept(incidents, envelopes[-1].offset + 1)
            self._vitals.count(MESSAGES, len(records), INCIDENTS.name)
            self._vitals.count(DEAD_LETTERS, len(records) - len(incidents), INCIDENTS.name)
        for error in (message.error() for message in messages):
            if error is None:
                continue
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            self.read_enough.set()
