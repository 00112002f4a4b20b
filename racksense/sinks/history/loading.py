"""Loading batches exactly once, whenever the process dies or an insert fails.

1. One insert into the ledger records the batch's offsets, its stamp, and what its sources have now sent.
2. Each table gets one insert, which lands whole or not at all. Every row bears the stream and the stamp.
3. The ledger records that the batch is finished.

A second try looks for the stamp in each table, and fills only those that lack it. ClickHouse's own
deduplication is not used: it needs the very same rows again, and Kafka may have dropped some by then.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec
import pyarrow as pa
from clickhouse_connect.driver.client import Client
from msgspec import Struct

from racksense import intake
from racksense.errors import RacksenseError
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Record
from racksense.sinks.history.layout import STORED, rollups_of, stored_tables
from racksense.sinks.history.rows import FINDING_TABLES, SAMPLE_TABLES, Rows
from racksense.times import now_ms

# An insert is atomic if it makes one part: one block, in one partition, written before it returns.
WRITER_SETTINGS = {
    "async_insert": 0,
    "insert_deduplicate": 0,
    "max_insert_threads": 1,
    "max_threads": 1,
    "min_insert_block_size_rows": 2**40,
    "min_insert_block_size_bytes": 2**40,
    # Compiling takes longer than these short queries run.
    "compile_aggregate_expressions": 0,
    "compile_expressions": 0,
}

_RUNS_REMEMBERED = 8

_MessageId: TypeAlias = tuple[str, str, int, int]  # run, source, epoch, sequence


class Batch(NamedTuple):
    """All the records of a stream from `first_offset` to `last_offset`, both included."""

    stream: str
    first_offset: int
    last_offset: int
    records: Sequence[Record]


class Position(NamedTuple):
    next_offset: int
    """Where to read on; 0 for a new stream."""
    unfinished_last_offset: int | None = None
    """If set, the next batch must be `next_offset` to this, with whatever is left of its records."""


class _Progress(Struct):
    next_offset: int = 0
    unfinished_last_offset: int | None = None
    # The stamp of the latest batch. It rises with each, since a rollup's row keeps only its highest.
    loaded_ms: int = 0
    # The unfinished batch's messages that had been seen before it.
    repeats: set[_MessageId] = set()


class Loader:
    """For one thread at a time. After an exception, what it remembers may be wrong: make a new one."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._tables = stored_tables(client)
        self._version = client.query("SELECT max(version) FROM ledger").first_row[0]
        self._streams: dict[str, _Progress] = self._read("stream", "", _Progress)
        self._seen: dict[str, dict[str, intake.Seen]] = {}

    def position(self, stream: str) -> Position:
        progress = self._progress(stream)
        return Position(progress.next_offset, progress.unfinished_last_offset)

    def rewind(self, stream: str) -> None:
        progress = self._progress(stream)
        if progress.unfinished_last_offset is not None:
            self.load([Batch(stream, progress.next_offset, progress.unfinished_last_offset, [])])
        self._advance({stream: _Progress(loaded_ms=progress.loaded_ms)})

    def load(self, batches: Sequence[Batch]) -> None:
        if len({batch.stream for batch in batches}) < len(batches):
            raise ValueError("one batch for each stream at most")
        new = []
        for batch in filter(self._is_due, batches):
            progress = self._progress(batch.stream)
            if progress.unfinished_last_offset is None:
                new.append(batch)
            else:
                self._fill([batch], progress.loaded_ms, again=True)
        if new:
            loaded_ms = max(now_ms(), *(self._progress(batch.stream).loaded_ms + 1 for batch in new))
            self._begin(new, loaded_ms)
            self._fill(new, loaded_ms, again=False)

    def _is_due(self, batch: Batch) -> bool:
        position = self.position(batch.stream)
        if batch.last_offset < position.next_offset:
            return False
        offsets = f"offsets {batch.first_offset} to {batch.last_offset} of {batch.stream}"
        if position.unfinished_last_offset is not None and position != (
            batch.first_offset,
            batch.last_offset,
        ):
            raise RacksenseError(f"can't load {offsets} before finishing {position[0]} to {position[1]}")
        if not position.next_offset <= batch.first_offset <= batch.last_offset:
            raise RacksenseError(f"can't load {offsets}: the next offset is {position.next_offset}")
        return True

    def _begin(self, batches: Sequence[Batch], loaded_ms: int) -> None:
        if len(self._seen) > _RUNS_REMEMBERED:
            self._seen.clear()
        begun, sources = {}, {}
        for batch in batches:
            repeats, admitted = set(), set()
            for record in batch.records:
                if isinstance(record, Telemetry) and (message := _id(record)) not in admitted:
                    seen = sources["seen", record.run, record.source] = self._seen_from(record)
                    (admitted if seen.admit(record.epoch, record.sequence) else repeats).add(message)
            if admitted or repeats:  # Findings can be inserted twice, and so need no beginning.
                begun[batch.stream] = _Progress(batch.first_offset, batch.last_offset, loaded_ms, repeats)
        if begun:
            self._advance(begun, sources.items())

    def _fill(self, batches: Sequence[Batch], loaded_ms: int, *, again: bool) -> None:
        rows = Rows()
        for batch in batches:
            repeats = set(self._progress(batch.stream).repeats)
            for record in batch.records:
                if isinstance(record, Telemetry):
                    if (message := _id(record)) in repeats:
                        continue
                    repeats.add(message)
                    intake.scrub_telemetry(record)
                rows.add(batch.stream, record)
        stamp = {"loaded_ms": loaded_ms, "streams": [batch.stream for batch in batches]}
        for name in SAMPLE_TABLES:
            landed = again and self._has(name, stamp)
            if name in rows and not landed:
                self._insert(name, rows, loaded_ms)
            if name in rows or landed:
                for rollup, statement in rollups_of(name, self._tables):
                    if not (again and self._has(rollup, stamp)):
                        self._client.command(statement, stamp, settings=_exclusive(rollup, loaded_ms))
        for name in filter(rows.__contains__, FINDING_TABLES):
            self._insert(name, rows, loaded_ms)
        self._advance({batch.stream: _Progress(batch.last_offset + 1, None, loaded_ms) for batch in batches})

    def _insert(self, name: str, rows: Rows, loaded_ms: int) -> None:
        table = rows.arrow(name, self._tables[name], loaded_ms)
        self._client.insert_arrow(STORED + name, table, settings=_exclusive(name, loaded_ms))

    def _has(self, name: str, stamp: dict[str, Any]) -> bool:
        found = self._client.query(
            f"SELECT 1 FROM {STORED}{name} WHERE loaded = fromUnixTimestamp64Milli({{loaded_ms:Int64}})"
            " AND stream IN {streams:Array(String)} LIMIT 1",
            stamp,
            settings=_exclusive(name, stamp["loaded_ms"]),
        )
        return bool(found.result_rows)

    def _progress(self, stream: str) -> _Progress:
        return self._streams.get(stream) or _Progress()

    def _seen_from(self, telemetry: Telemetry) -> intake.Seen:
        if telemetry.run not in self._seen:
            self._seen[telemetry.run] = self._read("seen", telemetry.run, intake.Seen)
        return self._seen[telemetry.run].setdefault(telemetry.source, intake.Seen())

    def _read(self, kind: str, run: str, value_type: type) -> dict[str, Any]:
        entries = self._client.query(
            "SELECT name, value FROM ledger FINAL WHERE kind = {kind:String} AND run = {run:String}",
            {"kind": kind, "run": run},
        )
        return {name: msgspec.json.decode(value, type=value_type) for name, value in entries.result_rows}

    def _advance(
        self, streams: dict[str, _Progress], sources: Iterable[tuple[tuple[str, str, str], Struct]] = ()
    ) -> None:
        self._version = max(time.time_ns(), self._version + 1)
        entries = [*((("stream", "", stream), progress) for stream, progress in streams.items()), *sources]
        columns = dict(
            zip(("kind", "run", "name"), zip(*(key for key, _ in entries), strict=True), strict=True)
        )
        values = [msgspec.json.encode(value) for _, value in entries]
        table = pa.table({**columns, "value": values, "version": [self._version] * len(entries)})
        self._client.insert_arrow("ledger", table)
        self._streams |= streams


def _id(telemetry: Telemetry) -> _MessageId:
    return telemetry.run, telemetry.source, telemetry.epoch, telemetry.sequence


def _exclusive(name: str, loaded_ms: int) -> dict[str, str]:
    """A server refuses a second query with this id, so no check can overtake an insert that we gave up on."""
    return {"query_id": f"racksense-{name}-{loaded_ms}"}
