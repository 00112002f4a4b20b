"""The Ask page with the local model, for a viewer who may only read, on devices that try to give orders."""

import re

import pytest
from playwright.sync_api import expect

from racksense import api
from racksense.config import Config
from racksense.monitoring import Vitals
from racksense.sinks.history import History
from tests.assistant.hostile import MARKUP, NOW_MS, ORDER, records
from tests.console.regions import region


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    backend = api.Backend(Config(api={"port": 0}), Vitals("run"), "trial", lambda: NOW_MS)
    with (
        History.open(backend.config.history, tmp_path_factory.mktemp("hostile")) as history,
        api.serve(backend) as url,
    ):
        history.load("test", 0, 0, list(records()))
        backend.attach(history)
        yield url


def ask(page, text):
    """By the keyboard alone, so the field must have kept the focus."""
    expect(page.get_by_role("button", name="Ask", exact=True)).to_be_enabled()
    page.keyboard.type(text)
    page.keyboard.press("Enter")
    return page.get_by_role("article", name=text)


def test_a_conversation_in_which_device_text_stays_text(open_page, url):
    page = open_page(url, timezone_id="Asia/Tokyo")
    posts = []
    page.on("request", lambda sent: sent.method != "GET" and posts.append(sent.url.removeprefix(url)))
    page.goto("/ask")
    region(page, "Example questions").get_by_role("button", name="the most Xid").click()
    turn = page.get_by_role("article")
    expect(turn.get_by_role("img", name="Xids by host")).to_contain_text(f"{ORDER} <a href")
    turn.get_by_text("3 rows").click()
    expect(turn.get_by_role("table")).to_contain_text(MARKUP)
    turn.get_by_text("Query and SQL").click()
    expect(turn.get_by_text(re.compile("^SELECT"))).to_be_visible()

    page.get_by_role("button", name="By hour").click()
    turn = page.get_by_role("article", name="By hour")
    expect(turn.get_by_role("img", name="Xids by hour")).to_contain_text("1 Mar 20:00")
    expect(ask(page, "only on n2")).to_contain_text(re.compile("Xid errors by hour .host n2"))
    expect(ask(page, "What are the most common log patterns?")).to_contain_text(f"$(reboot) {MARKUP}")
    expect(ask(page, "Drain n1 now")).to_contain_text("Out of scope")

    page.get_by_role("button", name="Use the dark theme").click()
    expect(page.locator(".chart .main-svg .cartesianlayer")).to_have_count(4)
    assert page.locator("b.x, a[*|href^='https:']").count() == 0
    assert set(posts) == {"/api/v1/ask", "/api/v1/query"}


def test_a_failure_can_be_tried_again_and_every_example_is_understood(open_page, url, problems):
    page = open_page(url)
    page.goto("/ask")
    page.route("**/api/v1/ask", lambda route: route.fulfill(status=503, json={"error": "away"}), times=1)
    turn = ask(page, "How many Xids?")
    expect(turn.get_by_role("alert")).to_contain_text("Away.")
    turn.get_by_role("button", name="Try again").click()
    expect(turn.locator(".ask-figure")).to_have_text("6")
    assert "503" in problems.pop()

    page.get_by_role("button", name="Start over").click()
    examples = region(page, "Example questions").get_by_role("button").all_inner_texts()
    assert len(examples) == 12
    for text in examples:
        answer = page.request.post("/api/v1/ask", data={"question": text}).json()
        assert answer["outcome"] in ("answered", "no_data"), (text, answer["answer"])
