"""A GPU that is held or lost, and an incident whose rule was removed."""

import pytest
from playwright.sync_api import expect

from racksense import api
from racksense.config import Config
from racksense.config.api import ApiConfig
from racksense.config.history import HistoryConfig
from racksense.monitoring import Vitals
from racksense.sinks.history import History
from tests import held
from tests.console.regions import region
from tests.timeline import ms


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    backend = api.Backend(Config(api=ApiConfig(port=0)), Vitals("run"))
    backend.clock_ms = lambda: ms(60)
    with History.open(HistoryConfig(), tmp_path_factory.mktemp("held")) as history, api.serve(backend) as url:
        history.load("test", 0, 0, held.RECORDS)
        history.flush()
        backend.attach(history)
        yield url


def test_a_lost_gpu_is_not_called_a_missing_agent(open_page, url):
    page = open_page(url)
    page.goto("/")
    counts = region(page, "GPUs by status")
    expect(counts.get_by_role("button", name="Lost")).to_have_text("Lost1")
    expect(counts.get_by_role("button", name="Agent missing")).to_have_text("Agent missing0")
    page.goto("/explore/gpu/G2")
    expect(region(page, "Status").first).to_contain_text("Lost: too hot, off the bus")


def test_a_held_gpu_is_not_usable(open_page, url):
    page = open_page(url)
    page.goto("/explore/gpu/G0")
    expect(region(page, "Status").first).to_contain_text("Not usable: a critical incident")
    page.goto("/explore/host/n01")
    expect(region(page, "GPUs").first.get_by_role("cell", name="No", exact=True)).to_have_count(2)


def test_a_removed_rule_is_not_shown_as_a_recovery(open_page, url):
    page = open_page(url)
    page.goto("/incidents")
    expect(region(page, "Resolved")).to_contain_text("rule removed")
    page.goto("/incidents/rs-own")
    expect(region(page, "Timeline")).to_contain_text("Rule removed")
    expect(page.locator("main .tone-ok")).to_have_count(0)
