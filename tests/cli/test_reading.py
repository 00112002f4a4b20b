import argparse
from datetime import timedelta

import pytest

from racksense.cli.reading import add_arguments, read_options
from racksense.errors import InputError
from racksense.producers.files import ReadOptions
from racksense.times import iso


def options(*flags):
    add_arguments(parser := argparse.ArgumentParser())
    return read_options(parser.parse_args(flags))


def test_no_flags_are_the_defaults():
    assert options() == ReadOptions()


def test_start_is_in_the_zone():
    chosen = options("--timezone", "+02:00", "--start", "2026-03-01T08:00")
    assert chosen.timezone.utcoffset(None) == timedelta(hours=2)
    assert iso(chosen.start_ms) == "2026-03-01T06:00:00.000Z"


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--timezone", "Mars/Olympus", "not a zone"),
        ("--timezone", "Europe", "not a zone"),
        ("--timezone", "+99", "not a zone"),
        ("--timezone", "", "not a zone"),
        ("--map", "die", "not NAME=FIELD"),
        ("--map", "die=warmth", "choose from time, "),
        ("--map", "die=temperature:W", "not a unit of temperature_celsius"),
        ("--host", "", "1 to 253"),
        ("--gpus", "0", "between 1 and"),
        ("--start", "1970-01-01", "years 2000"),
    ],
)
def test_a_bad_value_names_its_flag(flag, value, cause):
    with pytest.raises(InputError, match=f"^{flag}.*{cause}"):
        options(flag, value)
