"""Cutting a line of a table into cells, when nobody has said what the delimiter is."""

import csv
import re
from collections.abc import Iterable, Iterator

MAX_COLUMNS = 4096
MAX_TITLE_LINES = 100
SPACES = " "  # stands for two or more of them
_DELIMITERS = (",", ";", "\t", "|", SPACES)
_GAP = re.compile(r"\s{2,}")


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        return _GAP.split(line.strip())
    if '"' not in line:
        return line.split(delimiter)
    try:
        # Line by line, so that a stray quote spoils one row only.
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return line.split(delimiter)


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """For a sheet, whose quoted cells may span lines. Raises csv.Error for a cell that is too long."""
    if delimiter == SPACES:
        return (split(line, SPACES) for line in lines)
    # With the line ends, or the lines of one cell would run together into another name.
    return csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)


def splits(line: str) -> Iterator[tuple[str, list[str]]]:
    """Each delimiter that the line might have as a header, with the cells that it gives."""
    for delimiter in _DELIMITERS:
        if delimiter in line and 2 <= len(cells := split(line, delimiter)) <= MAX_COLUMNS:
            yield delimiter, cells
