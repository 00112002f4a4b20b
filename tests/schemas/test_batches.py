"""A message's fate must not depend on its batch: after a crash, the log is read again in other batches."""

import os
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.schemas import batches
from racksense.schemas.columns import to_columns
from racksense.schemas.framing import Codec, DecodeError, encode, to_plain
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
from tests.every_device import reading_of_every_device
from tests.schemas.values import MemoryRegistry, body, definition, encode_as, records, versions

GPU = GpuSample("gé", 1, power_watts=3.5, row_remap_failed=True, instances=[MigSample(1)], info=GpuInfo("m"))
READING = Reading(5, [GPU, GpuSample("h")], HostSample(1), [DeviceEvent("xid", "nvml", fatal=False)])
TELEMETRY = Telemetry("r", "c", "s", 1, 1, [READING, Reading(6)], 1000)
SOUND = encode(TELEMETRY)
EXTREMES = [body("long", number) for number in (-1, -2, 2**28, 2**31, 2**32 + 1, 2**62, -(2**63))]
SPLINTERS = [
    b"",
    b"\0",
    b"\2",
    b"\4",
    b"\x80",
    b"\xff",
    b"\x82\0",
    b"\xff" * 9 + b"\x7f",
    b"\x80" * 11,
    *EXTREMES,
]


@pytest.fixture(autouse=True)
def columns_however_small(monkeypatch):
    monkeypatch.setattr(batches, "_WORTHWHILE_BYTES", 0)


def assert_same_as_one_by_one(codec, messages):
    def alone(message):
        try:
            return codec.decode(message)
        except DecodeError as error:
            return error

    assert repr(batches.decode_batch(codec, messages)) == repr([alone(message) for message in messages])


@settings(max_examples=40)
@given(st.lists(records(Telemetry), max_size=4))
def test_sound_telemetry_is_decoded_by_columns(sent):
    codec = Codec(MemoryRegistry())
    messages = [encode(record) for record in sent]
    messages += [codec.frame("topic", message) for message in messages]
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(batches, "decode_alone")
        assert repr(batches.decode_batch(codec, messages)) == repr(sent * 2)


EVERY_DEVICE = Telemetry("r", "c", "s", 1, 2, [reading_of_every_device(5)])


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(versions(Telemetry)), records(Telemetry) | st.just(EVERY_DEVICE)),
        min_size=1,
        max_size=5,
    )
)
def test_every_version_is_decoded_by_columns_and_keeps_its_place(sent):
    codec = Codec(MemoryRegistry())
    messages = [encode_as(*each) for each in sent]
    messages += [codec.frame("topic", message) for message in messages]
    positions, columns = batches.decode_telemetry(codec, messages)
    assert (positions, columns.type) == (list(range(len(messages))), to_columns([TELEMETRY]).type)
    assert_same_as_one_by_one(codec, messages)


def test_a_bad_message_slows_only_its_own_version():
    oldest = encode_as(versions(Telemetry)[0], TELEMETRY)
    assert batches.decode_telemetry(Codec(), [oldest, SOUND, oldest[:-1], SOUND])[0] == [1, 3]


def test_every_cut_and_every_extreme_number_at_every_place():
    codec = Codec()
    for place in range(len(SOUND) + 1):
        assert_same_as_one_by_one(codec, [SOUND, SOUND[:place]])
        for splinter in SPLINTERS:
            assert_same_as_one_by_one(codec, [SOUND[:place] + splinter + SOUND[place + 1 :]])


def test_random_damage():
    codec, random = Codec(), Random(1)
    for _ in range(int(os.environ.get("RACKSENSE_FUZZ_ROUNDS", 500))):
        damaged = bytearray(SOUND)
        for _ in range(random.randint(1, 3)):
            place = random.randrange(10, len(damaged))
            splinter = random.choice([random.randbytes(1), random.choice(SPLINTERS)])
            damaged[place : place + random.randrange(3)] = splinter
        assert_same_as_one_by_one(codec, [SOUND, bytes(damaged), SOUND])


def test_mixed_versions_framings_and_records():
    registry = MemoryRegistry()
    older, newer, annotated = (definition(Telemetry) for _ in range(3))
    older["fields"] = [field for field in older["fields"] if field["name"] != "clock_error_ms"]
    newer["fields"].append({"name": "extra", "type": "long", "default": 7})
    epoch = next(field for field in annotated["fields"] if field["name"] == "epoch")
    epoch["type"] = {"type": "long", "logicalType": "timestamp-millis"}
    foreign = [registry.header(each) + body(each, to_plain(TELEMETRY)) for each in (older, newer, annotated)]
    codec = Codec(registry)
    assert batches.decode_batch(codec, foreign) == [TELEMETRY] * 3
    others = [SOUND, SOUND + b"\0", encode(Tick("r", 1)), None, b"\0\0\0\1\0unknown id"]
    oldest = encode_as(versions(Telemetry)[0], TELEMETRY)
    others += [oldest, oldest + b"\0", oldest[:-1]]
    random = Random(1)
    for _ in range(50):
        assert_same_as_one_by_one(codec, random.choices(foreign + others, k=random.randrange(8)))
