"""Appending to an audit log."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from racksense.audit.entries import (
    HEAD_FILE,
    LOG_FILE,
    MAX_LINE_BYTES,
    VERSION,
    Entry,
    Head,
    read_entries,
    signed_line,
)
from racksense.audit.keys import PUBLIC_KEY_FILE, signing_key, write_durably, write_public_key
from racksense.errors import InputError, RacksenseError
from racksense.schemas.actions import Action


class AuditLog:
    """Its one writer. It won't add to a log that fails the checks, since that could hide the damage."""

    def __init__(self, folder: Path, key_pem: str | None, recall: Callable[[Entry], None]) -> None:
        """`recall` is shown every entry that is already there."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._file = (folder / LOG_FILE).open("ab", buffering=0)
        self._failure: RacksenseError | None = None
        self.head = Head()
        try:
            self._take_over(key_pem, recall)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def append(self, time_ms: int, event: str, action: Action, detail: str = "") -> Entry:
        """Durable on return."""
        if self._failure:
            raise self._failure
        entry = Entry(VERSION, self.head.entries + 1, self.head.sha256, time_ms, event, action, detail)
        line = rest = signed_line(entry, self._key)
        if len(line) >= MAX_LINE_BYTES:
            raise InputError(f"an audit entry may have {MAX_LINE_BYTES >> 10} KiB")
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
            self._move_head(self.head.after(line))
        except OSError as error:
            # Part of a line may be there, which only a new start cuts off.
            self._failure = RacksenseError(f"can't write the audit log in {self._folder}: {error.strerror}")
            raise self._failure from None
        return entry

    def _take_over(self, key_pem: str | None, recall: Callable[[Entry], None]) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RacksenseError(f"another racksense process is using {self._folder}") from None
        self._key = signing_key(self._folder, key_pem)
        if not self._file.tell() and not (self._folder / HEAD_FILE).exists():
            write_public_key(self._folder / PUBLIC_KEY_FILE, self._key.verify_key)
            self._move_head(Head())
        whole_bytes = 0
        for entry, head, end in read_entries(self._folder, self._key.verify_key):
            self.head, whole_bytes = head, end
            recall(entry)
        self._file.truncate(whole_bytes)
        self._move_head(self.head)

    def _move_head(self, head: Head) -> None:
        write_durably(self._folder / HEAD_FILE, signed_line(head, self._key))
        self.head = head
