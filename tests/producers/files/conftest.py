import argparse
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from racksense.cli import reading
from racksense.errors import InputError
from racksense.producers.files import open_recording
from racksense.schemas.telemetry import Telemetry


@pytest.fixture
def read(tmp_path):
    """Reads paths, texts or bytes with the command line's flags."""
    numbers = count()
    parser = argparse.ArgumentParser()
    reading.add_arguments(parser)

    def as_path(content):
        if isinstance(content, Path):
            return content
        path = tmp_path / f"file{next(numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(*contents, flags=()):
        options = reading.read_options(parser.parse_args(flags.split() if isinstance(flags, str) else flags))
        with open_recording([as_path(content) for content in contents], options) as recording:
            records = list(recording.records("test"))
        messages = [record for record in records if isinstance(record, Telemetry)]
        assert len(messages) == recording.reading_count
        return SimpleNamespace(
            records=records,
            messages=messages,
            times=[message.readings[0].time_ms for message in messages],
            gpus=[gpu for message in messages for gpu in message.readings[0].gpus],
            notes="\n".join(recording.notes),
            recording=recording,
        )

    return read


@pytest.fixture
def refusal(read):
    """The message with which reading is refused."""

    def refusal(*contents, flags=()):
        with pytest.raises(InputError) as caught:
            read(*contents, flags=flags)
        return str(caught.value)

    return refusal
