"""A broker that turns a new producer's first request away and takes the next, as while it becomes leader."""

import time
from functools import partial

import pytest
from confluent_kafka import KafkaError

from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_producer
from racksense.kafka.sending import Sender
from racksense.producers.publisher import Publisher
from racksense.schemas import framing
from racksense.schemas.telemetry import LIVE, Reading, Telemetry
from racksense.schemas.topics import TELEMETRY
from racksense.storage.spool import Message, Spool
from racksense.times import now_ms
from tests.processes import topic_records
from tests.relay import PRODUCE, Relay

RECORDS = [Telemetry(LIVE, "c1", "n01", 1, sequence, [Reading(now_ms())]) for sequence in range(4)]
REQUEST_EACH = {"batch.num.messages": 1}


@pytest.fixture(params=["NOT_LEADER_FOR_PARTITION", "UNKNOWN_TOPIC_OR_PART"])
def unready(kafka, request):
    """Settings that lead to such a broker. The first request goes to a topic that doesn't exist."""
    Admin(kafka).ensure_topics()
    name, steps = kafka.name(TELEMETRY).encode(), []

    def misdirect(frame):
        if steps or not frame.startswith(PRODUCE):
            return frame
        steps.append("misdirected")
        time.sleep(0.2)  # for the next one to be on its way
        return frame.replace(name, name.upper())

    def refuse(frame):
        before, found, after = frame.partition(name.upper())
        if not found:
            return frame
        steps.append("refused")
        # The error code follows the count of partitions and the partition's number.
        return before + name + after[:5] + getattr(KafkaError, request.param).to_bytes(2) + after[7:]

    with Relay(kafka.brokers[0], misdirect, refuse) as relay:
        yield kafka.model_copy(update={"brokers": [relay.address]})
    assert steps == ["misdirected", "refused"]


def test_a_sender_loses_nothing(kafka, unready):
    sender = Sender(unready, **REQUEST_EACH)
    for record in RECORDS:
        sender.send(record)
    sender.flush()
    assert [record.sequence for record in topic_records(kafka, TELEMETRY)] == [0, 1, 2, 3]


def test_an_agent_loses_nothing(kafka, unready, tmp_path, monkeypatch):
    monkeypatch.setattr("racksense.producers.publisher.new_producer", partial(new_producer, **REQUEST_EACH))
    with Spool(tmp_path, 2**28) as spool:
        for record in RECORDS:
            spool.append(Message(b"n01", framing.encode(record)))
        with Publisher(unready, spool):
            assert spool.wait_until_empty(30)
    assert [record.sequence for record in topic_records(kafka, TELEMETRY)] == [0, 1, 2, 3]
