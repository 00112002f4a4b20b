"""ClickHouse's SQL is written in queries/ and sinks/history/, and nowhere else."""

import ast
import re
from pathlib import Path

import pytest

import racksense

PACKAGE = Path(racksense.__file__).parent
HOMES = ("queries/", "sinks/history/")
SQLITE = (
    "storage/",
    "sinks/outbox.py",
    "sinks/paging/outbox.py",
    "sinks/servicenow/ledger.py",
    "supervisor/passkeys.py",
)
# The demo prints it, as something to give to `racksense sql`.
EXAMPLE = "SELECT count() FROM gpu_samples"

SQL = re.compile(
    r"\b(SELECT|WHERE|HAVING|UNION|JOIN|INSERT INTO|(GROUP|ORDER) BY)\s"
    r"|(?i:^\s*select\s.*\sfrom\s)"
    r"|\{\w+:(String|U?Int\d+|Float\d+|Array\()"
    r"|\b(argMax|argMin|countIf|ifNull|\w+UnixTimestamp\w*)\("
)


def sql_in(source):
    texts = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    return [text for text in texts if isinstance(text, str) and text != EXAMPLE and SQL.search(text)]


def test_no_other_file_holds_sql():
    sources = {
        path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")
    }
    found = {name: sql_in(text) for name, text in sources.items() if not name.startswith(HOMES + SQLITE)}
    assert "api/routes/incidents.py" in found
    assert {name: texts for name, texts in found.items() if texts} == {}


@pytest.mark.parametrize(
    "source",
    [
        'query = "SELECT 1"',
        'query = "select host from statuses"',
        'query = f"{source} WHERE {where}"',
        'where = "run = {run:String}"',
        'order = {"ifNull(instance, -1)": "Int64"}',
    ],
)
def test_statements_and_their_fragments_are_found(source):
    assert sql_in(source)
