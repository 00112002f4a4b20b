"""A bounded queue on disk, for the messages that Kafka has not confirmed yet.

It is a folder of numbered segments. Each starts with `racksense spool 1\\n`, and then holds records:
a CRC-32 of the rest of the record, the key's length, the value's length, the key and the value.
A segment is only ever appended to, or deleted whole, so a crash can at worst tear its last record.
"""

import fcntl
import logging
import math
import os
import re
import struct
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from racksense.closable import Closable
from racksense.errors import InputError, RacksenseError

log = logging.getLogger(__name__)

VERSION = 1
SEGMENT_BYTES = 256 * 2**10
# How much waits in memory while the disk refuses.
MEMORY_BYTES = 4 * 2**20

_HEADER = b"racksense spool %d\n" % VERSION
_ANY_HEADER = re.compile(rb"racksense spool (\d+)\n")
_CRC = struct.Struct(">I")
_LENGTHS = struct.Struct(">HI")
_LOG_GAP_SECONDS = 60


class Message(NamedTuple):
    key: bytes
    value: bytes


@dataclass(eq=False)
class _Segment:
    place: Path | bytearray
    size_bytes: int = 0
    sealed: bool = False


class Spool(Closable):
    """One thread appends while another takes the `oldest` messages, sends them and calls `release`."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.dropped = 0
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._segment_bytes = min(SEGMENT_BYTES, limit_bytes // 8)
        self._changed = threading.Condition()
        self._taken: _Segment | None = None
        self._disk_failure: str | None = None
        self._drop_logged_at = -math.inf
        self._memory_bytes = 0
        self._lock = _lock(folder)
        try:
            paths = sorted(folder.glob("[0-9]" * 16 + ".spool"))
            self._segments = deque(_Segment(path, _checked_size(path), sealed=True) for path in paths)
        except BaseException:
            self.close()
            raise
        self._next_number = int(paths[-1].stem) + 1 if paths else 0
        self.size_bytes = sum(segment.size_bytes for segment in self._segments)

    def close(self) -> None:
        os.close(self._lock)

    def append(self, message: Message) -> None:
        body = _LENGTHS.pack(len(message.key), len(message.value)) + message.key + message.value
        record = _CRC.pack(zlib.crc32(body)) + body
        with self._changed:
            while self._segments and self.size_bytes + len(_HEADER) + len(record) > self._limit_bytes:
                self._drop(self._segments[0])
            try:
                self._write(record)
                self._disk_failure = None
            except OSError as error:
                if error.strerror != self._disk_failure:
                    log.warning(
                        "can't write to %s: %s. Messages wait in memory", self._folder, error.strerror
                    )
                self._disk_failure = error.strerror
                self._keep_in_memory(record)
            self._changed.notify_all()

    def oldest(self, timeout_seconds: float) -> list[Message]:
        """The oldest segment's messages, again and again until `release`. Empty if none came in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._segments, timeout_seconds)
            while self._segments:
                self._taken = self._segments[0]
                self._taken.sealed = True
                if messages := _read(self._taken):
                    return messages
                self._remove(self._taken)
            return []

    def release(self) -> None:
        """Forget what `oldest` last returned."""
        with self._changed:
            if self._taken is not None:
                self._remove(self._taken)

    def wait_until_empty(self, timeout_seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._segments, timeout_seconds)

    def _open_segment(self, kind: type) -> _Segment | None:
        last = self._segments[-1] if self._segments else None
        if (
            last
            and isinstance(last.place, kind)
            and not last.sealed
            and last.size_bytes < self._segment_bytes
        ):
            return last
        return None

    def _write(self, record: bytes) -> None:
        segment = self._open_segment(Path) or _Segment(self._folder / f"{self._next_number:016}.spool")
        assert isinstance(segment.place, Path)
        data = record if segment.size_bytes else _HEADER + record
        try:
            with segment.place.open("ab" if segment.size_bytes else "wb") as file:
                file.write(data)
        except OSError:
            # Part of the record may have been written, and nothing may follow a torn one.
            segment.sealed = True
            with suppress(OSError):
                if segment.size_bytes:
                    os.truncate(segment.place, segment.size_bytes)
                else:
                    segment.place.unlink()
            raise
        self._grow(segment, len(data))

    def _keep_in_memory(self, record: bytes) -> None:
        while self._memory_bytes and self._memory_bytes + len(record) > MEMORY_BYTES:
            self._drop(next(each for each in self._segments if isinstance(each.place, bytearray)))
        segment = self._open_segment(bytearray) or _Segment(bytearray())
        assert isinstance(segment.place, bytearray)
        data = record if segment.size_bytes else _HEADER + record
        segment.place += data
        self._memory_bytes += len(data)
        self._grow(segment, len(data))

    def _grow(self, segment: _Segment, size_bytes: int) -> None:
        if not segment.size_bytes:
            self._segments.append(segment)
            self._next_number += 1
        segment.size_bytes += size_bytes
        self.size_bytes += size_bytes

    def _drop(self, segment: _Segment) -> None:
        self.dropped += len(_read(segment))
        self._remove(segment)
        if time.monotonic() - self._drop_logged_at > _LOG_GAP_SECONDS:
            self._drop_logged_at = time.monotonic()
            log.warning("the spool is full and drops its oldest messages: %d so far", self.dropped)

    def _remove(self, segment: _Segment) -> None:
        self._segments.remove(segment)
        self.size_bytes -= segment.size_bytes
        if segment is self._taken:
            self._taken = None
        if isinstance(segment.place, Path):
            # One that stays behind is sent again after a restart, and its repeats are dropped.
            with suppress(OSError):
                segment.place.unlink()
        else:
            self._memory_bytes -= segment.size_bytes
        self._changed.notify_all()


def _lock(folder: Path) -> int:
    """Locks the folder itself, which needs no room on the disk, until the process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"can't keep a spool in {folder}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise RacksenseError(f"another agent is using {folder}; give each its own --data-dir") from None
    return descriptor


def _checked_size(path: Path) -> int:
    with path.open("rb") as file:
        header = _ANY_HEADER.match(file.read(32))
    if header and int(header[1]) != VERSION:
        raise InputError(
            f"{path} is in spool format {int(header[1])}, and this racksense reads format {VERSION}: "
            "upgrade it, or delete the folder and lose what waits there"
        )
    return path.stat().st_size


def _read(segment: _Segment) -> list[Message]:
    try:
        data = segment.place.read_bytes() if isinstance(segment.place, Path) else bytes(segment.place)
    except OSError as error:
        log.warning("skipping %s: %s", segment.place, error.strerror)
        return []
    messages, offset = [], len(_HEADER) if data.startswith(_HEADER) else 0
    while offset and (key_at := offset + _CRC.size + _LENGTHS.size) <= len(data):
        key_bytes, value_bytes = _LENGTHS.unpack_from(data, offset + _CRC.size)
        end = key_at + key_bytes + value_bytes
        if end > len(data) or _CRC.unpack_from(data, offset)[0] != zlib.crc32(data[offset + _CRC.size : end]):
            break
        messages.append(Message(data[key_at : key_at + key_bytes], data[key_at + key_bytes : end]))
        offset = end
    if offset < len(data):
        log.warning("skipping the last %d bytes of %s: torn or damaged", len(data) - offset, segment.place)
    return messages
