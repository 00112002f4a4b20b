import ssl
import subprocess
import sys

import pytest
import trustme
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import racksense
from racksense.cli import main
from racksense.config.kafka import KafkaConfig
from racksense.errors import InputError, RegistryError
from racksense.kafka.clients import new_codec
from racksense.schemas.batches import decode_batch
from racksense.schemas.findings import Status
from racksense.schemas.framing import DecodeError, encode, to_plain
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry
from racksense.schemas.versions import newest
from tests.kafka.registry_standin import serving_registry
from tests.processes import write_config

STATUS = Status("live", 5, "c", "n01", "A", 0, None, "warning", ["temperature"], 9)
TOPIC = "racksense.status"


@pytest.fixture
def registry():
    with serving_registry() as server:
        yield server


def codec_for(registry, **settings):
    return new_codec(KafkaConfig(schema_registry={"url": registry.url, **settings}))


def test_confluents_deserializer_reads_what_we_write(registry):
    message = codec_for(registry).frame(TOPIC, encode(STATUS))
    client = SchemaRegistryClient({"url": registry.url})
    deserialize = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
    assert deserialize(message, SerializationContext(TOPIC, MessageField.VALUE)) == to_plain(STATUS)


def test_we_read_what_confluents_serializer_writes(registry, tmp_path):
    telemetry = Telemetry("live", "c", "n01", 1, 1, [Reading(5, [GpuSample("A", power_watts=3.0)])])
    client = SchemaRegistryClient({"url": registry.url})
    serialize = AvroSerializer(
        client, newest(Telemetry).text, conf={"subject.name.strategy.type": "TOPIC_RECORD"}
    )
    message = serialize(to_plain(telemetry), SerializationContext("racksense.telemetry", MessageField.VALUE))
    codec = codec_for(registry)
    assert decode_batch(codec, [message] * 200) == [telemetry] * 200
    codec.frame("racksense.telemetry", encode(telemetry))
    assert registry.subjects == {"racksense.telemetry-racksense.Telemetry"}
    config = write_config(tmp_path, more=f'[kafka.schema_registry]\nurl = "{registry.url}"')
    assert racksense.decode(message, config) == {"type": "Telemetry", **to_plain(telemetry)}


def test_the_topics_command_registers_every_subject(kafka, registry, tmp_path):
    config = write_config(tmp_path, kafka, more=f'[kafka.schema_registry]\nurl = "{registry.url}"')
    assert main(["topics", "--config", str(config)]) == 0
    assert {subject.removeprefix(kafka.topic_prefix) for subject in registry.subjects} >= {
        *(f"telemetry-racksense.{name}" for name in ("Telemetry", "Tick", "Decision")),
        *(f"{name}-value" for name in ("status", "events", "incidents", "decisions", "dead-letters")),
    }


@pytest.mark.parametrize(
    ("schema_id", "reason"), [(1, "not that of a racksense record"), (2, "no schema"), (2**31, "no schema")]
)
def test_a_foreign_or_unknown_schema_condemns_the_message(registry, schema_id, reason):
    registry.texts.append('syntax = "proto3";')
    with pytest.raises(DecodeError, match=reason):
        codec_for(registry).decode(b"\0" + schema_id.to_bytes(4, "big") + b"body")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((500, {"error_code": 50001, "message": "store error"}), "store error"),
        ((404, {"error_code": 404, "message": "wrong path"}), "wrong path"),
        ((502, b"<html>"), "HTTP 502 Bad Gateway"),
        ((200, [1]), "without a JSON object"),
    ],
)
def test_a_registry_in_trouble_condemns_no_message(registry, answer, cause):
    message, codec = codec_for(registry).frame(TOPIC, encode(STATUS)), codec_for(registry)
    registry.override = answer
    with pytest.raises(RegistryError, match=cause):
        decode_batch(codec, [message])
    with pytest.raises(RegistryError, match=cause):
        codec.frame(TOPIC, encode(STATUS))
    registry.override = None
    assert (codec.decode(message), codec.frame(TOPIC, encode(STATUS))) == (STATUS, message)
    registry.override = answer  # What is known is not asked for again.
    assert (codec.decode(message), codec.frame(TOPIC, encode(STATUS))) == (STATUS, message)


def test_logging_in(registry, monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "hunter2")
    codec = codec_for(registry, username="me", password={"env": "REGISTRY_PASSWORD"})
    registry.login = "me:another"
    with pytest.raises(RegistryError, match="Unauthorized") as raised:
        codec.frame(TOPIC, encode(STATUS))
    assert "hunter2" not in str(raised.value)
    registry.login = "me:hunter2"
    assert codec.frame(TOPIC, encode(STATUS)).startswith(b"\0\0\0\0\1")


def test_a_missing_ca_file_is_named(registry, tmp_path):
    with pytest.raises(InputError, match=r"ca_file .*absent\.pem"):
        codec_for(registry, ca_file=tmp_path / "absent.pem")


def test_a_registry_that_is_away_is_named(registry):
    registry.shutdown()
    registry.server_close()
    with pytest.raises(RegistryError, match=f"{registry.url}: .*refused"):
        codec_for(registry).frame(TOPIC, encode(STATUS))


def test_a_private_authority_comes_from_the_ca_file_or_the_system(registry, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    registry.socket = context.wrap_socket(registry.socket, server_side=True)
    registry.url = registry.url.replace("http:", "https:")
    with pytest.raises(RegistryError, match="CERTIFICATE_VERIFY_FAILED"):
        codec_for(registry).frame(TOPIC, encode(STATUS))
    message = codec_for(registry, ca_file=ca_file).frame(TOPIC, encode(STATUS))
    system = ssl.get_default_verify_paths()._replace(cafile=str(ca_file))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: system)
    assert codec_for(registry).decode(message) == STATUS


def test_without_a_registry_its_client_is_not_loaded():
    script = "import sys, racksense.cli.agent, racksense.kafka.sending; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"confluent_kafka.schema_registry", "authlib", "cryptography"} & set(loaded.split())
