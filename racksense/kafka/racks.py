"""The latest word on each rack, from the `racks` and `rack-checks` topics."""

import math
import time
from collections.abc import Iterator

from racksense.config.kafka import KafkaConfig
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_codec
from racksense.kafka.reading import Reader
from racksense.kafka.receiving import open_envelopes
from racksense.schemas.racks import Rack, RackCheck
from racksense.schemas.telemetry import LIVE
from racksense.schemas.topics import RACK_CHECKS, RACKS, Record

_CHECKS_READ = 1000
# A topic that was made anew and has grown past our place looks like the old one.
_START_OVER_SECONDS = 300


class RackTopic:
    """Each call reads on from where the last one ended. For one thread at a time."""

    def __init__(self, kafka: KafkaConfig) -> None:
        self._kafka = kafka
        self._codec = new_codec(kafka)
        self._racks: dict[tuple[str, str], Rack] = {}
        self._next_offset = 0
        self._started = -math.inf

    def latest(self) -> tuple[list[Rack], list[RackCheck]]:
        if time.monotonic() - self._started > _START_OVER_SECONDS:
            Admin(self._kafka).ensure_topics()
            self._racks, self._next_offset, self._started = {}, 0, time.monotonic()
        # Checks first, so that none vouches for a time after the racks were read.
        with Reader(self._kafka, RACK_CHECKS) as reader:
            first, end = reader.bounds(0)
            records = self._read(reader, max(first, end - _CHECKS_READ), end)
            checks = [each for each in records if isinstance(each, RackCheck)]
        with Reader(self._kafka, RACKS) as reader:
            first, end = reader.bounds(0)
            if end < self._next_offset:
                self._racks, self._next_offset = {}, 0
            for rack in self._read(reader, max(first, self._next_offset), end):
                if isinstance(rack, Rack) and rack.run == LIVE:
                    known = self._racks.get((rack.cluster, rack.domain))
                    if known is None or rack.revision > known.revision:
                        self._racks[rack.cluster, rack.domain] = rack
            self._next_offset = end
        return list(self._racks.values()), checks

    def _read(self, reader: Reader, first: int, end: int) -> Iterator[Record]:
        for batch in reader.read(0, first, end):
            yield from open_envelopes(self._codec, reader.topic, batch)
