"""What `ethtool -S` prints, by its ioctl: that needs no privilege, no program and no process."""

import ctypes
import errno
import fcntl
import logging
import mmap
import os
import socket
import struct
from collections.abc import Container, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

# From linux/sockios.h and linux/ethtool.h.
_SIOCETHTOOL = 0x8946
_GET_STRINGS, _GET_STATS = 0x1B, 0x1D
_SET_OF_STATS = 1
_STRINGS_HEADER = struct.Struct("III")  # command, set, count
_STATS_HEADER = struct.Struct("II")  # command, count
_REQUEST = struct.Struct("16sP24x")  # struct ifreq
_NAME_BYTES = 32
# The kernel writes all that it has, whatever room we claim. This holds 500,000 names, where a large NIC has
# some thousands; only the pages that are written to cost memory.
_BUFFER_BYTES = 2**24


class Statistics:
    """Of one network interface."""

    def __init__(self, interface: str, wanted: Container[str]) -> None:
        self._interface = interface
        self._wanted = wanted
        self._count: int | None = None
        self._positions: dict[str, int] = {}
        self._failure: int | None = None

    def forget_names(self) -> None:
        """They can change while their number doesn't, as when flow control moves to another priority."""
        self._count = None

    def read(self) -> dict[str, int]:
        """Empty if they can't be read now."""
        try:
            values = self._read()
        except OSError as error:
            if error.errno not in (self._failure, errno.EOPNOTSUPP):
                log.warning("the ethtool statistics of %s can't be read: %s", self._interface, error.strerror)
            self._failure = error.errno
            return {}
        self._failure = None
        return values

    def _read(self) -> dict[str, int]:
        with self._ask(_STATS_HEADER.pack(_GET_STATS, 0)) as answer:
            _, count = _STATS_HEADER.unpack_from(answer)
            if count != self._count:
                self._read_names()
            if count != self._count:  # The driver is being reconfigured.
                return {}
            return {
                name: struct.unpack_from("Q", answer, _STATS_HEADER.size + 8 * position)[0]
                for name, position in self._positions.items()
            }

    def _read_names(self) -> None:
        with self._ask(_STRINGS_HEADER.pack(_GET_STRINGS, _SET_OF_STATS, 0)) as answer:
            *_, count = _STRINGS_HEADER.unpack(answer.read(_STRINGS_HEADER.size))
            names = (answer.read(_NAME_BYTES).partition(b"\0")[0].decode("latin-1") for _ in range(count))
            self._positions = {name: position for position, name in enumerate(names) if name in self._wanted}
            self._count = count

    @contextmanager
    def _ask(self, header: bytes) -> Iterator[mmap.mmap]:
        with (
            mmap.mmap(-1, _BUFFER_BYTES) as buffer,
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle,
        ):
            buffer[: len(header)] = header
            address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
            fcntl.ioctl(handle, _SIOCETHTOOL, _REQUEST.pack(os.fsencode(self._interface), address))
            yield buffer
