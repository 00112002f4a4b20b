import re
import tomllib
from pathlib import Path

import pytest

from racksense.cli import COMMANDS
from racksense.config import Config
from racksense.config.loading import validate
from racksense.config.rules import Thresholds

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_config_examples_are_valid_and_links_lead_somewhere(page):
    text = page.read_text()
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        assert validate(tomllib.loads(example), Config, page.name) is not None
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_every_threshold_command_and_page_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in Thresholds.model_fields if f"`{name}`" not in manual] == []
    assert [name for name in COMMANDS if f"racksense {name}" not in manual] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
