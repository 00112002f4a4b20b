"""What the guard has changed and must undo, kept on disk so that it survives kill -9."""

import logging
from pathlib import Path
from urllib.parse import quote

import msgspec

from racksense.disk import write_whole
from racksense.errors import InputError, RacksenseError

log = logging.getLogger(__name__)

VERSION = 1

_MAX_FILE_BYTES = 4096


class Changes(msgspec.Struct, frozen=True):
    version: int = VERSION
    original_watts: float | None = None
    # Two while a change is under way: after a crash either may be in force. Any other is someone else's.
    own_watts: tuple[float, ...] = ()
    workloads_wait: bool = False


class _Versioned(msgspec.Struct):
    version: int


def has_changes_to_undo(folder: Path) -> bool:
    return any(folder.glob("*.json"))


class UndoFile:
    """One GPU's changes. The file exists only while there is something to undo."""

    def __init__(self, folder: Path, gpu: str) -> None:
        self._path = folder / f"{quote(gpu, safe='')}.json"
        self.changes = self._read()

    def update(self, **fields: object) -> None:
        """Durable on return."""
        if (changes := msgspec.structs.replace(self.changes, **fields)) == self.changes:
            return
        try:
            self._write(changes)
        except OSError as error:
            raise RacksenseError(f"can't write {self._path}: {error.strerror}") from None
        self.changes = changes

    def update_if_possible(self, **fields: object) -> None:
        """Only logs a failed write. For after a change, when the file already covers the worst case."""
        try:
            self.update(**fields)
        except RacksenseError as error:
            log.warning("%s", error)
            self.changes = msgspec.structs.replace(self.changes, **fields)

    def _read(self) -> Changes:
        try:
            with self._path.open("rb") as file:
                content = file.read(_MAX_FILE_BYTES)
            if msgspec.json.decode(content, type=_Versioned).version > VERSION:
                raise InputError(f"{self._path} is from a newer racksense; upgrade")
            return msgspec.json.decode(content, type=Changes)
        except (FileNotFoundError, NotADirectoryError):
            return Changes()
        except OSError as error:
            raise InputError(f"can't read {self._path}: {error.strerror}") from None
        except msgspec.DecodeError:
            # No reason to leave the GPU unguarded.
            aside = self._path.replace(self._path.with_suffix(".damaged"))
            log.error("%s can't be understood, so the GPU's power limit may be low: check it", aside)
            return Changes()

    def _write(self, changes: Changes) -> None:
        if changes == Changes():
            self._path.unlink(missing_ok=True)
            return
        # No need to sync the folder: what loses a rename also resets the GPU.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self._path, msgspec.json.encode(changes))
