"""The demo's fleet behind the real console, and a real browser.

The demo has 3 h of history, sampled every 5 minutes in quiet times, 30 s around faults, and 10 s lately.
"""

import os
import re
import shutil
from contextlib import ExitStack
from datetime import datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from racksense.demo import site, story
from tests.processes import eventually, running

PATIENCE_MS = 60_000
# An emulated GPU is slower than none. And no name resolves, so requests need not pass through the test.
_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its `url`, a client of its `api`, and the story's culprits. A GPU has a `host`, `index` and `id`."""
    folder, hosts = tmp_path_factory.mktemp("demo"), site.new_fleet("", 0).hosts

    def gpu(slot):
        host, _, index = slot.partition("/")
        return SimpleNamespace(host=host, index=int(index), id=hosts[host][int(index)].id)

    # In a process of its own, since one process can have only one embedded history open.
    arguments = ("--port", 0, "--hours", 3, "--data-dir", folder / "data")
    with (
        (folder / "log").open("w") as log,
        running("demo", *arguments, stdout=log, stderr=log) as process,
    ):

        def address():
            said = (folder / "log").read_text()
            assert process.poll() is None, said
            return re.search(r"now live.*(http://\S+)/\n", said)

        url = eventually(address, seconds=480)[1]
        with httpx.Client(base_url=f"{url}/api/v1", timeout=60) as api:
            (congestion,) = api.get("/incidents", params={"culprit": f"leaf/{story.CONGESTED_LEAF}"}).json()[
                "items"
            ]
            yield SimpleNamespace(
                url=url,
                # A little before, when every fault that stays was there:
                went_live=f"{datetime.fromisoformat(congestion['since']) + timedelta(minutes=12):%FT%TZ}",
                api=api,
                data_dir=folder / "data",
                # With open incidents:
                hot_gpu=gpu(story.HOT_GPU),
                lost_gpu=gpu(story.LOST_GPU),  # which degrades the NVL72 rack
                congested_leaf=story.CONGESTED_LEAF,  # an `ecn_window` action on it is `proposed`
                unrouted_leaf=story.UNROUTED_LEAF,  # a BGP session is down
                swapped_nics=story.SWAPPED_NICS,
                odd_tray=story.ODD_TRAY,
                # With resolved ones:
                mended_leaf=story.MENDED_LEAF,  # congested 2.5 h ago, and cured by approved actions
                uncooled_rack=story.UNCOOLED_RACK,  # 1.5 h ago
                # Worth a look:
                guarded_gpu=gpu(story.GUARDED_GPU),  # the guard has lowered its power limit
                capped_gpu=gpu(f"{site.CAPPED_HOST}/0"),  # its only warning is power capping
                worn_gpu=gpu(story.WORN_GPU),  # correctable ECC errors
                mig_gpu=gpu(f"{site.MIG_HOST}/0"),
                pending_host=site.SPARE_HOST,
                nvl72_rack=site.NVL72_RACK,
                nvl72_domain=site.NVL72_DOMAIN,
                reservation=story.RESERVATION,
            )


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, which other tests can't bear."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_FLAGS) as chromium,
    ):
        yield chromium


@pytest.fixture
def problems():
    """Console errors and foreign requests. A test that provokes some checks them, and clears the list."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def open_page(browser, problems):
    """Gives a blank page whose `goto` takes paths on `url`. Options are those of `new_context`."""
    with ExitStack() as stack:

        def open_page(url, **options):
            usual = {"viewport": {"width": 1366, "height": 768}, "timezone_id": "UTC", "locale": "en-GB"}
            context = stack.enter_context(browser.new_context(base_url=url, **usual | options))
            context.set_default_timeout(PATIENCE_MS)
            own = (f"{url}/", f"blob:{url}/")
            context.on(
                "request",
                lambda sent: sent.url.startswith(own) or problems.append(f"a request to {sent.url}"),
            )
            context.on("console", lambda said: said.type == "error" and problems.append(said.text))
            context.on("weberror", lambda thrown: problems.append(str(thrown.error)))
            return context.new_page()

        yield open_page


@pytest.fixture
def page(open_page, demo):
    return open_page(demo.url)
