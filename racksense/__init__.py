"""GPU fleet telemetry to statuses, incidents and tickets.

The names in `__all__` are the public Python interface. Every other module is internal.
"""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

from racksense.errors import InputError, RacksenseError

__all__ = ["InputError", "RacksenseError", "decode", "replay"]

# The imports are inside the functions because every role loads this module, the edge agent too.


def decode(message: bytes, config: str | PathLike[str] | None = None) -> dict[str, Any]:
    """A Kafka message's value as a dict of its Avro fields, with its record's name under `type`.

    Confluent framing needs the path of a config that names the Schema Registry.
    """
    from racksense.cli import library

    return library.decode(message, config)


def replay(
    files: Sequence[str | PathLike[str]], config: str | PathLike[str] | None = None, timezone: str = "UTC"
) -> Iterator[dict[str, Any]]:
    """The objects that `racksense replay --json` prints for these files."""
    from racksense.cli import library

    return library.replay(files, config, timezone)
