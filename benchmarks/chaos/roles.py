"""racksense's processes, kept running as a service manager would keep them."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

# What each role logs once it is at work. A fault waits for that, or it would often hit Python's imports.
_AT_WORK = {
    "worker": "start at offset",
    "history": "partitions into history",
    "tickets": "from offset",
    "agent": "publishing",
}
_STOP_SECONDS = 40


def wait_until(condition: Callable[[], object], seconds: float, pause_seconds: float = 0.1) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause_seconds)
    return True


class Role:
    def __init__(self, name: str, config: Path, env: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.kind = name.partition("-")[0]
        self.process: subprocess.Popen[bytes] | None = None
        self.own_exits = self.refusals_to_stop = 0
        self._command = [sys.executable, "-m", "racksense", self.kind, "--config", str(config)]
        self._env = env
        self._log = config.with_name(f"{name}.log")
        self._log.touch()
        self._starts_at_work = 0
        self._closed = False
        self._lock = threading.RLock()

    def start(self) -> None:
        with self._lock:
            if self.process is None and not self._closed:
                self._starts_at_work = self.logged(_AT_WORK[self.kind])
                self.process = subprocess.Popen(self._command, stderr=subprocess.PIPE, env=self._env)
                threading.Thread(target=self._copy_log, args=(self.process,), daemon=True).start()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        with self._lock:
            process, self.process = self.process, None
        if process:
            process.send_signal(how)
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.note("did not stop, and is killed")
                self.refusals_to_stop += 1
                process.kill()
                process.wait()
            self.note(f"ended by {how.name}")

    def close(self) -> None:
        """For good, even if a fault is about to start it again."""
        self._closed = True
        self.stop(signal.SIGKILL)

    def send(self, what: signal.Signals) -> None:
        with self._lock:
            if self.process:
                self.process.send_signal(what)

    def revive(self) -> None:
        """Start it again if it has ended without being told to."""
        with self._lock:
            if self.process and self.process.poll() is not None:
                self.note(f"ended by itself with status {self.process.returncode}")
                self.own_exits, self.process = self.own_exits + 1, None
                self.start()

    def await_work(self, seconds: float = 45) -> bool:
        return wait_until(self.is_at_work, seconds)

    def is_at_work(self) -> bool:
        with self._lock:
            is_alive = self.process is not None and self.process.poll() is None
            return is_alive and self.logged(_AT_WORK[self.kind]) > self._starts_at_work

    def logged(self, text: str) -> int:
        return self._log.read_bytes().count(text.encode())

    def note(self, text: str) -> None:
        with self._log.open("a") as log:
            print(time.strftime("%H:%M:%S"), "chaos:", text, file=log)

    def _copy_log(self, process: subprocess.Popen[bytes]) -> None:
        """Through a pipe, so that a limit on the size of its files does not silence it."""
        with process.stderr as lines, self._log.open("ab", buffering=0) as log:
            log.writelines(lines)
