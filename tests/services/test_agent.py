"""The agent as operators run it: a process on the fake NVML, with a real Kafka."""

import json
import subprocess
import sys
import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from racksense.config import Config
from racksense.config.agent import AgentConfig
from racksense.kafka.clients import new_consumer
from racksense.schemas import topics
from racksense.schemas.framing import Codec
from racksense.services.agent import open_sampler
from racksense.times import now_ms
from tests.fake_nvml import FakeNvml
from tests.relay import Relay

AGENT = [sys.executable, "-m", "racksense", "agent"]


@pytest.fixture
def nvml(tmp_path):
    return FakeNvml(tmp_path)


@pytest.fixture
def start_agent(tmp_path, nvml):
    started = []

    def start(kafka, extra=""):
        (tmp_path / "agent.toml").write_text(
            '[agent]\nhost = "n01"\ninterval_seconds = 0.2\nkernel_log = false\n'
            f'[kafka]\ntopic_prefix = "{kafka.topic_prefix}"\n{extra}'
        )
        options = ["--config", tmp_path / "agent.toml", "--kafka", kafka.brokers[0], "--data-dir", tmp_path]
        with (tmp_path / "log").open("a") as log:
            started.append(subprocess.Popen([*AGENT, *options], env=nvml.env, stderr=log))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    assert "Traceback" not in (tmp_path / "log").read_text()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def create_topic(kafka):
    admin = AdminClient({"bootstrap.servers": kafka.brokers[0]})
    request = NewTopic(kafka.name(topics.TELEMETRY), 3, config=topics.TELEMETRY.settings)
    for creation in admin.create_topics([request]).values():
        creation.result()


def received(kafka):
    """Each of n01's messages, from the partition where its key belongs."""
    consumer = new_consumer(kafka)
    partition = topics.partition_of("n01", 3)
    consumer.assign([TopicPartition(kafka.name(topics.TELEMETRY), partition, OFFSET_BEGINNING)])
    deadline = time.monotonic() + 60
    try:
        while time.monotonic() < deadline:
            if (message := consumer.poll(0.2)) is not None and not message.error():
                yield message
        pytest.fail("the awaited message never came")
    finally:
        consumer.close()


def records_until(kafka, last):
    records = []
    for message in received(kafka):
        records.append((message, Codec().decode(message.value())))
        if any(map(last, records[-1][1].readings)):
            return records
    return None


def assert_whole_and_in_order(records):
    """Each start's messages count up from 0 and stand together, repeats apart."""
    marks = list(dict.fromkeys((record.epoch, record.sequence) for _, record in records))
    epochs = [epoch for epoch, _ in marks]
    assert marks == [(epoch, n) for epoch in dict.fromkeys(epochs) for n in range(epochs.count(epoch))]


def test_once_prints_a_reading_and_loads_nothing_of_the_server(nvml):
    nvml.gpus[1].lost = True
    command = [sys.executable, "-X", "importtime", *AGENT[1:], "--once"]
    done = subprocess.run(command, env=nvml.env, capture_output=True, text=True, check=True)
    (reading,) = json.loads(done.stdout)["readings"]
    assert [(gpu["temperature_celsius"], gpu["unreadable"]) for gpu in reading["gpus"]] == [
        (55, None),
        (None, "lost"),
    ]
    assert reading["host"]["memory_total_bytes"] > 0
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if "|" in line}
    assert {"racksense.producers.publisher", "confluent_kafka"} <= modules
    server = (
        "faust aiokafka pyarrow pyruhvro chdb clickhouse_connect httpx racksense.processors racksense.sinks"
    )
    assert not modules & set(server.split())
    assert not modules & {"racksense.producers.collectors.dcgm", "racksense.producers.files"}


def test_without_brokers_it_says_so_and_makes_nothing(tmp_path):
    done = subprocess.run(AGENT, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "no Kafka brokers" in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_host_metrics_go_out_while_nvml_hangs_at_its_start(nvml, monkeypatch):
    nvml.install(monkeypatch)
    nvml.init_hangs = True
    with open_sampler(Config(agent=AgentConfig(interval_seconds=0.1, kernel_log=False))) as sampler:
        readings = [reading for _ in range(2) for message in sampler.poll(5) for reading in message.readings]
        assert len(readings) > 2
        assert all(reading.host and not reading.gpus for reading in readings)
        assert nvml.calls("InitWithFlags") == 2  # the collector's and the guard's
        nvml.init_hangs = False
        wait_for(lambda: any(reading.gpus for message in sampler.poll(1) for reading in message.readings))


def test_it_waits_for_its_topic_then_publishes_and_stops_despite_a_hanging_gpu(
    tmp_path, kafka, nvml, start_agent
):
    agent = start_agent(kafka)
    wait_for(lambda: "`racksense topics` creates it" in (tmp_path / "log").read_text())
    wait_for(lambda: nvml.calls("DeviceRegisterEvents") == 2)
    create_topic(kafka)
    nvml.gpus[0].hang = True
    nvml.xid(1, 48)
    records = records_until(kafka, lambda reading: reading.events)
    assert_whole_and_in_order(records)
    assert {message.key() for message, _ in records} == {b"n01"}
    assert [event.code for reading in records[-1][1].readings for event in reading.events] == [48]
    wait_for(lambda: "has drained" in (tmp_path / "log").read_text())
    agent.terminate()
    assert agent.wait(15) == 0
    assert not list((tmp_path / "spool").iterdir())


def test_an_outage_and_a_kill_lose_nothing_that_was_spooled(tmp_path, kafka, nvml, start_agent):
    create_topic(kafka)
    relay = Relay(kafka.brokers[0])
    away = kafka.model_copy(update={"brokers": [relay.address]})
    first = start_agent(away)
    wait_for(lambda: sum(path.read_bytes().count(b"live") for path in tmp_path.glob("spool/*")) >= 3)
    assert start_agent(away).wait(30) == 1
    assert "another agent" in (tmp_path / "log").read_text()
    first.kill()
    first.wait()
    spooled = sum(path.read_bytes().count(b"live") for path in tmp_path.glob("spool/*"))
    with max(tmp_path.glob("spool/*")).open("ab") as file:
        file.write(b"\x12\x34\x56\x78\x00\x03\x00\x00\x04\x00n0")
    start_agent(away)
    wait_for(lambda: len(list(tmp_path.glob("spool/*"))) > 1)
    back_ms = now_ms()
    with relay:
        records = records_until(kafka, lambda reading: reading.time_ms > back_ms)
    assert_whole_and_in_order(records)
    assert sum(record.epoch == records[0][1].epoch for _, record in records) == spooled
    for message, _ in records:
        assert back_ms <= int(dict(message.headers())[topics.SENT_HEADER]) <= now_ms()
