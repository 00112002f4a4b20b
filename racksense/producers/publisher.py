"""Telemetry to Kafka, in order, by way of the spool."""

import logging
import random
import threading
from functools import partial
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Producer

from racksense.config.kafka import KafkaConfig
from racksense.errors import RacksenseError
from racksense.kafka.clients import new_codec, new_producer
from racksense.schemas import framing, topics
from racksense.schemas.telemetry import Telemetry
from racksense.storage.spool import Message, Spool
from racksense.times import now_ms

log = logging.getLogger(__name__)

RETRY_SECONDS = 3

_PROBE_SECONDS = 2
_PROBES = 3
_DRAIN_SECONDS = 2
# Sending these again can't help, and would hold up all that follows.
_REFUSED_FOR_GOOD = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.INVALID_RECORD}


class Publisher:
    """A context manager. `publish` writes to the spool and returns; a thread sends from there.

    So there is one path whether Kafka is there or not, and a message that waits for Kafka's
    answer is already on disk when the process is killed.
    """

    def __init__(self, kafka: KafkaConfig, spool: Spool) -> None:
        self._kafka = kafka
        self._spool = spool
        self._topic = kafka.name(topics.TELEMETRY)
        self._codec = new_codec(kafka)
        self._connection_error = "no answer"
        self._producer = self._new_producer()
        self._topic_found = False
        self._away = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.wait_until_empty(0 if self._away else _DRAIN_SECONDS)
        self._stop.set()
        self._thread.join(_PROBE_SECONDS + 1)
        if self._spool.size_bytes:
            log.info("%d bytes have not been sent, and stay in the spool", self._spool.size_bytes)

    def publish(self, telemetry: Telemetry) -> None:
        if not self._thread.is_alive():
            raise RacksenseError("the publisher has stopped; what it had not sent stays in the spool")
        self._spool.append(Message(telemetry.source.encode(), framing.encode(telemetry)))

    def _new_producer(self) -> Producer:
        # librdkafka would log every failed connection, where we log an outage once.
        log_level = 6 if log.isEnabledFor(logging.DEBUG) else 2
        return new_producer(self._kafka, error_cb=self._note_error, log_level=log_level)

    def _run(self) -> None:
        logged: set[str] = set()
        while not self._stop.is_set():
            try:
                self._send_oldest()
            except RacksenseError as error:
                # The cause's details, such as how long a connection took to fail, vary at each try.
                if (kind := str(error).partition(": ")[0]) not in logged and not self._stop.is_set():
                    log.warning("%s. Messages wait in the spool", error)
                    logged.add(kind)
                self._away = True
                # Spread out, so that a fleet does not come back in step.
                self._stop.wait(RETRY_SECONDS * random.uniform(0.5, 1))
            else:
                if self._away and not self._spool.size_bytes:
                    log.info(
                        "the spool has drained; %d messages dropped since the start", self._spool.dropped
                    )
                    self._away = False
                    logged.clear()

    def _send_oldest(self) -> None:
        if not self._topic_found:
            self._find_topic()
        self._producer.poll(0)
        if messages := self._spool.oldest(timeout_seconds=1):
            self._send(messages)
            self._spool.release()

    def _find_topic(self) -> None:
        """Names a missing broker or topic in seconds, where a send would take its whole timeout to fail."""
        for _ in range(_PROBES):
            try:
                error = self._producer.list_topics(self._topic, _PROBE_SECONDS).topics[self._topic].error
            except KafkaException:
                self._producer.poll(0)
                if self._stop.is_set():
                    break
                continue
            if error is None:
                self._topic_found = True
                return
            missing = error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
            cause = "it does not exist; `racksense topics` creates it" if missing else error.str()
            raise RacksenseError(f"can't use topic {self._topic}: {cause}")
        raise RacksenseError(
            f"can't reach Kafka at {', '.join(self._kafka.brokers)}: {self._connection_error}"
        )

    def _send(self, messages: list[Message]) -> None:
        """Returns once Kafka has them all. Otherwise all are sent again, and readers drop the repeats."""
        framed = [(key, value) for key, encoded in messages if (value := self._frame(encoded))]
        failures: list[KafkaError] = []
        note = partial(self._note_delivery, failures)
        for key, value in framed:
            try:
                self._producer.produce(
                    self._topic, value, key, headers={topics.SENT_HEADER: str(now_ms())}, on_delivery=note
                )
            except KafkaException as error:
                note(error.args[0], None)
            if failures:
                break
        while not failures and self._producer.flush(0.5):
            if self._stop.is_set():
                raise RacksenseError("stopped while waiting for Kafka")
        if failures:
            # A new producer, since later messages must not overtake, and some errors leave one unusable.
            self._producer.purge()
            self._producer.poll(0)
            self._topic_found = False
            self._producer = self._new_producer()
            raise RacksenseError(f"Kafka did not take a message: {failures[0].str()}")

    def _frame(self, encoded: bytes) -> bytes | None:
        try:
            return self._codec.frame(self._topic, encoded)
        except framing.DecodeError as error:
            self._give_up(str(error))
            return None

    def _note_delivery(self, failures: list[KafkaError], error: KafkaError | None, _: object) -> None:
        if error is not None and error.code() in _REFUSED_FOR_GOOD:
            self._give_up(error.str())
        elif error is not None:
            failures.append(error)

    def _give_up(self, cause: str) -> None:
        log.error("dropping a message that can never be sent: %s", cause)

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._connection_error = error.str()
