"""Records that come from no file, as a recording that can be replayed."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from racksense.producers.files import Recording
from racksense.producers.files.spool import Spool
from racksense.schemas.control import Decision
from racksense.schemas.telemetry import Telemetry


class Capture(Recording):
    """Takes them in time order, and keeps them in a temporary file until it is closed."""

    def __init__(self, records: Iterable[Telemetry | Decision]) -> None:
        self.first_ms = self.last_ms = self.reading_count = 0
        self.notes = []
        self._hash = hashlib.sha256()
        self._spool = Spool(tuple[Telemetry | None, Decision | None])
        try:
            self._spool.extend(map(self._admit, records))
        except BaseException:
            self.close()
            raise
        self.digest = self._hash.hexdigest()

    def records(self, run: str) -> Iterator[Telemetry | Decision]:
        for telemetry, decision in self._spool.read():
            yield msgspec.structs.replace(telemetry or decision, run=run)
