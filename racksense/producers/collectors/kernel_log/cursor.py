"""How far a log has been read, kept for the next start."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import msgspec

log = logging.getLogger(__name__)


class Cursor(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    path: str
    boot_id: str
    sequence: int = -1  # of a device: the last record that was read
    inode: int = 0  # of a file, with the next two
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    checksum: int = 0  # of the bytes before the offset, which shows that they are still the same ones
    journal: str = ""  # of the journal: its own cursor


class CursorFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved: Cursor | None = None
        self._failing = False

    def load(self) -> Cursor | None:
        try:
            self._saved = msgspec.json.decode(self._path.read_bytes(), type=Cursor)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("can't use %s (%s), so its log is read from now on", self._path, error)
        return self._saved

    def save(self, cursor: Cursor) -> None:
        if cursor == self._saved:
            return
        draft = self._path.with_suffix(".new")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(cursor))
            draft.replace(self._path)
        except OSError as error:
            if not self._failing:
                log.warning(
                    "can't write %s: %s. A restart may miss or repeat Xids", self._path, error.strerror
                )
            self._failing = True
        else:
            self._saved, self._failing = cursor, False
