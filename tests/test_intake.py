import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from racksense.intake import Seen, restamp
from racksense.kafka.receiving import Envelope, open_envelopes
from racksense.schemas import topics
from racksense.schemas.control import Command
from racksense.schemas.fabric import NicInfo, NicSample
from racksense.schemas.findings import DeadLetter, Report
from racksense.schemas.framing import Codec, encode
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry, Tick

NOW_MS = 1_772_323_200_000


def telemetry(*seconds, **fields):
    readings = [Reading(NOW_MS + 1000 * second) for second in seconds]
    return msgspec.structs.replace(Telemetry("live", "c", "n01", 1, 1, readings), **fields)


def opened(topic, value, headers=None):
    (record,) = open_envelopes(Codec(), topic, [Envelope("t", 2, 9, NOW_MS, b"k", value, headers)])
    return record


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(-3, 40)), max_size=200))
def test_within_its_bounds_seen_is_a_set_that_survives_storage(messages):
    seen, known = Seen(), set()
    for message in messages:
        assert seen.admit(*message) == (message not in known)
        known.add(message)
        seen = msgspec.msgpack.decode(msgspec.msgpack.encode(seen), type=Seen)


@given(st.lists(st.integers(0, 500), min_size=80, max_size=200))
def test_with_many_gaps_it_stays_small_admits_no_repeat_and_refuses_no_newest(sequences):
    seen, known = Seen(), set()
    for sequence in sequences:
        admitted = seen.admit(1, sequence)
        assert not (admitted and sequence in known)
        assert admitted or sequence <= max(known)
        known.add(sequence)
        assert len(seen.spans[1]) <= 32


def test_the_least_recently_used_epoch_is_forgotten():
    seen = Seen()
    for epoch in (*range(8), 0, 8):
        seen.admit(epoch, 0)
    assert set(seen.spans) == set(range(9)) - {1}


@pytest.mark.parametrize(
    ("read", "sent", "moved_to"),
    [
        ((-1, 0), 0, (-1, 0)),
        ((44, 45), 45, (44, 45)),
        ((-3600, -3590), 0, (-3600, -3590)),  # a spool
        ((-3600, -3590), None, (-3600, -3590)),
        ((-3610, -3600), -3600, (-10, 0)),  # a slow clock
        ((3000, 3010), 3600, (-600, -590)),  # a spool behind a fast clock
        ((3590, 3600), None, (-10, 0)),
        ((3590, 3600), 0, (-10, 0)),  # a clock put right since the reading
    ],
)
def test_restamping(read, sent, moved_to):
    headers = None if sent is None else [(topics.SENT_HEADER, b"%d" % (NOW_MS + 1000 * sent))]
    record = opened(topics.TELEMETRY, encode(telemetry(*read)), headers)
    assert record == telemetry(*moved_to, clock_error_ms=1000 * (read[0] - moved_to[0]) or None)


def test_a_replay_keeps_its_times():
    record = telemetry(3600, run="replay")
    restamp(record, NOW_MS, 0)
    assert record == telemetry(3600, run="replay")


@pytest.mark.parametrize("sent", [None, b"", b"soon", b"-5", b"1.5e12", b"9" * 5000], ids=range(6))
def test_an_unreadable_sent_header_counts_as_none(sent):
    assert opened(topics.TELEMETRY, encode(telemetry(-99)), [(topics.SENT_HEADER, sent)]) == telemetry(-99)


def test_live_ticks_and_commands_take_the_brokers_time():
    assert opened(topics.TELEMETRY, encode(Tick("live", 1))).time_ms == NOW_MS
    assert opened(topics.COMMANDS, encode(Command("k", 1, "me", "clear"))).time_ms == NOW_MS


def with_nic(**fields):
    return telemetry(readings=[Reading(NOW_MS, nics=[NicSample("mlx5_0", **fields)])])


@pytest.mark.parametrize(
    ("topic", "record", "reason"),
    [
        (topics.STATUS, telemetry(0), "does not belong"),
        (topics.TELEMETRY, telemetry(readings=[Reading(0)]), "years 2000 and 2100"),
        (topics.TELEMETRY, Tick("replay", 0), "years 2000 and 2100"),
        (topics.TELEMETRY, telemetry(0, source=""), "empty or longer"),
        (topics.TELEMETRY, telemetry(0, cluster="c" * 254), "empty or longer"),
        (topics.TELEMETRY, telemetry(0, interval_ms=-1), "interval"),
        (topics.TELEMETRY, telemetry(readings=[Reading(NOW_MS, [GpuSample("g")] * 1025)]), "1025 GPUs"),
        (topics.TELEMETRY, with_nic(stuck_counters=["drops"] * 33), "more than 32 stuck counters"),
        (topics.TELEMETRY, with_nic(stuck_counters=["d" * 254]), "empty or longer"),
        (topics.TELEMETRY, with_nic(info=NicInfo(guid="0" * 254)), "empty or longer"),
        (topics.SIGNALS, Report("live", 3, 3, 1), "no partition 3 of 3"),
        (topics.SIGNALS, Report("live", 0, 2**60, 1), "no partition 0 of"),
    ],
)
def test_an_unusable_record_becomes_a_dead_letter(topic, record, reason):
    letter = opened(topic, encode(record))
    assert letter == DeadLetter(NOW_MS, "t", 2, 9, letter.reason, b"k", encode(record))
    assert reason in letter.reason


def test_a_dead_letter_fits_in_a_message():
    letter = opened(topics.TELEMETRY, b"x" * 2_000_000)
    assert len(encode(letter)) < 1_000_000
    assert "had 2000000 bytes" in letter.reason
