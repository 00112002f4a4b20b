"""Creating the topics, and checking that existing ones are what the pipeline relies on."""

import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, NewTopic  # type: ignore[attr-defined]

from racksense.config.kafka import KafkaConfig
from racksense.errors import InputError, RacksenseError
from racksense.kafka.clients import connection_settings, new_client
from racksense.schemas.topics import TOPICS, Topic

_TIMEOUT_SECONDS = 10
# Waiting longer mends neither.
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
# Other settings are the operator's to tune.
_CHECKED_SETTINGS = ("message.timestamp.type", "cleanup.policy")


class Admin:
    def __init__(self, kafka: KafkaConfig) -> None:
        self._kafka = kafka
        self._last_error = "no answer"
        self._refused = False
        settings = connection_settings(kafka)
        settings["error_cb"] = self._note_error
        settings["log_level"] = 2  # It would log every failed attempt, where we name the cause once.
        self._client = new_client(AdminClient, settings)

    def metadata(self) -> ClusterMetadata:
        self._refused = False
        for timeout in (2, _TIMEOUT_SECONDS - 2):
            try:
                return self._client.list_topics(timeout=timeout)
            except KafkaException:
                self._client.poll(0)
                if self._refused:
                    break
        raise RacksenseError(f"can't reach Kafka at {', '.join(self._kafka.brokers)}: {self._last_error}")

    def missing_topics(self) -> list[Topic]:
        existing = self.metadata().topics
        return [topic for topic in TOPICS if self._kafka.name(topic) not in existing]

    def ensure_topics(self) -> list[Topic]:
        """Create the missing topics and return them. Raises InputError if an existing one is unfit."""
        missing = self.missing_topics()
        # First, so that a wrong config creates nothing.
        self.check(topic for topic in TOPICS if topic not in missing)
        if missing:
            self._create(missing)
        return missing

    def check(self, topics: Iterable[Topic]) -> None:
        existing = self.metadata().topics
        for topic in topics:
            name, wanted = self._kafka.name(topic), self._kafka.partitions(topic)
            if (found := len(existing[name].partitions)) != wanted:
                raise InputError(
                    f"topic {name} has {found} partitions, but the config asks for {wanted}. State is kept "
                    "by partition, so their number can't change: correct the config or use a new topic_prefix"
                )
            self._check_settings(name, topic)

    def _check_settings(self, name: str, topic: Topic) -> None:
        (answer,) = self._client.describe_configs([ConfigResource("topic", name)]).values()
        try:
            actual = answer.result(_TIMEOUT_SECONDS)
        except (KafkaException, TimeoutError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else "no answer"
            raise RacksenseError(f"can't read the settings of topic {name}: {cause}") from None
        for key in _CHECKED_SETTINGS:
            if key in topic.settings and actual[key].value != topic.settings[key]:
                raise InputError(f"topic {name} needs {key}={topic.settings[key]}, not {actual[key].value}")

    def _create(self, topics: list[Topic]) -> None:
        replicas = self._kafka.replication_factor or min(3, len(self.metadata().brokers))
        requests = [
            NewTopic(
                self._kafka.name(topic),
                num_partitions=self._kafka.partitions(topic),
                replication_factor=replicas,
                config=topic.settings
                | {
                    "retention.ms": str(topic.retention_days * 86_400_000 if topic.retention_days else -1),
                    "min.insync.replicas": str(2 if replicas > 2 else 1),
                },
            )
            for topic in topics
        ]
        for name, creation in self._client.create_topics(requests).items():
            try:
                creation.result()
            except KafkaException as error:
                # Roles that start together race to create the same topics.
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise RacksenseError(f"can't create topic {name}: {error.args[0].str()}") from None
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self.missing_topics() and time.monotonic() < deadline:
            time.sleep(0.1)

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not self._refused:
            self._last_error, self._refused = error.str(), error.code() in _REFUSALS
