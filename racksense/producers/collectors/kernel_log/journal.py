"""New entries of systemd's journal, by way of journalctl. Nothing here blocks."""

import errno
import os
import re
import subprocess
from collections.abc import Iterator

from msgspec.structs import replace

from racksense.producers.collectors.kernel_log.cursor import Cursor
from racksense.producers.collectors.kernel_log.following import CHUNK_BYTES, Splitter
from racksense.producers.collectors.kernel_log.lines import Line, parse_line
from racksense.text.quoting import quoted

NAME = "the journal"

_FIELDS = "MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,_COMM,_TRANSPORT"
_CURSOR = re.compile(r'"__CURSOR" ?: ?"([\w=;]{1,400})"')
# journalctl leaves out a field of 4 KiB or more, and a smaller one grows as JSON.
_MAX_ENTRY_BYTES = 2**15


class Journal:
    """A Follower. Raises OSError if journalctl is missing or ends."""

    def __init__(self, boot_id: str, saved: Cursor | None) -> None:
        self.cursor = saved or Cursor(path=NAME, boot_id=boot_id)
        self._process: subprocess.Popen[bytes] | None = None
        self._splitter = Splitter(_MAX_ENTRY_BYTES)
        self._remark = ""  # the last of journalctl's own
        self._start()

    def lines(self) -> Iterator[tuple[Line, bool]]:
        process = self._process or self._start()
        assert process.stdout is not None
        while True:
            try:
                chunk = os.read(process.stdout.fileno(), CHUNK_BYTES)
            except BlockingIOError:
                return
            if not chunk:
                self.close()
                if process.returncode > 0:  # It may be the cursor that it refuses.
                    self.cursor = replace(self.cursor, journal="")
                raise OSError(errno.EPIPE, f"journalctl ended, saying {quoted(self._remark)}")
            for text in self._splitter.texts(chunk):
                if place := _CURSOR.search(text):
                    self.cursor = replace(self.cursor, journal=place[1])
                if (line := parse_line(text)).program:
                    yield line, True
                elif not text.startswith("{"):
                    self._remark = text

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        since = (
            [f"--after-cursor={self.cursor.journal}", "--no-tail"] if self.cursor.journal else ["--lines=0"]
        )
        command = ["journalctl", "--follow", "--output=json", f"--output-fields={_FIELDS}", *since]
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert self._process.stdout is not None
        os.set_blocking(self._process.stdout.fileno(), False)
        self._splitter = Splitter(_MAX_ENTRY_BYTES)
        return self._process
