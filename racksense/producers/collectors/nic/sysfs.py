"""Reading sysfs, where any file may be missing, refuse to be read, or vanish with its device."""

import os
from pathlib import Path

from racksense.schemas.names import MAX_NAME_CHARACTERS

_PAGE_BYTES = 4096  # No attribute is longer.


def text(path: Path) -> str | None:
    """Not `read_text`, which takes four times the system calls."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            content = os.read(descriptor, _PAGE_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return content.decode(errors="replace").strip()[:MAX_NAME_CHARACTERS] or None


def number(path: Path) -> int | None:
    """None also for `N/A (no PMA)`."""
    content = text(path) or ""
    return int(content) if content.isascii() and content.isdigit() else None


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []


def target(link: Path) -> Path | None:
    try:
        return Path(os.path.realpath(link, strict=True))
    except OSError:
        return None
