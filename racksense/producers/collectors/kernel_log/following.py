"""New lines of /dev/kmsg, a pipe or a rotated file. Nothing here blocks."""

import logging
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from racksense.producers.collectors.kernel_log.cursor import Cursor
from racksense.producers.collectors.kernel_log.lines import Line, parse_line

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 2**13  # The kernel's own limit for a record. The rest of a longer line is dropped.
CHUNK_BYTES = 2**16

_CHECKED_BYTES = 256


class Follower(Protocol):
    cursor: Cursor
    """Just past the lines that have been given."""

    def lines(self) -> Iterator[tuple[Line, bool]]:
        """Until there are none for now. True with those that were not dealt with before this start."""

    def close(self) -> None: ...


def follow(path: Path, boot_id: str, saved: Cursor | None, *, from_start: bool = False) -> Follower:
    """Raises OSError. Without a cursor of this path, what the log holds already is old."""
    fresh = Cursor(path=str(path), boot_id=boot_id)
    saved = saved if saved and saved.path == fresh.path else None
    resumed = saved if saved and saved.boot_id == boot_id else None
    if stat.S_ISREG(mode := path.stat().st_mode):
        # After a reboot, a file's unread lines may be of faults that the reboot has mended.
        return _File(path, resumed or fresh, at_end=resumed is None and not from_start)
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(0, "it is a folder")
    return _Device(path, resumed or fresh, at_end=saved is None and not from_start)


def _open(path: Path) -> int:
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)


class Splitter:
    def __init__(self, max_bytes: int = MAX_LINE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._unfinished = b""

    def lines(self, chunk: bytes) -> list[Line]:
        return list(map(parse_line, self.texts(chunk)))

    def texts(self, chunk: bytes) -> list[str]:
        *lines, rest = (self._unfinished + chunk).split(b"\n")
        # A file that was truncated under its writer starts with NULs.
        self._unfinished = rest.lstrip(b"\0")[: self._max_bytes]
        return [line.lstrip(b"\0")[: self._max_bytes].decode(errors="replace") for line in lines]


class _Device:
    """Gives the kernel's whole buffer first: old lines say which GPU is at which address."""

    def __init__(self, path: Path, cursor: Cursor, *, at_end: bool) -> None:
        self.cursor = cursor
        self._descriptor = _open(path)
        self._splitter = Splitter()
        self._skipping = at_end
        self._is_new = True
        self._has_overflowed = False

    def lines(self) -> Iterator[tuple[Line, bool]]:
        while chunk := self._read():
            for line in self._splitter.lines(chunk):
                if line.sequence is not None:
                    self._is_new = not self._skipping and line.sequence > self.cursor.sequence
                    if self._is_new and line.sequence > self.cursor.sequence + 1 > 0:
                        self._overflowed()
                    self.cursor = replace(self.cursor, sequence=max(line.sequence, self.cursor.sequence))
                yield line, self._is_new
        self._skipping = False

    def close(self) -> None:
        os.close(self._descriptor)

    def _read(self) -> bytes:
        while True:
            try:
                return os.read(self._descriptor, CHUNK_BYTES)
            except BlockingIOError:
                return b""
            except BrokenPipeError:  # The next read gives the oldest record that is left.
                self._overflowed()

    def _overflowed(self) -> None:
        if not self._has_overflowed:
            log.warning("the kernel overwrote messages before they were read; a larger log_buf_len helps")
        self._has_overflowed = True


class _File:
    def __init__(self, path: Path, cursor: Cursor, *, at_end: bool) -> None:
        self.cursor = cursor
        self._path = path
        self._descriptor = _open(_renamed(path, cursor))
        self._splitter = Splitter()
        self._offset = 0
        status = os.fstat(self._descriptor)
        if at_end:
            self._restart(status.st_size)
        else:
            self._restart(cursor.offset if status.st_ino == cursor.inode and self._is_intact() else 0)

    def lines(self) -> Iterator[tuple[Line, bool]]:
        if not self._is_intact() or os.fstat(self._descriptor).st_size < self._offset:
            self._restart(0)
        # Looked at first, so that nothing can be added to the old file between its last read and the switch.
        rotated = self._is_rotated()
        yield from self._rest()
        if rotated:
            descriptor = _open(self._path)
            self.close()
            self._descriptor = descriptor
            self._restart(0)
            yield from self._rest()

    def close(self) -> None:
        os.close(self._descriptor)

    def _rest(self) -> Iterator[tuple[Line, bool]]:
        while chunk := os.pread(self._descriptor, CHUNK_BYTES, self._offset):
            for line in self._splitter.lines(chunk):
                yield line, True
            if b"\n" in chunk:
                self._mark(self._offset + chunk.rindex(b"\n") + 1)
            self._offset += len(chunk)

    def _is_rotated(self) -> bool:
        """The logger keeps to the old file until it is told to reopen, so an empty new one is too early."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        return status.st_ino != self.cursor.inode and status.st_size > 0

    def _is_intact(self) -> bool:
        return self._checksum(self.cursor.offset) == self.cursor.checksum

    def _restart(self, offset: int) -> None:
        self._splitter, self._offset = Splitter(), offset
        self._mark(offset)

    def _mark(self, offset: int) -> None:
        inode = os.fstat(self._descriptor).st_ino
        self.cursor = replace(self.cursor, inode=inode, offset=offset, checksum=self._checksum(offset))

    def _checksum(self, offset: int) -> int:
        start = max(offset - _CHECKED_BYTES, 0)
        return zlib.crc32(os.pread(self._descriptor, offset - start, start))


def _renamed(path: Path, cursor: Cursor) -> Path:
    """Where the cursor's file is now, if it was rotated meanwhile and not yet compressed."""
    with suppress(OSError):
        for other in path.parent.iterdir():
            if other.name.startswith(path.name) and other.stat().st_ino == cursor.inode:
                return other
    return path
