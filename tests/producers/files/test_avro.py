from io import BytesIO
from itertools import count
from typing import get_args

import fastavro
import pytest

from racksense.producers.files import RecordingWriter
from racksense.schemas.control import Command, Decision
from racksense.schemas.findings import Status
from racksense.schemas.framing import to_plain
from racksense.schemas.telemetry import (
    DeviceEvent,
    GpuInfo,
    GpuSample,
    HostSample,
    MigSample,
    Reading,
    Telemetry,
    Tick,
)
from racksense.schemas.topics import TELEMETRY, Record
from racksense.schemas.versions import newest

START_MS = 1_773_489_600_000


def message(sequence, run="live", epoch=7):
    reading = Reading(
        START_MS + 1000 * sequence, [GpuSample("GPU-a", 0, temperature_celsius=50.0 + sequence)]
    )
    return Telemetry(run, "c1", "n01", epoch, sequence, [reading], interval_ms=15_000)


def decision(sequence, time_ms, refusal=None):
    return Decision("live", sequence, Command(f"k{sequence}", time_ms, "op", "clear", "host/n01"), refusal)


def foreign(schema, records, **options):
    fastavro.writer(buffer := BytesIO(), schema, records, **options)
    return buffer.getvalue()


@pytest.fixture
def record(tmp_path):
    """Writes a block for each record."""
    numbers = count()

    def record(*records, types=TELEMETRY.records):
        with RecordingWriter(path := tmp_path / f"{next(numbers)}.avro", types) as writer:
            for item in records:
                writer.write(item)
                writer.flush()
        return path

    return record


def test_plain_fastavro_reads_a_recording_of_any_types(record):
    records = [message(0), Tick("live", 5), decision(1, 5), decision(1, 5).command]
    with record(*records, types=get_args(Record)).open("rb") as file:
        reader = fastavro.reader(file)
        assert list(reader) == list(map(to_plain, records))
        assert reader.metadata["racksense.format"] == "1"


def test_all_of_a_reading_comes_back(read, record):
    gpus = [
        GpuSample("GPU-a", 0, instances=[MigSample(3, "1g.10gb", 5.0)], info=GpuInfo("A100")),
        GpuSample("GPU-b", 1, unreadable="hanging"),
    ]
    events = [DeviceEvent("xid", "nvml", 79, "GPU-b")] * 2
    readings = [
        Reading(START_MS, gpus, HostSample(cpu_percent=4.0), events),
        Reading(START_MS + 1, events=events),
    ]
    sent = Telemetry("live", "c1", "n01", 7, 40, readings, 15_000)
    assert read(record(sent), record(sent, Tick("live", 1))).records == [
        Telemetry("test", "c1", "n01", 0, n, [reading], 15_000) for n, reading in enumerate(readings)
    ]


def test_repeats_are_dropped_and_values_scrubbed(read, record):
    result = read(record(message(1), message(0), message(1), message(200), message(2, epoch=8)))
    assert [gpu.temperature_celsius for gpu in result.gpus] == [50, 51, 52, None]
    assert "repeated messages dropped: 1" in result.notes
    assert "impossible values taken as unknown: 1" in result.notes


def test_accepted_decisions_come_once_at_their_time(read, record):
    old, later, refused = (
        decision(1, START_MS - 10**9),
        decision(2, START_MS + 500),
        decision(3, START_MS, "no"),
    )
    result = read(record(message(0), old, old, message(1), later), record(old, refused, types=[Decision]))
    assert [(type(item), item.run, item.sequence) for item in result.records] == [
        (Decision, "test", 1),
        (Telemetry, "test", 0),
        (Decision, "test", 2),
        (Telemetry, "test", 1),
    ]
    assert result.recording.first_ms == START_MS


def test_a_tail_torn_anywhere_keeps_what_is_whole(read, record):
    whole = len(record(message(0), message(1)).read_bytes())
    data = record(message(0), message(1), message(2)).read_bytes()
    for end in range(whole + 1, len(data), 5):
        result = read(data[:end])
        assert [gpu.temperature_celsius for gpu in result.gpus] in ([50, 51], [50, 51, 52])
        assert "torn ends: 1" in result.notes


def test_reading_goes_on_after_a_damaged_block(read, record):
    whole = len(record(message(0)).read_bytes())
    data = bytearray(record(*map(message, range(3))).read_bytes())
    data[whole] = 1  # a count of -1
    result = read(bytes(data))
    assert [gpu.temperature_celsius for gpu in result.gpus] == [50, 52]
    assert "damaged stretches skipped: 1" in result.notes


def test_several_runs_need_a_choice(read, refusal, record):
    path = record(message(0), message(1, run="drill"))
    assert "the runs 'live', 'drill'; choose one with --from-run" in refusal(path)
    assert read(path, flags="--from-run drill").times == [START_MS + 1000]
    assert "no run 'other', only 'live', 'drill'" in refusal(path, flags="--from-run other")


def test_other_topics_are_declined_alone_and_skipped_in_company(read, refusal, record):
    statuses, ticks = record(types=[Status]), record(Tick("live", 1))
    assert "a recording of racksense.Status" in refusal(statuses)
    assert "no telemetry" in refusal(ticks)
    assert "no telemetry" in refusal(record(decision(1, START_MS)))
    result = read(statuses, record(message(0)), ticks)
    assert len(result.gpus) == 1
    assert "only telemetry can be replayed; skipped" in result.notes


def test_files_from_other_writers(read, refusal, record):
    ours, plain = newest(Telemetry).parsed, [to_plain(message(0))]
    assert read(foreign(ours, plain)).times == [START_MS]
    assert "upgrade" in refusal(foreign(ours, plain, metadata={"racksense.format": "2"}))
    assert "codec is 'bzip2'" in refusal(foreign(ours, plain, codec="bzip2"))
    schema = {"type": "record", "name": "shop.Order", "fields": []}
    assert "it holds 'shop.Order'" in refusal(record(message(0)), foreign(schema, [{}]))
    assert "upgrade" in refusal(foreign(schema | {"name": "racksense.Telemetry"}, [{}]))
    assert "header is damaged" in refusal(record().read_bytes()[:100])
