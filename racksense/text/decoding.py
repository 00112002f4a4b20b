"""One file or pipe, read once: decompressed, decoded and within limits."""

import codecs
import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from typing import BinaryIO

from racksense.errors import InputError

MAX_LINE_CHARACTERS = 2**20
MAX_EXPANSION = 400  # times the compressed size, once past _FREE_EXPANSION_BYTES
_FREE_EXPANSION_BYTES = 2**24
_CHUNK_BYTES = 2**16
_GZIP = b"\x1f\x8b"
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")  # in what was captured from a terminal

_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Byte by byte, because the first degree sign may come long after the start of the file.
codecs.register_error("racksense.windows-1252", _as_windows_1252)


class TextFile:
    """Look at `head` or `head_text` freely, then take the content once, in the form that suits."""

    def __init__(self, stream: BinaryIO, on_bytes: Callable[[int], None] = lambda _: None) -> None:
        self._stream = stream
        self._on_bytes = on_bytes
        self._stored_bytes = 0
        self._rest = self._stored_chunks()
        self.head = next(self._rest, b"")
        if self.head.startswith(_GZIP):
            self._rest = self._expand(chain([self.head], self._rest))
            self.head = b""
            while len(self.head) < _CHUNK_BYTES and (chunk := next(self._rest, None)) is not None:
                self.head += chunk

    @cached_property
    def head_text(self) -> str:
        return _cleaned(self._decoder().decode(self.head))

    def chunks(self) -> Iterator[bytes]:
        return chain([self.head], self._rest)

    def text(self) -> Iterator[str]:
        """In pieces, with every kind of line end as a line feed."""
        decoder = self._decoder()
        for chunk in self.chunks():
            yield _cleaned(decoder.decode(chunk))
        yield _cleaned(decoder.decode(b"", final=True))

    def lines(self) -> Iterator[str]:
        """Without their ends."""
        finished, unfinished = 0, ""
        for piece in self.text():
            lines = (unfinished + piece).split("\n")
            if len(lines[0]) > MAX_LINE_CHARACTERS:
                raise InputError(f"line {finished + 1} is longer than {MAX_LINE_CHARACTERS:,} characters")
            unfinished = lines.pop()
            finished += len(lines)
            for line in lines:
                yield _COLOUR.sub("", line) if "\x1b" in line else line
        if unfinished:
            yield _COLOUR.sub("", unfinished)

    def on_torn_end(self) -> None:
        """A reader that has a use for half a file overrides this."""
        raise InputError("its gzip data stops early")

    def _decoder(self) -> io.IncrementalNewlineDecoder:
        encoding = _encoding(self.head)
        errors = "racksense.windows-1252" if encoding == "utf-8" else "replace"
        return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)

    def _stored_chunks(self) -> Iterator[bytes]:
        while chunk := self._stream.read(_CHUNK_BYTES):
            self._stored_bytes += len(chunk)
            self._on_bytes(len(chunk))
            yield chunk

    def _expand(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Unlike the gzip module, this gives up nothing that came before a torn end."""
        member, expanded_bytes = zlib.decompressobj(wbits=31), 0
        for data in chunks:
            while data:
                if member.eof:
                    if not (data := data.lstrip(b"\0")):
                        break
                    member = zlib.decompressobj(wbits=31)
                try:
                    chunk = member.decompress(data, _CHUNK_BYTES)
                except zlib.error as error:
                    raise InputError(f"its gzip data is damaged ({error})") from None
                expanded_bytes += len(chunk)
                if expanded_bytes > max(_FREE_EXPANSION_BYTES, MAX_EXPANSION * self._stored_bytes):
                    raise InputError(f"it expands more than {MAX_EXPANSION} times; unpack it if it is real")
                yield chunk
                data = member.unused_data if member.eof else member.unconsumed_tail
        if not member.eof:
            yield member.flush()
            self.on_torn_end()


def _encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:200:2].count(0), head[1:200:2].count(0)
    if abs(even - odd) > len(head[:200]) // 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _cleaned(text: str) -> str:
    """Joined files have byte order marks inside them, and a crash leaves runs of NUL."""
    return text.replace("\ufeff", "").replace("\0", "")
