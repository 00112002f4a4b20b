"""What every page relies on, on a small fleet with awkward names."""

import csv
import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from racksense import api
from racksense.config import Config
from racksense.config.api import ApiConfig
from racksense.monitoring import Vitals
from racksense.sinks.history import History
from tests.api.small_fleet import FORMULA, MARKUP, SECONDS, at, ms, records
from tests.console.regions import region


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    config = Config(data_dir=tmp_path_factory.mktemp("shell"), api=ApiConfig(port=0))
    backend = api.Backend(config, Vitals("run"), clock_ms=lambda: ms(SECONDS))
    with History.open(config.history, config.data_dir) as history, api.serve(backend) as url:
        history.load("test", 0, 0, records())
        history.flush()
        backend.attach(history)
        yield url


@pytest.fixture
def page(open_page, url):
    return open_page(url)


def test_device_text_stays_text_in_tables_tooltips_exports_and_charts(page):
    def assert_no_markup():
        assert page.locator("main img, .tooltip img, .matches img").count() == 0
        assert page.evaluate("window.broken") is None

    page.goto("/?cluster=b")
    expect(region(page, "GPUs in trouble").get_by_role("link", name=MARKUP)).to_be_visible()
    with page.expect_download() as download:
        region(page, "GPUs in trouble").get_by_role("button", name="CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["Host"], row["UUID"], row["Since"]) == (MARKUP, f"'{FORMULA}", at(1190))
    page.locator("[data-cells]").press("n")
    expect(page.get_by_role("tooltip")).to_contain_text(f"{MARKUP} · GPU 1")
    assert_no_markup()

    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    names = [f'<a href="/actions">{FORMULA}</a>', "<b>&amp;</b>"]
    page.evaluate(
        """async (names) => {
            const { chart } = await import("/static/shell/chart.js");
            const drawing = chart({ signal: new AbortController().signal }, { label: "Odd" });
            document.querySelector("main").prepend(drawing.node);
            const series = names.map((name) => ({ name, values: [1, 2, 1] }));
            await drawing.lines({ times: [0, 4500, 9000], series, marks: [{ time: 5000, text: names[0] }] });
        }""",
        names,
    )
    odd = page.get_by_role("img", name="Odd")
    expect(odd.locator(".legendtext")).to_have_text(names)
    expect(odd.locator(".shape-label-text")).to_have_text(names[0])
    odd.hover()
    expect(odd.locator(".hoverlayer")).to_contain_text(names[1])
    assert odd.locator("a").count() == 0
    assert_no_markup()


def test_search_by_keyboard(page):
    page.goto("/explore")
    expect(region(page, "Clusters").get_by_role("link")).to_have_text(["a", "b"])
    for text, keys, path in [
        ("n2", ["ArrowDown", "ArrowDown"], "/explore/gpu/GPU-n2-1"),
        ("gpu-mig", [], "/explore/gpu/GPU-mig"),
        ("INC0010001", [], "/incidents/rs-hot"),
    ]:
        page.keyboard.press("/")
        page.keyboard.type(text)
        expect(page.get_by_role("listbox").get_by_role("option").first).to_contain_text(
            text, ignore_case=True
        )
        for key in (*keys, "Enter"):
            page.keyboard.press(key)
        expect(page).to_have_url(path)
    page.get_by_role("combobox", name="Search").fill("nothing like it")
    expect(page.get_by_role("listbox")).to_contain_text("Nothing matches")


def test_a_mig_instance_and_a_range_of_ones_own(page):
    page.goto("/explore/gpu/GPU-mig")
    page.get_by_role("link", name="MIG 2", exact=True).click()
    expect(region(page, "Status")).to_contain_text("Idle")
    expect(page.locator(".stat", has_text="Idle")).to_contain_text("100 %")
    page.get_by_role("button", name="Other").click()
    page.get_by_label("From", exact=True).fill("2026-02-01 00:00")
    page.get_by_label("To", exact=True).fill("2026-02-02")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("instance=2&since=2026-02-01T00:00:00Z&until=2026-02-02T00:00:00Z$"))
    expect(region(page, "Utilisation")).to_contain_text("No data in this range")


def test_a_moment_is_typed_by_date_or_weekday_on_a_24_hour_clock(open_page, url):
    page = open_page(url, locale="en-US", timezone_id="Asia/Tokyo")
    page.goto("/?at=2026-02-01T06:00:00Z")
    moment = page.get_by_label("Moment")
    expect(moment).to_have_value("2026-02-01 15:00:00")
    moment.fill("2026-02-30 02:00")
    moment.press("Enter")
    assert "Write a time like" in moment.evaluate("field => field.validationMessage")
    expect(page).to_have_url("/?at=2026-02-01T06:00:00Z")
    moment.fill("Saturday 2:00")
    moment.press("Enter")
    expect(page).to_have_url(re.compile("T17:00:00Z$"))
    chosen = datetime.fromisoformat(page.url.partition("at=")[2])
    assert f"{chosen:%A}" == "Friday"
    assert timedelta() < datetime.fromisoformat(at(SECONDS)) - chosen < timedelta(days=7)


def test_an_outage_is_told_and_updates_leave_focus_alone(page, problems):
    page.clock.install()
    page.goto("/")
    expect(page.get_by_role("banner")).to_contain_text(re.compile(r"Data .* old"))
    link = region(page, "GPUs in trouble").get_by_role("link", name="n1", exact=True)
    link.focus()
    expect(page.locator("[aria-busy]")).to_have_count(0)

    page.route("**/api/v1/**", lambda route: route.fulfill(status=503, json={"error": "the history is away"}))
    page.clock.fast_forward("05:00")
    expect(region(page, "GPUs in trouble").get_by_role("alert")).to_contain_text(
        "Not up to dateThe history is away."
    )
    expect(page.locator("#banner")).to_contain_text("the history is away")
    expect(page.locator(".page [data-state=ready]")).to_have_count(0)

    page.unroute("**/api/v1/**")
    page.clock.fast_forward("05:00")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(link).to_be_focused()
    assert problems and all("503" in each for each in problems)
    problems.clear()


def test_a_page_first_opened_in_an_outage_comes_up_after_it(page, problems):
    page.clock.install()
    page.goto("/explore")
    expect(region(page, "Clusters").get_by_role("link")).to_have_count(2)
    page.context.set_offline(True)
    page.get_by_role("link", name="Actions").click()
    expect(page.locator("main")).to_contain_text("does not answer")
    page.context.set_offline(False)
    page.clock.fast_forward("00:10")
    expect(region(page, "Awaiting approval")).to_be_visible()
    assert problems and all("DISCONNECTED" in each for each in problems)
    problems.clear()


def test_nothing_to_show_and_nothing_by_that_name(page, problems):
    page.goto("/?run=none")
    expect(region(page, "GPU map")).to_contain_text("No GPU has reported yet")
    expect(region(page, "Open incidents")).to_contain_text("No open incidents")
    expect(page.get_by_role("link", name="Explorer")).to_have_attribute("href", "/explore?run=none")
    page.get_by_role("button", name="Use the dark theme").click()
    page.goto("/explore/host/nobody")
    expect(page.get_by_role("alert")).to_contain_text("Not foundThere is no such host.")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert problems and all("404" in each for each in problems)
    problems.clear()
