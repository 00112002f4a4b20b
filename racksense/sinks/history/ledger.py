"""What the loader must remember across a crash: each stream's progress, and each source's messages."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
from clickhouse_connect.driver.client import Client
from msgspec import Struct

from racksense.intake import Seen

MessageId: TypeAlias = tuple[str, str, int, int]  # run, source, epoch, sequence

_RUNS_IN_MEMORY = 8


class Progress(Struct):
    next_offset: int = 0
    unfinished_last_offset: int | None = None
    loaded_ms: int = 0
    """The stamp of the latest batch. It rises with each."""
    repeats: set[MessageId] = set()
    """The unfinished batch's messages that had been seen before it."""
    unrolled: dict[str, int] = {}
    """For each table, the earliest stamp that its rollups may lack."""


class Ledger:
    """The `ledger` table, read once and written through."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._version: int = client.query("SELECT max(version) FROM ledger").result_rows[0][0]
        self._seen: dict[str, dict[str, Seen]] = {}
        self.streams: dict[str, Progress] = self._read("stream", "", Progress)

    def progress(self, stream: str) -> Progress:
        return self.streams.get(stream) or Progress()

    def seen(self, run: str, source: str) -> Seen:
        """Change it in place, then name it to `write`."""
        if run not in self._seen:
            self._seen[run] = self._read("seen", run, Seen)
        return self._seen[run].setdefault(source, Seen())

    def write(self, streams: Mapping[str, Progress], sources: Iterable[tuple[str, str]] = ()) -> None:
        """All or nothing. Sources are (run, source)."""
        self._version = max(time.time_ns(), self._version + 1)
        entries: list[tuple[str, str, str, Struct]] = [("stream", "", *entry) for entry in streams.items()]
        entries += [("seen", run, source, self._seen[run][source]) for run, source in sources]
        if not entries:
            return
        kinds, runs, names, values = zip(*entries, strict=True)
        columns = {"kind": kinds, "run": runs, "name": names, "value": list(map(msgspec.json.encode, values))}
        self._client.insert_arrow("ledger", pa.table(columns | {"version": [self._version] * len(entries)}))
        self.streams |= streams
        if len(self._seen) > _RUNS_IN_MEMORY:
            self._seen.clear()

    def _read(self, kind: str, run: str, value_type: type) -> dict[str, Any]:
        entries = self._client.query(
            "SELECT name, value FROM ledger FINAL WHERE kind = {kind:String} AND run = {run:String}",
            {"kind": kind, "run": run},
        )
        return {name: msgspec.json.decode(value, type=value_type) for name, value in entries.result_rows}
