"""racksense sql: query the history, whether or not a process is running on it."""

import argparse
import json
import unicodedata
from collections.abc import Iterator, Sequence

from racksense.cli.options import add_config, config_from
from racksense.queries.stored import open_sql


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="one ClickHouse statement; try 'SHOW TABLES'")
    add_config(parser, data_dir=True)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each row")
    parser.add_argument("--write", action="store_true", help="run a statement that changes the history")


def run(options: argparse.Namespace) -> None:
    with open_sql(config_from(options)) as sql:
        answer = sql({"query": options.query, "write": options.write})
    if options.json:
        for row in answer["rows"]:
            print(json.dumps(dict(zip(answer["columns"], row, strict=True)), separators=(",", ":")))
    elif answer["columns"]:
        for line in table(answer["columns"], answer["rows"]):
            print(line)


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    shown = []
    for place, name in enumerate(columns):
        cells = [_cell(name), *(_cell(row[place]) for row in rows)]
        width = max(map(len, cells))
        cells.insert(1, "-" * width)
        numeric = any(type(row[place]) in (int, float) for row in rows)
        shown.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return ("  ".join(line).rstrip() for line in zip(*shown, strict=True))


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        return text
    # A device's text must not break the row or steer the terminal.
    return "".join(ascii(sign)[1:-1] if unicodedata.category(sign)[0] in "CZ" else sign for sign in text)
