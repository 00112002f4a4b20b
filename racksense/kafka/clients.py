"""confluent-kafka clients with the configured security, and our delivery settings."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer

from racksense.config.kafka import KafkaConfig
from racksense.errors import InputError
from racksense.schemas.framing import Codec

# After this a producer hears that a message failed. Below intake.CLOCK_TOLERANCE_MS, so that
# waiting in the producer's queue is never taken for a wrong clock.
DELIVERY_TIMEOUT_MS = 30_000

Client = TypeVar("Client")
_TLS_ADVICE = {
    "ssl.ca.location": "kafka.tls.ca_file must be a readable PEM certificate",
    "ssl.certificate.location": "kafka.tls.certificate_file must be a readable PEM certificate",
    "ssl.key.location": "kafka.tls.key_file must be the certificate's PEM key, and key_password must open it",
}


def connection_settings(kafka: KafkaConfig) -> dict[str, Any]:
    if not kafka.brokers:
        raise InputError("no Kafka brokers: set kafka.brokers in the config, or pass --kafka HOST:PORT")
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    settings: dict[str, Any] = {
        "bootstrap.servers": ",".join(kafka.brokers),
        "client.id": "racksense",
        "security.protocol": protocol,
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 3000,
        "logger": logging.getLogger("librdkafka"),
    }
    if tls := kafka.tls:
        files = {"ca": tls.ca_file, "certificate": tls.certificate_file, "key": tls.key_file}
        settings |= {f"ssl.{part}.location": str(path) for part, path in files.items() if path}
        if tls.key_password:
            settings["ssl.key.password"] = tls.key_password.reveal()
    if sasl := kafka.sasl:
        settings["sasl.mechanism"] = sasl.mechanism
        settings["sasl.username"] = sasl.username
        settings["sasl.password"] = sasl.password.reveal()
    return settings


def new_producer(kafka: KafkaConfig, **overrides: Any) -> Producer:
    """Keeps each partition's order through retries, and places keys as Java clients and Faust do."""
    settings = connection_settings(kafka) | {
        "enable.idempotence": True,
        # A broker that is just becoming leader can refuse a new producer's first request and take its
        # second (KAFKA-15591). librdkafka then reports both as delivered.
        "max.in.flight.requests.per.connection": 1,
        "partitioner": "murmur2_random",
        # An agent's batch is one message, and for that zstd's set-up costs each reader more than the rest.
        "compression.type": "lz4",
        "delivery.timeout.ms": DELIVERY_TIMEOUT_MS,
    }
    return new_client(Producer, settings | overrides)


def new_consumer(kafka: KafkaConfig, **overrides: Any) -> Consumer:
    """For a reader that assigns itself partitions and keeps its own offsets."""
    settings = connection_settings(kafka) | {
        "group.id": kafka.topic_prefix + "readers",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 20,
        "queued.max.messages.kbytes": 16_384,
    }
    return new_client(Consumer, settings | overrides)


def new_client(kind: Callable[[dict[str, Any]], Client], settings: dict[str, Any]) -> Client:
    try:
        return kind(settings)
    except KafkaException as error:
        cause = error.args[0].str()
    # OpenSSL's own words for these are the likes of "BIO lib".
    for setting, advice in _TLS_ADVICE.items():
        if setting in cause:
            raise InputError(f"{advice} ({cause})")
    raise InputError(f"the [kafka] settings can't be used: {cause}")


def new_codec(kafka: KafkaConfig) -> Codec:
    if kafka.schema_registry is None:
        return Codec()
    # Imported here so that an agent without a registry doesn't load Confluent's client for it.
    from racksense.kafka.registry import RegistryClient

    return Codec(RegistryClient(kafka, kafka.schema_registry))
