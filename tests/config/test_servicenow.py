import re
import tomllib
from pathlib import Path

import pytest

from racksense.config import Config
from racksense.config.loading import validate
from racksense.errors import InputError


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ("[[servicenow.deliver]]", "deliver needs url"),
        ('url = "https://a.example"\ndeliver = [{}]', "needs username and password"),
        ('url = "http://a.example"', "servicenow.url: must start with https://"),
        ('url = "https://a.example:port"', "servicenow.url"),
        ('password = "hunter2"', "servicenow.password: a secret is not written here"),
        ('cmdb_item = "{host.__class__}"', "only placeholders"),
        ('fields = { state = "6" }', "state is set by racksense"),
        ('deliver = [{ host = ["n*"] }]', "Did you mean hosts"),
        ("deliver = [{ hosts = [] }]", "servicenow.deliver[1].hosts"),
    ],
)
def test_a_mistake_is_named(toml, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)) as raised:
        validate(tomllib.loads("[servicenow]\n" + toml), Config, "config")
    assert "hunter2" not in str(raised.value)


def test_the_manuals_example_is_valid():
    manual = (Path(__file__).parents[2] / "docs/04-tickets.md").read_text()
    example, *_ = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert len(validate(tomllib.loads(example), Config, "manual").servicenow.deliver) == 2
