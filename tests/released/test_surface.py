"""A program that was written against a release keeps working."""

import json
import shutil

import pytest

from racksense.config.history import HistoryConfig
from racksense.sinks.history import History
from scripts.release.surface import broken, fingerprints, surface, views

ONLY_GROWS = "What was released stays. Put it back, and add the new beside it, as optional:\n"
INSTEAD = {
    "avsc": "give the new fields defaults, raise VERSIONS in scripts/write_schemas.py, and `make schemas`",
    "sql": "make the change in a new migration with the next number",
}


def test_no_released_schema_or_migration_is_edited(release):
    today = fingerprints()
    problems = [
        f"racksense/{path} was released in {release.name}. Put it back; then {INSTEAD[path.split('.')[-1]]}"
        for path, pinned in json.loads((release / "fingerprints.json").read_bytes()).items()
        if today.get(path) != pinned
    ]
    assert not problems, "\n".join(problems)


def test_the_public_surface_has_only_grown(release):
    problems = broken(json.loads((release / "surface.json").read_bytes()), surface())
    assert not problems, ONLY_GROWS + "\n".join(problems)


def test_a_new_history_has_every_released_column(release, empty_history, tmp_path):
    folder = shutil.copytree(empty_history, tmp_path / "data", symlinks=True)
    with History.open(HistoryConfig(), folder) as history:
        problems = broken(json.loads((release / "views.json").read_bytes()), views(history))
    assert not problems, ONLY_GROWS + "\n".join(problems)


@pytest.mark.parametrize(
    ("today", "problems"),
    [
        ({"sql": ["--json", "--new"], "sql requires": [], "new": [], "new requires": ["#1"]}, []),
        ({}, ["sql is gone"]),
        ({"sql": ["--jsonl"]}, ["sql has lost --json"]),
        ({"sql": ["--json"], "sql requires": ["#1", "--json"]}, ["sql requires --json, which is new"]),
    ],
)
def test_growth_is_told_from_breakage(today, problems):
    assert broken({"sql": ["--json"], "sql requires": ["#1"]}, today) == problems
