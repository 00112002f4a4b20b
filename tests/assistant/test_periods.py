from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.assistant.local.periods import take_periods
from racksense.queries.questions.query import DeclinedError

WEDNESDAY = datetime(2026, 6, 17, 14, tzinfo=UTC)


def shown(period):
    return tuple(moment and moment.strftime("%y-%m-%d %H") for moment in period)


@pytest.mark.parametrize(
    ("words", "start", "end"),
    [
        ("yesterday", "26-06-16 00", "26-06-17 00"),
        ("on saturday night", "26-06-13 18", "26-06-14 06"),
        ("on wednesday", "26-06-10 00", "26-06-11 00"),
        ("last night", "26-06-16 18", "26-06-17 06"),
        ("on the night of 13 june", "26-06-13 18", "26-06-14 06"),
        ("last week", "26-06-08 00", "26-06-15 00"),
        ("in the last week", "26-06-10 14", None),
        ("over the past 36 hours", "26-06-16 02", None),
        ("last month", "26-05-01 00", "26-06-01 00"),
        ("in november", "25-11-01 00", "25-12-01 00"),
        ("in q1", "26-01-01 00", "26-04-01 00"),
        ("since the start of april", "26-04-01 00", None),
        ("before march", None, "26-03-01 00"),
        ("between 3 and 10 march", "26-03-03 00", "26-03-11 00"),
        ("from may 30 to june 2", "26-05-30 00", "26-06-03 00"),
        ("between 2am and 4am yesterday", "26-06-16 02", "26-06-16 04"),
        ("last night from 1am to 3am", "26-06-17 01", "26-06-17 03"),
        ("on 2026-02-28", "26-02-28 00", "26-03-01 00"),
        ("at the end of may", None, "26-06-01 00"),
    ],
)
def test_a_phrase_is_a_range(words, start, end):
    rest, (period,) = take_periods(f"xids {words}", WEDNESDAY)
    assert shown(period) == (start, end)
    assert rest.count("~") == 1


@pytest.mark.parametrize("words", ["may i see xids", "xids on mon-01", "gpus that sat idle", "n01/3 at 85 c"])
def test_what_only_looks_like_a_date_is_left(words):
    assert take_periods(words, WEDNESDAY) == (words, [])


@pytest.mark.parametrize("words", ["on 03/04/2026", "on february 30", "the week before", "3 hours ago"])
def test_a_date_is_not_guessed(words):
    with pytest.raises(DeclinedError):
        take_periods(words, WEDNESDAY)


def test_a_day_is_the_askers_even_when_the_clocks_change():
    now = datetime(2026, 3, 30, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    ((start, end),) = take_periods("yesterday", now)[1]
    assert end.astimezone(UTC) - start.astimezone(UTC) == timedelta(hours=23)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["last week", "last month", "last quarter", "last year", "yesterday", "on friday"]),
)
def test_what_is_past_ends_by_now(now, words):
    ((start, end),) = take_periods(words, now)[1]
    assert start < end <= now
