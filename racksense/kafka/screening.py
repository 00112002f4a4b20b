"""Taking telemetry in at a fleet's rate: restamped, checked and scrubbed as `intake` has it.

`intake` changes nothing in nearly every message, and columns show that at a fraction of its cost. So the
screen decides nothing itself: a message that `intake` might touch goes through `intake`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from racksense import intake
from racksense.kafka.receiving import Envelope, open_envelopes, sent_ms
from racksense.schemas.batches import decode_telemetry
from racksense.schemas.columns import Columns, Places, members, structs_within, to_columns, to_records
from racksense.schemas.framing import Codec
from racksense.schemas.jobs import Job
from racksense.schemas.names import MAX_NAME_CHARACTERS
from racksense.schemas.plausible import RANGES, SENTINELS, TIME_RANGE_MS
from racksense.schemas.telemetry import Reading, Telemetry
from racksense.schemas.topics import TELEMETRY, Record, Topic

_RANGES = RANGES | {
    Telemetry: {"interval_ms": (0, TIME_RANGE_MS[1])},
    Reading: {"time_ms": (TIME_RANGE_MS[0], TIME_RANGE_MS[1] - 1)},
}
_LONGEST_LIST = min(intake.MAX_GPUS_PER_READING, intake.MAX_DEVICES_PER_READING)
# Numbers are compared as floats, whose rounding must not hide one that is just too high.
_HIGHEST = 2**61
_SENTINELS = np.array([value for value in SENTINELS if value < _HIGHEST], float)


class Screened(NamedTuple):
    positions: list[int]
    """Of the messages that passed as they are."""
    columns: Columns | None
    """Those messages."""
    others: dict[int, Record]
    """The rest, by position. A DeadLetter stands for one that is unusable."""
    impossible: dict[int, int]
    """How many values were nulled, by position."""

    def records(self) -> list[Record]:
        """One for each envelope."""
        passed = to_records(self.columns, Telemetry) if self.positions else []
        records = self.others | dict(zip(self.positions, passed, strict=True))
        return [records[position] for position in range(len(records))]

    def split(self, first: int, end: int) -> tuple[list[Record], Columns | None]:
        """Of the envelopes in this range: what is not telemetry, and the telemetry in order, as columns."""
        others = {position: record for position, record in self.others.items() if first <= position < end}
        touched = {position: record for position, record in others.items() if isinstance(record, Telemetry)}
        start, stop = np.searchsorted(self.positions, (first, end))
        parts = [self.columns[start:stop]] if self.columns is not None and stop > start else []
        if touched:
            order = np.argsort([*self.positions[start:stop], *touched])
            parts = [pa.concat_arrays([*parts, to_columns(list(touched.values()))]).take(order)]
        return [others[position] for position in others if position not in touched], next(iter(parts), None)


def screen(codec: Codec, topic: Topic, envelopes: Sequence[Envelope]) -> Screened:
    positions, columns = decode_telemetry(codec, [each.value for each in envelopes if topic is TELEMETRY])
    if columns is not None:
        suspects = _suspects(columns, Telemetry) | _mistimed(columns, [envelopes[at] for at in positions])
        if suspects:
            passed = [row for row in range(len(positions)) if row not in suspects]
            positions, columns = [positions[row] for row in passed], columns.take(pa.array(passed, "int64"))
    rest = sorted(set(range(len(envelopes))).difference(positions))
    others = dict(zip(rest, open_envelopes(codec, topic, [envelopes[at] for at in rest]), strict=True))
    impossible = {at: intake.scrub_telemetry(one) for at, one in others.items() if isinstance(one, Telemetry)}
    return Screened(positions, columns, others, impossible)


def _mistimed(columns: Columns, envelopes: list[Envelope]) -> set[int]:
    readings, rows = members(columns.field("readings"))
    latest_ms = np.array([each.timestamp_ms for each in envelopes]) + intake.CLOCK_TOLERANCE_MS
    return set(rows[readings.field("time_ms").to_numpy() > latest_ms[rows]].tolist()) | {
        row
        for row, each in enumerate(envelopes)
        if (sent := sent_ms(each)) is not None and abs(sent - each.timestamp_ms) > intake.CLOCK_TOLERANCE_MS
    }


def _suspects(records: Columns, struct: type) -> set[int]:
    """Rows with an impossible number, an empty or long text or a long list, however deep."""
    fields = dict(zip(structs_within(struct), records.flatten(), strict=True))
    present = {name: column for name, column in fields.items() if column.null_count < len(column)}
    if struct is Job:  # There are few, and `intake` asks more of them than columns show.
        return set(range(len(records)))
    rows = set(_out_of_range(present, struct).tolist()) if struct in _RANGES else set()
    for name, inner in _texts_and_records(struct):
        if (column := present.get(name)) is None:
            continue
        if not pa.types.is_nested(column.type):
            rows.update(_odd_texts(column))
        elif not pa.types.is_list(column.type) or len(column.values):
            items, owners = members(column)
            longest = _LONGEST_LIST if inner else intake.MAX_STUCK_COUNTERS
            rows.update(np.flatnonzero(np.bincount(owners) > longest).tolist())
            rows.update(owners[list(_suspects(items, inner) if inner else _odd_texts(items))].tolist())
    return rows


def _odd_texts(column: Any) -> set[int]:
    lengths = pc.binary_length(column).to_numpy(zero_copy_only=False)
    return set(np.flatnonzero((lengths == 0) | (lengths > MAX_NAME_CHARACTERS)).tolist())


def _out_of_range(columns: dict[str, Any], struct: type) -> Places:
    ranges = {name: limits for name, limits in _RANGES[struct].items() if name in columns}
    if not ranges:
        return np.array([], np.intp)
    values = np.array([_numbers(columns[name], lowest) for name, (lowest, _) in ranges.items()], float)
    lowest, highest = np.array(list(ranges.values()), float).clip(max=_HIGHEST).T[:, :, np.newaxis]
    is_possible = (values >= lowest) & (values <= highest) & ~np.isin(values, _SENTINELS)
    return np.flatnonzero(~is_possible.all(axis=0))


def _numbers(column: Any, for_null: float) -> Any:
    return (column.fill_null(for_null) if column.null_count else column).to_numpy()


@cache
def _texts_and_records(struct: type) -> list[tuple[str, type | None]]:
    texts = {name for name, kind in struct.__annotations__.items() if kind in (str, str | None, list[str])}
    return [(name, inner) for name, inner in structs_within(struct).items() if inner or name in texts]
