"""What makes a single machine durable: the processors' state, and the records that sinks have yet to take.

Both change in one synced transaction, so after a crash the state and what it has said always agree.
"""

import logging
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from racksense.errors import RacksenseError
from racksense.schemas.framing import Codec, encode
from racksense.schemas.topics import Record

log = logging.getLogger(__name__)

JOURNAL_FILE = "journal.sqlite"
# About four months of one host at 10 s. Past it, history loses its oldest records; tickets lose nothing.
MAX_RECORDS = 1_000_000

_VERSION = 1


class Journal:
    batch_records = 2000  # for history to take at once

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._codec = Codec()
        self._database = sqlite3.connect(path, timeout=1, check_same_thread=False)
        with self._transaction() as database:
            for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = FULL"):
                database.execute(f"PRAGMA {pragma}")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise RacksenseError(f"{path} has version {version}, from a newer racksense; upgrade")
            if version == 0:
                database.execute("BEGIN")
                database.execute("CREATE TABLE machine (id TEXT NOT NULL, state BLOB)")
                database.execute("CREATE TABLE records (place INTEGER PRIMARY KEY AUTOINCREMENT, avro BLOB)")
                database.execute("INSERT INTO machine VALUES (?, NULL)", [uuid.uuid4().hex])
                database.execute(f"PRAGMA user_version = {_VERSION}")
            (self.id,) = database.execute("SELECT id FROM machine").fetchone()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def copy_to(self, folder: Path) -> None:
        """No other connection can read it."""
        with self._transaction() as database:
            database.execute("VACUUM INTO ?", [str(folder / self._path.name)])

    def renew_id(self) -> None:
        """History then reads it from its start, and drops what it already has."""
        self.id = uuid.uuid4().hex
        with self._transaction() as database:
            database.execute("UPDATE machine SET id = ?", [self.id])

    def state(self) -> bytes | None:
        with self._transaction() as database:
            stored: bytes | None = database.execute("SELECT state FROM machine").fetchone()[0]
            return stored

    def append(self, records: Sequence[Record], state: bytes | None = None) -> None:
        """Without `state`, the stored one stands."""
        with self._transaction() as database:
            database.executemany(
                "INSERT INTO records (avro) VALUES (?)", [[encode(each)] for each in records]
            )
            if state is not None:
                database.execute("UPDATE machine SET state = ?", [state])

    def read(self, first: int, last: int | None = None, limit: int = -1) -> list[tuple[int, Record]]:
        with self._transaction() as database:
            query = "SELECT place, avro FROM records WHERE place BETWEEN ? AND ? ORDER BY place LIMIT ?"
            rows = database.execute(query, [first, 2**62 if last is None else last, limit]).fetchall()
        return [(place, self._codec.decode(avro)) for place, avro in rows]

    def size(self) -> int:
        with self._transaction() as database:
            # Places have no gaps, and counting a full journal would read all of it.
            ends = "(SELECT max(place) FROM records) - (SELECT min(place) FROM records)"
            records: int = database.execute(f"SELECT ifnull({ends} + 1, 0)").fetchone()[0]
            return records

    def trim(self, taken_before: int) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM records WHERE place < ?", [taken_before])
            excess = "DELETE FROM records WHERE place <= (SELECT max(place) FROM records) - ?"
            if dropped := database.execute(excess, [MAX_RECORDS]).rowcount:
                log.error("the journal is full: %d records will never reach history", dropped)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise RacksenseError(f"another racksense process is using {self._path}") from None
            raise RacksenseError(f"can't use {self._path}: {error}") from None


class PassingJournal:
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
