"""A program that was written against a release keeps working, or the changelog says what to change."""

import json
import shutil
from pathlib import Path

import pytest

from racksense.config.history import HistoryConfig
from racksense.sinks.history import History
from scripts.release.surface import announced, broken, fingerprints, surface, views

CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
ONLY_GROWS = (
    "What was released stays. Put it back, and add the new beside it, as optional. If it must go, give the "
    "step under 'To upgrade from' in CHANGELOG.md, and name it there as it is in backticks here:\n"
)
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


def test_the_public_surface_breaks_only_with_an_upgrade_step(release):
    problems = broken(
        json.loads((release / "surface.json").read_bytes()), surface(), announced(CHANGELOG, release.name)
    )
    assert not problems, ONLY_GROWS + "\n".join(problems)


def test_a_new_history_has_every_released_column(release, empty_history, tmp_path):
    folder = shutil.copytree(empty_history, tmp_path / "data", symlinks=True)
    with History.open(HistoryConfig(), folder) as history:
        problems = broken(
            json.loads((release / "views.json").read_bytes()),
            views(history),
            announced(CHANGELOG, release.name),
        )
    assert not problems, ONLY_GROWS + "\n".join(problems)


@pytest.mark.parametrize(
    ("today", "problems"),
    [
        ({"sql": ["--json", "--new"], "sql requires": [], "new": [], "new requires": ["#1"]}, []),
        ({}, ["sql is gone (`sql`)"]),
        ({"sql": ["--jsonl"]}, ["sql has lost --json (`sql --json`)"]),
        (
            {"sql": ["--json"], "sql requires": ["#1", "--json"]},
            ["sql requires --json, which is new (`sql --json`)"],
        ),
    ],
)
def test_growth_is_told_from_breakage(today, problems):
    assert broken({"sql": ["--json"], "sql requires": ["#1"]}, today) == problems


@pytest.mark.parametrize(
    ("changelog", "is_allowed"),
    [
        ("### To upgrade from 0.2.0\n\n1. Delete `kafka.linger`.\n", True),
        ("### To upgrade from 0.10.0\n\n1. Delete `kafka.linger`.\n\n### New\n", True),
        ("", False),
        ("### To upgrade from 0.1.0\n\n1. Delete `kafka.linger`.\n", False),
        ("### To upgrade from 0.2.0\n\n1. Take a backup.\n\n### Removed\n\n- `kafka.linger`\n", False),
        ("### To upgrade from 0.2.0\n\n## 0.2.0\n\n- `kafka.linger` is new.\n", False),
        ("### To upgrade from 0.2.0\n\n1. Change `kafka`, `linger` and `kafka.linger_ms`.\n", False),
    ],
)
def test_a_break_is_allowed_only_if_an_upgrade_step_names_it(changelog, is_allowed):
    released, today = {"config kafka": ["linger:null", "linger:number"]}, {"config kafka": []}
    assert (broken(released, today, announced(changelog, "0.2.0")) == []) == is_allowed


def test_an_upgrade_step_allows_no_other_break():
    released = {"racksense sql": ["--csv", "--run", "--run=VALUE"], "racksense ask": ["--run"]}
    steps = announced("### To upgrade from 0.1.0\n\n1. Drop `racksense sql --run`.\n", "0.1.0")
    assert broken(released, {"racksense sql": [], "racksense ask": []}, steps) == [
        "racksense sql has lost --csv (`racksense sql --csv`)",
        "racksense ask has lost --run (`racksense ask --run`)",
    ]
