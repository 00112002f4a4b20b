"""Small files: read within a limit, and written whole or not at all."""

import os
from pathlib import Path

from racksense.errors import InputError


def read_start(path: Path, size_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size_bytes)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
    """After a crash the file is the old one or the new one. Raises OSError."""
    draft = path.with_suffix(".new")
    draft.touch(mode)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
