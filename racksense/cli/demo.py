"""racksense demo"""

import argparse
import logging
import math
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from random import Random

from racksense import api
from racksense.cli.lines import Printer
from racksense.cli.options import positive_number, stop_on_signal
from racksense.cli.ports import add_api_port
from racksense.config import Config
from racksense.config.api import ApiConfig
from racksense.monitoring import Vitals
from racksense.producers.simulator import Fleet, Injection
from racksense.roles.machine import Machine, open_machine
from racksense.schemas.control import Command
from racksense.schemas.telemetry import Tick
from racksense.sinks.servicenow.standin import StandIn
from racksense.times import iso, now_ms

_HOSTS = 8
_STORY_SECONDS = 1500
_FAST_FORWARD_SECONDS = 40
_STORY = [
    Injection("clogged_heat_sink", "n03/5", 20, 320),
    Injection("double_bit_error", "n05/2", 520, 700),
    Injection("off_the_bus", "n01/7", 800, 950),
    Injection("host_down", "n06", 1000, 1130),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_api_port(parser)
    parser.add_argument("--duration", type=positive_number, metavar="SECONDS", help="stop after this long")
    parser.add_argument(
        "--data-dir", type=Path, metavar="DIR", help="keep the history here (default: a temporary folder)"
    )


def run(options: argparse.Namespace) -> None:
    if not options.verbose:
        logging.getLogger("racksense").setLevel(logging.WARNING)
    stop = stop_on_signal()
    start_ms = (now_ms() // 1000 - _STORY_SECONDS) * 1000
    fleet = Fleet(_HOSTS, start_ms, _STORY, run=f"demo-{iso(start_ms)[:19]}")
    with ExitStack() as stack:
        data_dir = options.data_dir or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="racksense-"))
        )
        standin = stack.enter_context(StandIn())
        open_to_all = ApiConfig(port=options.port, anonymous="operate")  # Nothing here is real.
        config, vitals = (
            Config(data_dir=data_dir, servicenow=standin.config(), api=open_to_all),
            Vitals("demo"),
        )
        backend = api.Backend(config, vitals, fleet.run, lambda: min(now_ms(), fleet.next_ms), standin.url)
        show = Printer(as_json=False).show
        machine = stack.enter_context(open_machine(config, stop, show, fleet.run, vitals, backend.attach))
        url = stack.enter_context(api.serve(backend))
        print(
            f"A simulated fleet of {_HOSTS * 8} GPUs. Its last {_STORY_SECONDS // 60} minutes "
            "pass in fast-forward, then it follows the clock. Ctrl-C stops it.\n"
            f"  Incidents, statuses and the API: {url}/\n"
            f"  Tickets, in a stand-in for ServiceNow: {standin.url}/\n"
            f"  History: racksense sql --data-dir {data_dir} 'SELECT count() FROM gpu_samples'\n",
            file=sys.stderr,
        )
        machine.feed([Command("deliver", start_ms, "demo", "deliver")])
        _play(fleet, machine, options.duration or math.inf, stop)


def _play(fleet: Fleet, machine: Machine, duration_seconds: float, stop: threading.Event) -> None:
    started = time.monotonic()
    speed = _STORY_SECONDS / min(_FAST_FORWARD_SECONDS, 0.7 * duration_seconds)
    later = _later_faults(list(fleet.hosts))
    while not stop.is_set() and (elapsed := time.monotonic() - started) < duration_seconds:
        present_ms = min(now_ms(), fleet.start_ms + int(elapsed * speed * 1000))
        while fleet.next_ms <= present_ms:
            if fleet.next_ms - fleet.start_ms > fleet.injections[-1].end_seconds * 1000:
                fleet.injections = [fleet.injections[-1], next(later)]
            machine.feed([Tick(fleet.run, fleet.next_ms), *fleet.step()])
        machine.feed([Tick(fleet.run, present_ms)])
        stop.wait(0.1)


def _later_faults(hosts: list[str]) -> Iterator[Injection]:
    random = Random(0)
    for start in count(_STORY_SECONDS + 120, 600):
        kind = random.choice(_STORY).kind
        gpu = "" if kind == "host_down" else f"/{random.randrange(8)}"
        yield Injection(kind, random.choice(hosts[:-1]) + gpu, start, start + 300)
