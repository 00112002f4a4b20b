"""From navigation to a drawn GPU map, in real Chromium, from the real server and history.

python -m benchmarks.gpu_map
"""

import argparse
import shutil
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from benchmarks import filling
from benchmarks.harness import SPAWN, scratch
from racksense import api
from racksense.config import Config
from racksense.config.api import ApiConfig
from racksense.inventory import Plan
from racksense.monitoring import Vitals
from racksense.sinks.history import History

TARGET_SECONDS = 2
VIEWS = {"status by rack": "/", "temperature by rail": "/?colour=temperature&group=rail"}

_STEPS = 36
# The frame after the one that painted the cells has begun, so that one is on the screen.
_WHEN_DRAWN = """
    window.drawn = new Promise((resolve) => new MutationObserver(([{ target }]) => requestAnimationFrame(
        () => requestAnimationFrame(() => resolve([performance.now() / 1000, +target.dataset.cells]))
    )).observe(document, { subtree: true, attributeFilter: ["data-cells"] }))"""
_SHARE_PAINTED = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((alpha, at) => at % 4 === 3 && alpha).length / (data.length / 4);
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=100_000, help="a multiple of 8")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--screenshot", type=Path, help="keep a picture of the last map")
    options = parser.parse_args()
    if options.gpus < 800 or options.gpus % 8 or options.repeats < 1:
        parser.error("--gpus must be a multiple of 8 from 800 up, and --repeats at least 1")
    chromium = shutil.which("chromium") or sys.exit("Chromium is missing: apt-get install chromium")
    ours, theirs = SPAWN.Pipe()
    server = SPAWN.Process(target=_serve, args=(options.gpus, theirs), daemon=True)
    server.start()
    theirs.close()
    url, times = ours.recv(), []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        for view, path in VIEWS.items():
            seconds = []
            for _ in range(options.repeats):
                ours.send("forget")
                ours.recv()
                seconds.append(_navigate(browser, url + path, options.gpus, options.screenshot))
            each = ", ".join(f"{one:.2f}" for one in seconds)
            print(f"{options.gpus:,} GPUs, {view}: median {median(seconds):.2f} s ({each})")
            times += seconds
    ours.send(None)
    server.join()
    verdict = "met" if max(times) <= TARGET_SECONDS else "missed"
    print(f"The worst took {max(times):.2f} s, so the target of {TARGET_SECONDS} s is {verdict}.")
    print("No answer or file was cached. The first was also the first request of the server and the browser.")


def _navigate(browser: Browser, url: str, gpus: int, screenshot: Path | None) -> float:
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.add_init_script(_WHEN_DRAWN)
        page.goto(url)
        page.wait_for_selector("[data-cells]")
        seconds, cells = page.evaluate("window.drawn")
        painted = page.locator(".honeycomb canvas").evaluate(_SHARE_PAINTED)
        if cells != gpus or painted < 0.25:
            sys.exit(f"the map has {cells} cells, and covers {painted:.0%} of its canvas")
        page.wait_for_selector("[aria-busy]", state="detached")  # so that no query is left for the next turn
        if screenshot:
            page.screenshot(path=screenshot)
        return float(seconds)


def _serve(gpus: int, pipe: Connection) -> None:
    """Sends its URL. Then it empties its cache of answers at each message, until None comes."""
    with scratch() as folder:
        config, start = Config(data_dir=folder, api=ApiConfig(port=0)), int(time.time()) - _STEPS * 10
        with filling.writer(config) as client:
            filling.add_samples(client, "new", gpus, _STEPS, start)
            filling.add_statuses(client, gpus, start)
        backend = api.Backend(config, Vitals("history"), clock_ms=lambda: (start + _STEPS * 10) * 1000)
        with History.open(config.history, folder) as history, api.serve(backend) as url:
            filling.add_inventory(history, Plan(tuple(map(filling.host, range(gpus // 8)))), start)
            backend.attach(history)
            pipe.send(url)
            while pipe.recv():
                backend.answers.clear()
                pipe.send(None)


if __name__ == "__main__":
    main()
