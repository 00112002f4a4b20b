import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import racksense
from racksense.schemas.framing import MAX_MESSAGE_BYTES, Codec, DecodeError, encode
from racksense.schemas.telemetry import Tick
from racksense.schemas.versions import RECORD_TYPES
from tests.schemas.values import MemoryRegistry, body, definition, records

TICK = encode(Tick("live", 5))


@pytest.mark.parametrize("kind", RECORD_TYPES.values())
@settings(max_examples=20)
@given(data=st.data())
def test_a_record_survives_both_framings(kind, data):
    record, registry = data.draw(records(kind)), MemoryRegistry()
    plain, confluent = (codec.frame("topic", encode(record)) for codec in (Codec(), Codec(registry)))
    assert (plain[:2], confluent[:5], plain[10:]) == (b"\xc3\x01", bytes(5), confluent[5:])
    # By repr, because NaN equals nothing.
    assert repr(Codec().decode(plain)) == repr(Codec(registry).decode(confluent)) == repr(record)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (None, "is empty"),
        (b'{"json": 1}', "neither"),
        (b"\xc3\x01\x00", "neither"),
        (b"\x00\x00", "neither"),
        (b"\xc3\x01" + bytes(9), "fingerprint 0000000000000000"),
        (b"\x00\x00\x00\x00\x07x", "no Schema Registry is set"),
        (TICK[:-1], "not a valid Tick"),
        (TICK + b"xx", "2 stray bytes"),
        pytest.param(TICK + bytes(MAX_MESSAGE_BYTES), "larger than 8 MiB", id="huge"),
    ],
)
def test_an_unreadable_message_gets_a_reason(message, reason):
    with pytest.raises(DecodeError, match=reason):
        Codec().decode(message)


def test_older_writers_get_defaults_and_newer_ones_lose_what_they_add():
    registry, older, newer = MemoryRegistry(), definition(Tick), definition(Tick)
    del older["fields"][2:]
    newer["fields"].insert(0, {"name": "extra", "type": {"type": "map", "values": "string"}})
    for schema in (older, newer):
        message = registry.header(schema) + body(schema, {"run": "r", "time_ms": 5, "extra": {"a": "b"}})
        assert Codec(registry).decode(message) == Tick("r", 5)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ({"type": "array", "items": "null"}, "no bytes"),
        ({"type": "array", "items": {"type": "record", "name": "Empty", "fields": []}}, "no bytes"),
        ({"type": "array", "items": {"type": "fixed", "name": "Nothing", "size": 0}}, "no bytes"),
        (["null", "racksense.Tick"], "contains itself"),
        ("unheard-of", "not that of a racksense record"),
    ],
)
def test_a_schema_that_lets_a_short_message_exhaust_us_is_refused(kind, reason):
    registry, schema = MemoryRegistry(), definition(Tick)
    schema["fields"].append({"name": "extra", "type": kind})
    with pytest.raises(DecodeError, match=reason):
        Codec(registry).decode(registry.header(schema) + TICK[10:] + b"\x02\x00")


def test_the_public_decode():
    assert racksense.decode(TICK).items() >= {"type": "Tick", "run": "live", "time_ms": 5}.items()
    with pytest.raises(racksense.InputError, match="neither"):
        racksense.decode(b"text")
