"""The two Schema Registry calls that Confluent framing needs."""

import ssl

import httpx

from racksense.config.kafka import KafkaConfig, SchemaRegistry
from racksense.errors import InputError, RacksenseError
from racksense.schemas.topics import RECORD_TOPICS
from racksense.schemas.versions import Schema


class RegistryError(RacksenseError):
    """The registry is away or refuses. The message at hand may well be fine."""


class RegistryClient:
    def __init__(self, kafka: KafkaConfig, registry: SchemaRegistry) -> None:
        password = registry.password.reveal() if registry.password else ""
        try:
            context = ssl.create_default_context(cafile=registry.ca_file)
        except OSError as error:
            raise InputError(f"can't use kafka.schema_registry.ca_file {registry.ca_file}: {error}") from None
        self._http = httpx.Client(
            base_url=registry.url,
            auth=(registry.username, password) if registry.username else None,
            verify=context,
            headers={"Content-Type": "application/vnd.schemaregistry.v1+json"},
            timeout=10,
        )
        self._mixed_topics = {kafka.name(topic) for topic in RECORD_TOPICS if len(topic.records) > 1}
        self._ids: dict[tuple[str, Schema], int] = {}

    def register(self, topic: str, schema: Schema) -> int:
        if (topic, schema) not in self._ids:
            # A subject holds versions of one record, so a topic with several names them apart.
            suffix = schema.parsed["name"] if topic in self._mixed_topics else "value"
            answer = self._ask("POST", f"/subjects/{topic}-{suffix}/versions", {"schema": schema.text})
            if not isinstance(schema_id := answer.get("id"), int):
                raise RegistryError(f"the Schema Registry refused {topic}-{suffix}: {answer.get('message')}")
            self._ids[topic, schema] = schema_id
        return self._ids[topic, schema]

    def fetch(self, schema_id: int) -> str | None:
        if schema_id >= 2**31:  # Its ids are signed, and it would answer with another error.
            return None
        answer = self._ask("GET", f"/schemas/ids/{schema_id}")
        if answer.get("error_code") == 40403:
            return None
        if not isinstance(text := answer.get("schema"), str):
            raise RegistryError(f"the Schema Registry withheld schema {schema_id}: {answer.get('message')}")
        return text

    def _ask(self, method: str, path: str, body: dict[str, str] | None = None) -> dict[str, object]:
        try:
            response = self._http.request(method, path, json=body)
            return dict(response.json())
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
        except (ValueError, TypeError):
            cause = f"HTTP {response.status_code} {response.reason_phrase}, without a JSON object"
        raise RegistryError(f"no usable answer from the Schema Registry at {self._http.base_url}: {cause}")
