"""This host's kernel log, followed as it grows."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from racksense.producers.kernel_log.cursor import Cursor, CursorFile
from racksense.producers.kernel_log.events import Messages, Repeats, may_tell
from racksense.producers.kernel_log.following import Follower, follow
from racksense.producers.kernel_log.lines import Line
from racksense.producers.sampler import Report
from racksense.schemas.telemetry import Reading
from racksense.times import now_ms

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class KernelLog:
    """Each `poll` gives the events since the one before, or since the last start's."""

    def __init__(self, path: Path, cursor_path: Path, boot_id: str) -> None:
        self._path = path
        self._boot_id = boot_id
        self._cursor_file = CursorFile(cursor_path)
        self._cursor: Cursor | None = self._cursor_file.load()
        self._follower: Follower | None = None
        self._messages = Messages()
        self._repeats = Repeats(per_second=1)
        self._was_missing = False
        self._failure: str | None = None

    def poll(self) -> Iterator[Reading]:
        """Take them all, or close: the cursor moves only at the end."""
        # Saved a poll late, when the events before it have reached the spool.
        self._save()
        catching_up = self._follower is None
        try:
            self._follower = self._follower or follow(
                self._path, self._boot_id, self._cursor, from_start=self._was_missing
            )
            for line, is_new in self._follower.lines():
                if may_tell(line.message):
                    time_ms = _time_of(line) if catching_up else now_ms()
                    event = self._messages.read(time_ms, line.message)
                    if event and is_new and self._repeats.admit(time_ms, event):
                        yield Reading(time_ms, events=[event])
        except OSError as error:
            self._fail(error)
            return
        self._cursor = self._follower.cursor
        if catching_up and self._failure:
            log.info("%s is read now", self._path)
        self._failure = None

    def close(self) -> None:
        self._save()
        if self._follower:
            self._follower.close()

    def _save(self) -> None:
        if self._cursor:
            self._cursor_file.save(self._cursor)

    def _fail(self, error: OSError) -> None:
        if self._follower:
            self._cursor = self._follower.cursor
        elif isinstance(error, FileNotFoundError):
            self._was_missing = True
        if error.strerror != self._failure:
            hint = "set kernel_log_path or kernel_log = false"
            if isinstance(error, PermissionError):
                hint = f"run with CAP_SYSLOG or in the file's group, or {hint}"
            log.warning("can't read the kernel log %s: %s; %s", self._path, error.strerror, hint)
        self._failure = error.strerror


def _time_of(line: Line) -> int:
    """Of a line from before this start. Newer ones get the time of reading: the kernel's clock drifts."""
    age_ms = 0 if line.uptime_ms is None else time.monotonic_ns() // 1_000_000 - line.uptime_ms
    return now_ms() - max(age_ms, 0)


class KernelLogCollector:
    """Has a thread of its own, because the kernel's buffer may wrap between two samples."""

    name = "kernel log"

    def __init__(self, host: str, path: Path, cursor_path: Path) -> None:
        self.source = host
        self._path = path
        self._cursor_path = cursor_path
        self._stop = threading.Event()
        self._thread: threading.Thread

    def start(self, report: Report) -> None:
        self._thread = threading.Thread(target=self._follow, args=(report,), name=self.name, daemon=True)
        self._thread.start()

    def read(self, deadline: float) -> None:
        pass

    def close(self) -> None:
        self._stop.set()
        self._thread.join(POLL_SECONDS)

    def _follow(self, report: Report) -> None:
        boot_id = ""
        with suppress(OSError):
            boot_id = _BOOT_ID.read_text().strip()
        with closing(KernelLog(self._path, self._cursor_path, boot_id)) as kernel_log:
            while not self._stop.is_set():
                for reading in kernel_log.poll():
                    report(self.source, reading)
                self._stop.wait(POLL_SECONDS)
