"""The durable record of which incidents are owed what, in SQLite."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from racksense.errors import InputError, RacksenseError
from racksense.sinks.servicenow.entry import Entry

LEDGER_FILE = "tickets.sqlite"
KEEP_FINISHED_MS = 30 * 86_400_000
MAX_FINISHED = 50_000

_VERSION = 1
# `entry` is the whole truth. The other columns are derived from it, to be searched.
_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (
    id TEXT PRIMARY KEY,
    owed INTEGER NOT NULL,
    behind INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    waiting_since_ms INTEGER NOT NULL,
    due_ms INTEGER,
    finished_ms INTEGER,
    error TEXT,
    entry BLOB NOT NULL
);
CREATE INDEX queue ON entries (behind DESC, failures, priority, waiting_since_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX finished ON entries (finished_ms);
CREATE TABLE input (position INTEGER);
INSERT INTO input VALUES (NULL);
PRAGMA user_version = {_VERSION};
COMMIT;
"""

_decode = msgspec.json.Decoder(Entry).decode


class Backlog(NamedTuple):
    """The incidents whose tickets are not yet in step."""

    incidents: int
    oldest_seconds: float
    last_error: str | None


class Ledger:
    """For one process at a time, and any number of its threads."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.RLock()
        with ExitStack() as stack, _explained(path):
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                claim = stack.enter_context(path.with_name(path.name + ".lock").open("w"))
                try:
                    fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise RacksenseError(f"another process is using the ticket ledger {path}") from None
            connection = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
            self._db = stack.enter_context(closing(connection))
            started = _has_schema(self._db, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if not started:
                self._db.executescript(_SCHEMA)
            self._resources = stack.pop_all()

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything within is on disk when it ends, or nothing is. Writes need one."""
        with self._lock, _explained(self._path), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def get(self, incident_id: str) -> Entry | None:
        return next(iter(self._entries("WHERE id = ?", incident_id)), None)

    def put(self, entry: Entry, now_ms: int) -> None:
        incident, delivery = entry.incident, entry.delivery
        # A replay may stop with incidents open, and nothing will ever end them.
        over = entry.ended or not (entry.owed or incident.deliverable)
        finished_ms = now_ms if over and entry.due_ms is None else None
        queueing = (entry.owed, entry.behind, delivery.failures, incident.priority, entry.waiting_since_ms)
        self._db.execute(
            "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (incident.id, *queueing, entry.due_ms, finished_ms, delivery.error, msgspec.json.encode(entry)),
        )

    def position(self) -> int | None:
        position: int | None = self._rows("SELECT position FROM input")[0][0]
        return position

    def move_to(self, position: int) -> None:
        self._db.execute("UPDATE input SET position = ?", (position,))

    def unfinished(self) -> list[Entry]:
        return self._entries("WHERE finished_ms IS NULL")

    def count_due(self, now_ms: int) -> int:
        count: int = self._rows("SELECT count(*) FROM entries WHERE due_ms <= ?", now_ms)[0][0]
        return count

    def next_due(self, now_ms: int, *, shadow_only: bool) -> Entry | None:
        """News before routine checks, and what has failed last, so that it holds up nothing else."""
        entries = self._entries(
            "WHERE due_ms <= ? AND NOT (owed AND ?) "
            "ORDER BY behind DESC, failures, priority, waiting_since_ms LIMIT 1",
            now_ms,
            shadow_only,
        )
        return next(iter(entries), None)

    def backlog(self, now_ms: int) -> Backlog:
        waiting = "FROM entries INDEXED BY queue WHERE due_ms IS NOT NULL"
        ((count, since_ms),) = self._rows(f"SELECT count(*), min(waiting_since_ms) {waiting} AND behind = 1")
        errors = self._rows(f"SELECT error {waiting} AND failures > 0 ORDER BY rowid DESC LIMIT 1")
        oldest_seconds = max(0, now_ms - since_ms) / 1000 if count else 0.0
        return Backlog(count, oldest_seconds, errors[0][0] if errors else None)

    def prune(self, now_ms: int) -> None:
        self._db.execute("DELETE FROM entries WHERE finished_ms < ?", (now_ms - KEEP_FINISHED_MS,))
        self._db.execute(
            "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE finished_ms IS NOT NULL "
            "ORDER BY finished_ms DESC, rowid DESC LIMIT -1 OFFSET ?)",
            (MAX_FINISHED,),
        )

    def _entries(self, clause: str, *values: object) -> list[Entry]:
        with _explained(self._path):
            return [_decode(row[0]) for row in self._rows(f"SELECT entry FROM entries {clause}", *values)]

    def _rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, _explained(self._path):
            return self._db.execute(query, values).fetchall()


def read_entries(path: Path) -> list[Entry]:
    """Every entry, oldest incident first. Another process may be using the ledger meanwhile."""
    if not path.is_file():
        raise InputError(f"there is no ticket ledger at {path}; check --data-dir")
    with _explained(path), closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
        rows = db.execute("SELECT entry FROM entries") if _has_schema(db, path) else ()
        entries = [_decode(row[0]) for row in rows]
    return sorted(entries, key=lambda entry: (entry.incident.since_ms, entry.incident.id))


def _has_schema(db: sqlite3.Connection, path: Path | None) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version not in (0, _VERSION):
        raise InputError(
            f"the ticket ledger {path} has version {version}, and this racksense reads {_VERSION}; upgrade it"
        )
    return bool(version)


@contextmanager
def _explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError, OSError) as error:
        raise RacksenseError(f"can't use the ticket ledger {path or 'in memory'}: {error}") from error
