"""Writes the guard's actions to an audit log of its own."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from racksense.config.actions import AuditConfig
from racksense.errors import RacksenseError
from racksense.schemas.actions import Action
from racksense.schemas.telemetry import LIVE
from racksense.times import now_ms

if TYPE_CHECKING:
    from racksense.audit import AuditLog

log = logging.getLogger(__name__)

EXPIRY_SECONDS = 60

Outcome = tuple[str, str]  # done, failed or unknown; and the details


class GuardAudit:
    """Shared by all of a host's threads."""

    def __init__(self, folder: Path, config: AuditConfig, cluster: str) -> None:
        self._folder = folder
        self._config = config
        self._cluster = cluster
        self._lock = threading.Lock()
        self._log: AuditLog | None = None
        self._failure = ""

    def heading(self, gpu: str, mode: str) -> dict[str, Any]:
        """The fields of a new Action that don't depend on its kind."""
        time_ms = now_ms()
        return {
            "run": LIVE,
            "id": os.urandom(8).hex(),
            "revision": 1,
            "time_ms": time_ms,
            "cluster": self._cluster,
            "target": f"gpu/{gpu}",
            "mode": mode,
            "state": "approved" if mode == "auto" else "advised",
            "expires_ms": time_ms + EXPIRY_SECONDS * 1000,
        }

    def advise(self, action: Action) -> None:
        self._record("revision", action)

    def perform(self, action: Action, do: Callable[[], Outcome], takes_back: bool) -> Outcome:
        """Logs the attempt, acts, and logs the outcome. If the log fails, only an undo goes ahead."""
        if not self._record("attempt", action) and not takes_back:
            return "failed", self._failure
        stale = now_ms() >= action.expires_ms and not takes_back
        state, detail = ("failed", "it expired before its turn") if stale else do()
        self._record(state, action, detail)
        return state, detail

    def open(self) -> None:
        """Raises RacksenseError. Otherwise the first entry opens the log."""
        # Signing takes memory, which a cool host that only advises is spared.
        from racksense.audit import AUDIT_FOLDER, AuditLog

        key_pem = self._config.signing_key.reveal() if self._config.signing_key else None
        try:
            self._log = AuditLog(self._folder / AUDIT_FOLDER, key_pem, lambda _: None)
        except OSError as error:
            raise RacksenseError(f"can't open the audit log in {self._folder}: {error.strerror}") from None

    def close(self) -> None:
        if self._log:
            self._log.close()
            self._log = None

    def _record(self, event: str, action: Action, detail: str = "") -> bool:
        with self._lock:
            try:
                if self._log is None:
                    self.open()
                assert self._log is not None
                self._log.append(now_ms(), event, action, detail)
            except RacksenseError as error:
                if str(error) != self._failure:
                    log.error("the guard starts no action until this is mended: %s", error)
                self._failure = str(error)
                self.close()  # Opening it again cuts off a torn line.
                return False
            return True
