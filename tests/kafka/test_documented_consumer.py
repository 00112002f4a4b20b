"""The manual's consumer, run as it is printed, against what a real worker publishes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from racksense.config import Config
from racksense.config.loading import load
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_codec
from racksense.kafka.reading import Reader
from racksense.kafka.sending import Sender
from racksense.schemas.framing import to_plain
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry
from racksense.schemas.topics import DEAD_LETTERS, STATUS, TELEMETRY, partition_of
from racksense.times import now_ms
from tests.kafka.registry_standin import serving_registry
from tests.processes import eventually, running, topic_records, write_config
from tests.schemas.values import encode_as, versions

MANUAL = (Path(__file__).parents[2] / "docs/reference/topics.md").read_text()
(CONSUMER,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


def schema_folder():
    (code,) = re.findall(r'^python -c "(.*)"$', MANUAL, re.MULTILINE)
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def consumed(kafka, schemas, folder, last):
    output = folder / "statuses.jsonl"
    # A group of its own: one that is killed holds its name until its session times out.
    code = CONSUMER.replace('"group.id": "statuses"', f'"group.id": "{kafka.topic_prefix}statuses"')
    with output.open("w") as file:
        arguments = [*kafka.brokers, kafka.name(STATUS), schemas]
        process = subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=file)
    try:
        eventually(lambda: process.poll() is not None or json.dumps(last) + "\n" in output.read_text())
    finally:
        process.kill()
        process.wait()
    return [json.loads(line) for line in output.read_text().splitlines()]


def send_as_oldest(sender, kafka, topic, record, partition):
    encoded = encode_as(versions(type(record))[0], record)
    sender.send_bytes(topic, "n01", new_codec(kafka).frame(kafka.name(topic), encoded), partition)


def test_it_needs_only_confluent_kafka_and_fastavro():
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", CONSUMER, re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"confluent_kafka", "fastavro"}


@pytest.mark.parametrize("confluent", [False, True], ids=["single-object", "confluent"])
def test_it_prints_each_live_status_once(kafka, tmp_path, confluent):
    with serving_registry() as registry:
        more = f'[kafka.schema_registry]\nurl = "{registry.url}"' if confluent else ""
        config = write_config(tmp_path, kafka, more=more)
        kafka = load(config, Config).kafka
        Admin(kafka).ensure_topics()
        sender, partition = Sender(kafka), partition_of("n01", kafka.detector_partitions)
        sender.send_bytes(TELEMETRY, "n01", b"not Avro", partition)
        for run in ("a-replay", "live"):
            gpus = [GpuSample("A", 0, utilization_percent=95.0), GpuSample("B", 1, utilization_percent=0.0)]
            telemetry = Telemetry(run, "c1", "n01", 1, 1, [Reading(now_ms(), gpus)], 60_000)
            send_as_oldest(sender, kafka, TELEMETRY, telemetry, partition)
        sender.flush()
        with running("worker", "--config", config):
            eventually(lambda: len(topic_records(kafka, STATUS)) >= 4 and topic_records(kafka, DEAD_LETTERS))
        (letter,) = topic_records(kafka, DEAD_LETTERS)
        assert (letter.partition, letter.offset, letter.value) == (partition, 0, b"not Avro")
        with Reader(kafka, STATUS) as reader:
            (first,) = next(reader.read(partition, 0, 1))
        assert first.key == b"n01"
        assert first.value.startswith(b"\0" if confluent else b"\xc3\x01")

        # Repeat everything, as a worker does after a crash; then one more, to know when all is read.
        # That one is from a worker that has yet to be upgraded.
        statuses = topic_records(kafka, STATUS)
        for status in statuses:
            sender.send(status)
        live = [to_plain(status) for status in statuses if status.run == "live"]
        statuses[-1].revision += 1
        send_as_oldest(sender, kafka, STATUS, statuses[-1], partition)
        sender.flush()
        last = {name: value for name, value in to_plain(statuses[-1]).items() if name != "usable"}
        printed = consumed(kafka, registry.url if confluent else schema_folder(), tmp_path, last)
    assert printed == [*live, last]
    assert [(each["gpu"], each["status"]) for each in live] == [("A", "active"), ("B", "idle")]
