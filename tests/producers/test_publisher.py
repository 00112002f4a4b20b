import json
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from racksense.config.kafka import KafkaConfig, SchemaRegistry
from racksense.kafka import clients
from racksense.producers import publisher as publisher_module
from racksense.producers.publisher import Publisher
from racksense.schemas import framing, topics
from racksense.schemas.telemetry import LIVE, DeviceEvent, Reading, Telemetry
from racksense.storage.spool import Message, Spool


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(publisher_module, "RETRY_SECONDS", 0.2)


@pytest.fixture
def spool(tmp_path):
    with Spool(tmp_path, 2**24) as spool:
        yield spool


def telemetry(sequence, text=None):
    events = [DeviceEvent("xid", "nvml", text=text)]
    return Telemetry(LIVE, "c1", "n01", 1, sequence, [Reading(1_800_000_000_000, events=events)])


def create_topic(kafka):
    admin = AdminClient({"bootstrap.servers": kafka.brokers[0]})
    for creation in admin.create_topics([NewTopic(kafka.name(topics.TELEMETRY), 1)]).values():
        creation.result()


def published(kafka):
    consumer = clients.new_consumer(kafka, **{"enable.partition.eof": True})
    consumer.assign([TopicPartition(kafka.name(topics.TELEMETRY), 0, OFFSET_BEGINNING)])
    values = []
    while not (message := consumer.poll(30)).error():
        values.append(message.value())
    consumer.close()
    return values


def sequences(kafka):
    return [framing.Codec().decode(value).sequence for value in published(kafka)]


def wait_for_log(caplog, text):
    deadline = time.monotonic() + 30
    while text not in caplog.text:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_broker_that_dies_under_a_running_publisher(start_broker, spool, monkeypatch, caplog):
    # Short, so that the outage outlasts what the client itself would bridge.
    impatient = partial(clients.new_producer, **{"delivery.timeout.ms": 2000})
    monkeypatch.setattr(publisher_module, "new_producer", impatient)
    broker = start_broker()
    kafka = KafkaConfig(brokers=[broker.address])
    create_topic(kafka)
    with Publisher(kafka, spool) as publisher:
        publisher.publish(telemetry(0))
        assert spool.wait_until_empty(60)
        broker.stop()
        caplog.clear()
        for sequence in range(1, 1000):
            publisher.publish(telemetry(sequence, "." * 1000))
        wait_for_log(caplog, "Kafka did not take a message")
        broker.start()
        publisher.publish(telemetry(1000))
        assert spool.wait_until_empty(120)
    assert list(dict.fromkeys(sequences(kafka))) == list(range(1001))
    broker.process.kill()


def test_a_message_that_can_never_be_sent_holds_up_no_other(kafka, spool, caplog):
    create_topic(kafka)
    with Publisher(kafka, spool) as publisher:
        publisher.publish(telemetry(0, "." * 2**20))
        publisher.publish(telemetry(1))
        assert spool.wait_until_empty(30)
    assert sequences(kafka) == [1]
    assert caplog.text.count("can never be sent") == 1


class Registry(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"id": 7}).encode())

    def log_message(self, *_):
        pass


def test_messages_wait_for_the_schema_registry(kafka, spool, caplog):
    create_topic(kafka)
    spool.append(Message(b"n01", b"\xc3\x01from a newer version"))
    with HTTPServer(("127.0.0.1", 0), Registry, bind_and_activate=False) as server:
        server.server_bind()
        registry = SchemaRegistry(url=f"http://127.0.0.1:{server.server_port}")
        with Publisher(kafka.model_copy(update={"schema_registry": registry}), spool) as publisher:
            publisher.publish(telemetry(0))
            wait_for_log(caplog, "Schema Registry")
            publisher.publish(telemetry(1))
            server.server_activate()
            threading.Thread(target=server.handle_request, daemon=True).start()
            assert spool.wait_until_empty(30)
    assert published(kafka) == [b"\0\0\0\0\7" + framing.encode(telemetry(n))[10:] for n in range(2)]
    assert "can never be sent: no known schema" in caplog.text
