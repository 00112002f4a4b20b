"""The two Schema Registry calls that Confluent framing needs. Import it only if a registry is configured."""

import ssl
from http.client import responses

from confluent_kafka import schema_registry as confluent

from racksense.config.kafka import KafkaConfig, SchemaRegistry
from racksense.errors import InputError, RegistryError
from racksense.schemas.topics import RECORD_TOPICS
from racksense.schemas.versions import Schema

_SCHEMA_NOT_FOUND = 40403


class RegistryClient:
    def __init__(self, kafka: KafkaConfig, registry: SchemaRegistry) -> None:
        # Callers retry, and can be stopped while they wait.
        settings = {"url": registry.url, "timeout": 10, "max.retries": 0}
        system = ssl.get_default_verify_paths()  # The client alone would ignore a site's own authorities.
        if authorities := registry.ca_file or system.cafile or system.capath:
            settings["ssl.ca.location"] = str(authorities)
        if registry.username:
            password = registry.password.reveal() if registry.password else ""
            settings["basic.auth.user.info"] = f"{registry.username}:{password}"
        try:
            self._client = confluent.SchemaRegistryClient(settings)
        except OSError as error:
            raise InputError(f"can't use kafka.schema_registry.ca_file {authorities}: {error}") from None
        except ValueError as error:
            raise InputError(f"the [kafka.schema_registry] settings can't be used: {error}") from None
        self._url = registry.url
        self._mixed_topics = {kafka.name(topic) for topic in RECORD_TOPICS if len(topic.records) > 1}
        self._ids: dict[tuple[str, Schema], int] = {}

    def register(self, topic: str, schema: Schema) -> int:
        if (topic, schema) not in self._ids:
            # A subject holds versions of one record, so a topic with several names them apart.
            subject = f"{topic}-{schema.parsed['name'] if topic in self._mixed_topics else 'value'}"
            try:
                schema_id = int(self._client.register_schema(subject, confluent.Schema(schema.text)))
            except Exception as error:
                raise self._failure(f"refused {subject}", error) from None
            self._ids[topic, schema] = schema_id
        return self._ids[topic, schema]

    def fetch(self, schema_id: int) -> str | None:
        if schema_id >= 2**31:  # Its ids are signed, and it would answer with another error.
            return None
        try:
            text = self._client.get_schema(schema_id).schema_str
        except Exception as error:
            if isinstance(error, confluent.SchemaRegistryError) and error.error_code == _SCHEMA_NOT_FOUND:
                return None
            raise self._failure(f"withheld schema {schema_id}", error) from None
        if not isinstance(text, str):
            raise RegistryError(f"the Schema Registry's answer for schema {schema_id} has no schema")
        return text

    def _failure(self, refusal: str, error: Exception) -> RegistryError:
        """The client's errors have no common base: those of HTTP and of an odd answer pass through it."""
        if isinstance(error, confluent.SchemaRegistryError):
            if error.error_code != error.UNKNOWN:
                return RegistryError(f"the Schema Registry {refusal}: {error.error_message}")
            cause = f"HTTP {error.http_status_code} {responses.get(error.http_status_code, '')}"
        elif isinstance(error, ValueError | TypeError | AttributeError):
            cause = "it answered without a JSON object of the expected form"
        else:
            cause = str(error) or type(error).__name__
        return RegistryError(f"no usable answer from the Schema Registry at {self._url}: {cause}")
