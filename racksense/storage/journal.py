"""The journal of a single machine: the processors' state, and the records that history has yet to load.

Both change in one synced transaction, so after a crash the state and the records always agree.
"""

import logging
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path

from racksense.schemas.framing import Codec, encode
from racksense.schemas.topics import Record
from racksense.storage.sqlite import Database, Format

log = logging.getLogger(__name__)

JOURNAL_FILE = "journal.sqlite"
# About four months of one host at 10 s. Past it, history loses its oldest records; tickets lose nothing.
MAX_RECORDS = 1_000_000

_TABLES = """
CREATE TABLE machine (id TEXT NOT NULL, state BLOB);
CREATE TABLE records (place INTEGER PRIMARY KEY AUTOINCREMENT, avro BLOB);
INSERT INTO machine VALUES (lower(hex(randomblob(16))), NULL);
"""
# Exclusive, so that a backup can't copy it at another moment than the ticket ledger.
_FORMAT = Format("journal", 1, _TABLES, exclusive=True)


class Journal(Database):
    batch_records = 2000  # for history to take at once

    def __init__(self, path: Path | None) -> None:
        super().__init__(path, _FORMAT)
        self._codec = Codec()
        self.id: str = self._run("SELECT id FROM machine")[0][0]

    def copy_to(self, folder: Path) -> None:
        self._run("VACUUM INTO ?", str(folder / JOURNAL_FILE))

    def renew_id(self) -> None:
        """Makes history read the journal from its start, and drop what it already has."""
        self.id = uuid.uuid4().hex
        with self.transaction():
            self._run("UPDATE machine SET id = ?", self.id)

    def state(self) -> bytes | None:
        stored: bytes | None = self._run("SELECT state FROM machine")[0][0]
        return stored

    def append(self, records: Sequence[Record], state: bytes | None = None) -> None:
        """Without `state`, the stored state is kept."""
        with self.transaction():
            self._db.executemany(
                "INSERT INTO records (avro) VALUES (?)", [[encode(each)] for each in records]
            )
            if state is not None:
                self._run("UPDATE machine SET state = ?", state)

    def read(self, first: int, last: int | None = None, limit: int = -1) -> list[tuple[int, Record]]:
        query = "SELECT place, avro FROM records WHERE place BETWEEN ? AND ? ORDER BY place LIMIT ?"
        rows = self._run(query, first, 2**62 if last is None else last, limit)
        return [(place, self._codec.decode(avro)) for place, avro in rows]

    def size(self) -> int:
        # Places have no gaps, and counting a full journal would read all of it.
        ends = "(SELECT max(place) FROM records) - (SELECT min(place) FROM records)"
        records: int = self._run(f"SELECT ifnull({ends} + 1, 0)")[0][0]
        return records

    def trim(self, taken_before: int) -> None:
        with self.transaction():
            self._run("DELETE FROM records WHERE place < ?", taken_before)
            excess = "DELETE FROM records WHERE place <= (SELECT max(place) FROM records) - ?"
            if dropped := self._db.execute(excess, [MAX_RECORDS]).rowcount:
                log.error("the journal is full: %d records will never reach history", dropped)


class MemoryJournal:
    """For a run that ends with its process. It encodes nothing, which would cost more than the rules do."""

    batch_records = 20_000

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self._lock = threading.Lock()
        self._records: list[Record] = []
        self._first_place = 1

    def close(self) -> None:
        pass

    def copy_to(self, folder: Path) -> None:
        pass

    def state(self) -> None:
        pass

    def append(self, records: Sequence[Record], state: bytes | None = None) -> None:
        with self._lock:
            self._records += records

    def read(self, first: int, last: int | None = None, limit: int = -1) -> list[tuple[int, Record]]:
        with self._lock:
            first = max(first, self._first_place)
            end = None if last is None else max(0, last + 1 - self._first_place)
            records = self._records[first - self._first_place : end]
        return list(enumerate(records if limit < 0 else records[:limit], first))

    def size(self) -> int:
        return len(self._records)

    def trim(self, taken_before: int) -> None:
        with self._lock:
            dropped = max(0, taken_before - self._first_place, len(self._records) - MAX_RECORDS)
            del self._records[:dropped]
            self._first_place += dropped
