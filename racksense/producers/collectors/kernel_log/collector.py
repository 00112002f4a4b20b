"""This host's logs, followed as they grow: the kernel's for its events, and all for their patterns."""

import logging
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path

from racksense.config.agent import AgentConfig
from racksense.producers.collectors.kernel_log import journal
from racksense.producers.collectors.kernel_log.cursor import Cursor, CursorFile
from racksense.producers.collectors.kernel_log.events import Messages, Repeats, may_tell
from racksense.producers.collectors.kernel_log.following import Follower, follow
from racksense.producers.collectors.kernel_log.lines import KERNEL, Line
from racksense.producers.collectors.kernel_log.patterns import Tally
from racksense.producers.sampler import Collector, Report
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.schemas.telemetry import Reading
from racksense.times import now_ms, to_ms

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
MAX_PATTERNS_HELD = 5000

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_RETRY_SECONDS = 10
_LATE_LINES_MS = 2000  # how long a minute stays open after its end


class _Log:
    """One log, read on from its cursor. Trouble is logged once, and the log is tried again."""

    _kind = "the log"

    def __init__(self, path: Path | None, cursor_path: Path, boot_id: str, hint: str, right: str) -> None:
        """No path stands for the journal. `hint` mends any trouble, and `right` a refusal."""
        self.catching_up = True
        self._path = path
        self._name = f"{self._kind} {path}" if path else journal.NAME
        self._hints = hint, right
        self._boot_id = boot_id
        self._cursor_file = CursorFile(cursor_path)
        self._cursor: Cursor | None = self._cursor_file.load()
        self._follower: Follower | None = None
        self._was_missing = False
        self._failure: str | None = None

    @property
    def is_failing(self) -> bool:
        return self._failure is not None

    def lines(self) -> Iterator[tuple[Line, bool]]:
        """Take them all, or close: the cursor moves only at the end."""
        # Saved a poll late, when the events before it have reached the spool.
        self._save()
        self.catching_up = self._follower is None
        try:
            self._follower = self._follower or self._open()
            yield from self._follower.lines()
        except OSError as error:
            self._fail(error)
            return
        self._cursor = self._follower.cursor
        if self.catching_up and self._failure:
            log.info("%s is read now", self._path or self._name)
        self._failure = None

    def close(self) -> None:
        self._save()
        if self._follower:
            self._follower.close()

    def _open(self) -> Follower:
        if self._path is None:
            return journal.Journal(self._boot_id, self._cursor)
        return follow(self._path, self._boot_id, self._cursor, from_start=self._was_missing)

    def _save(self) -> None:
        if self._cursor:
            self._cursor_file.save(self._cursor)

    def _fail(self, error: OSError) -> None:
        if self._follower:
            self._cursor = self._follower.cursor
        elif isinstance(error, FileNotFoundError):
            self._was_missing = True
        if error.strerror != self._failure:
            hint, right = self._hints
            if isinstance(error, PermissionError):
                hint = f"run {right}, or {hint}"
            log.warning("can't read %s: %s; %s", self._name, error.strerror, hint)
        self._failure = error.strerror


class KernelLog(_Log):
    """Each `poll` gives the events since the one before, or since the last start's."""

    _kind = "the kernel log"

    def __init__(self, path: Path, cursor_path: Path, boot_id: str, tally: Tally | None = None) -> None:
        hints = "set kernel_log_path or kernel_log = false", "with CAP_SYSLOG or in the file's group"
        super().__init__(path, cursor_path, boot_id, *hints)
        self._tally = tally
        self._messages = Messages()
        self._repeats = Repeats(per_second=1)

    def poll(self) -> Iterator[Reading]:
        for line, is_new in self.lines():
            time_ms = _time_of(line) if self.catching_up else now_ms()
            if may_tell(line.kernel_message):
                event = self._messages.read(time_ms, line.message)
                if event and is_new and self._repeats.admit(time_ms, event):
                    yield Reading(time_ms, events=[event])
            if self._tally and is_new and line.is_dated:
                yield from _count(self._tally, _written_ms(line) or time_ms, line, KERNEL)


class SystemLog(_Log):
    """A file or the journal, of which only the patterns are kept."""

    def __init__(self, path: Path | None, folder: Path, boot_id: str, tally: Tally, has_kernel: bool) -> None:
        """`has_kernel`: the kernel's lines are counted elsewhere."""
        name = f"log-{zlib.crc32(bytes(path)):08x}" if path else "journal-log"
        hint = "take it out of log_files" if path else "install journalctl, or set journal = false"
        super().__init__(path, folder / f"{name}.json", boot_id, hint, "in the file's group")
        self._program = path.stem if path else ""
        self._tally = tally
        self._has_kernel = has_kernel
        self._retry_at = 0.0

    def poll(self) -> Iterator[Reading]:
        if time.monotonic() < self._retry_at:
            return
        for line, _ in self.lines():
            if not (self._has_kernel and line.program == KERNEL):
                yield from _count(self._tally, _written_ms(line) or now_ms(), line, self._program)
        if self.is_failing:
            self._retry_at = time.monotonic() + _RETRY_SECONDS


def _count(tally: Tally, time_ms: int, line: Line, program: str) -> Iterator[Reading]:
    tally.add("", time_ms, line, program)
    return (Reading(now_ms(), log_patterns=patterns) for _, patterns in tally.overflow())


def _time_of(line: Line) -> int:
    """Of a line from before this start. Newer ones get the time of reading: the kernel's clock drifts."""
    age_ms = 0 if line.uptime_ms is None else time.monotonic_ns() // 1_000_000 - line.uptime_ms
    return now_ms() - max(age_ms, 0)


def _written_ms(line: Line) -> int | None:
    """If it is beyond doubt, so that an import of the same log arrives at the same counts."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(line.time or "")
        if moment.tzinfo and TIME_RANGE_MS[0] <= to_ms(moment) <= now_ms():
            return to_ms(moment)
    return None


class LogCollector(Collector):
    """Has a thread of its own, because the kernel's buffer may wrap between two samples."""

    def __init__(self, agent: AgentConfig, data_dir: Path, *, of_kernel: bool) -> None:
        """The kernel log has a collector to itself, so that no flood elsewhere holds up an Xid."""
        self.name = "kernel log" if of_kernel else "system logs"
        super().__init__(agent.host_name)
        self._agent = agent
        self._data_dir = data_dir
        self._of_kernel = of_kernel
        self._stop = threading.Event()
        self._thread: threading.Thread

    def start(self, report: Report) -> None:
        self._thread = threading.Thread(target=self._follow, args=(report,), name=self.name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(POLL_SECONDS)

    def _follow(self, report: Report) -> None:
        tally = Tally(MAX_PATTERNS_HELD)
        with ExitStack() as stack:
            logs = [stack.enter_context(closing(each)) for each in self._logs(tally)]
            while True:
                is_last = self._stop.is_set()
                for each in logs:
                    for reading in each.poll():
                        report(self.source, reading)
                for _, patterns in tally.take() if is_last else tally.take(now_ms() - _LATE_LINES_MS):
                    report(self.source, Reading(now_ms(), log_patterns=patterns))
                if is_last:
                    return
                self._stop.wait(POLL_SECONDS)

    def _logs(self, tally: Tally) -> list[KernelLog | SystemLog]:
        agent, boot_id = self._agent, ""
        with suppress(OSError):
            boot_id = _BOOT_ID.read_text().strip()
        if self._of_kernel:
            cursor_path = self._data_dir / "kernel-log.json"
            return [
                KernelLog(agent.kernel_log_path, cursor_path, boot_id, tally if agent.log_patterns else None)
            ]
        paths: list[Path | None] = [*agent.other_log_files, *([None] if agent.journal else [])]
        return [SystemLog(path, self._data_dir, boot_id, tally, agent.kernel_log) for path in paths]
