"""Reading an inventory file, whichever kind it is."""

import logging
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from racksense.config.loading import validate
from racksense.errors import InputError
from racksense.inventory import document, spreadsheet
from racksense.inventory.draft import Draft, DraftError
from racksense.inventory.graph import Plan
from racksense.inventory.limits import MAX_PROBLEMS, MAX_TOML_CHARACTERS
from racksense.text.decoding import TextFile

log = logging.getLogger(__name__)

_TOML_START = re.compile(r"\[\[\w+\]\]|(?!sep\b)\w+\s*=")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def load_inventory(path: Path) -> Plan:
    """Raises InputError with every problem and its place. How the file was read is logged."""
    plan, notes = read_inventory(path)
    for note in notes:
        log.info("%s", note)
    return plan


def read_inventory(path: Path) -> tuple[Plan, list[str]]:
    """The inventory, and notes on how it was read."""
    draft = Draft()
    if (table := _read(path, draft)) is not None:
        try:
            contents = validate(table, document.Document, str(path), path.parent)
        except InputError as error:
            raise InputError("\n".join(str(error).splitlines()[:MAX_PROBLEMS])) from None
        for included in dict.fromkeys(contents.include):
            if _read(included, draft) is not None:
                raise InputError(f"{path}: only spreadsheets can be included, and {included} is TOML")
        document.read(contents, str(path), draft)
    elif not draft.entries and not draft.has_problems:
        raise InputError(f"{path}: it has a header but no hosts")
    return draft.finish(), draft.notes


def _read(path: Path, draft: Draft) -> dict[str, Any] | None:
    """Adds a spreadsheet to the draft, or returns a TOML document for the caller to add."""
    with _opened(path) as file:
        if file.head.startswith(_WORKBOOKS):
            raise InputError("it is a workbook or an archive; save the sheet as CSV")
        lines = (line.strip() for line in file.head_text.splitlines())
        first = next((line for line in lines if line and not line.startswith("#")), "")
        if first and (path.suffix.lower() == ".toml" or _TOML_START.match(first)):
            return _toml(file)
        spreadsheet.read(file.lines(), str(path), draft)
        return None


@contextmanager
def _opened(path: Path) -> Iterator[TextFile]:
    try:
        with path.open("rb") as stream:
            yield TextFile(stream)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    except DraftError:
        raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _toml(file: TextFile) -> dict[str, Any]:
    text = ""
    for piece in file.text():
        text += piece
        if len(text) > MAX_TOML_CHARACTERS:
            raise InputError(
                f"it is larger than {MAX_TOML_CHARACTERS >> 20} MiB; include a spreadsheet instead"
            )
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"it is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None
