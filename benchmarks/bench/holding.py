"""racksense alone under a fleet in real time: lag, cost, and a worker's restart."""

import signal
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.bench.fleet import Shape
from benchmarks.bench.load import publishing
from benchmarks.bench.servers import Moment, Servers, racksense_servers, summarise

_RESTART_PATIENCE_SECONDS = 150


def hold(shape: Shape, warm_up_seconds: float, seconds: float, requests: int) -> Iterator[dict[str, Any]]:
    with racksense_servers(requests) as servers, publishing(servers.kafka, shape) as load:
        time.sleep(warm_up_seconds)
        moments = servers.watch(load, seconds)
        yield {"gpus": shape.gpus, "length": _by_length(moments)} | summarise(moments)
        servers.check_history(moments[-1]["samples"])
        yield {"restart_seconds": _restart(servers, signal.SIGTERM)}
        time.sleep(warm_up_seconds)
        yield {"kill_seconds": _restart(servers, signal.SIGKILL)}


def largest(shapes: list[Shape], warm_up_seconds: float, seconds: float) -> Iterator[dict[str, Any]]:
    """The fleet grows step by step, until it is no longer held."""
    steps: list[dict[str, Any]] = []
    with racksense_servers(0) as servers:
        for shape in shapes:
            with publishing(servers.kafka, shape) as load:
                time.sleep(warm_up_seconds)
                steps.append({"gpus": shape.gpus} | summarise(servers.watch(load, seconds)))
            yield {"steps": steps}
            if not steps[-1]["held"]:
                return


def _by_length(moments: list[Moment]) -> dict[str, float]:
    """The whole beside its first tenth."""
    tenth = len(moments) // 10
    spent = [sum(moment["cpu_seconds"].values()) for moment in moments]
    mib = [sum(moment["mib"].values()) for moment in moments]
    return {
        "cpu_ratio": (spent[-1] - spent[0]) / (spent[tenth] - spent[0]),
        "early_mib": median(mib[tenth : 2 * tenth]),
        "late_mib": median(mib[-tenth:]),
    }


def _restart(servers: Servers, ending: signal.Signals) -> float | None:
    """From the signal, so it includes the last checkpoint or the group's wait. None: it never caught up."""
    killed = time.monotonic()
    servers.processes["worker"].send_signal(ending)
    servers.processes["worker"].wait()
    servers.start("worker")
    while time.monotonic() - killed < _RESTART_PATIENCE_SECONDS:
        if servers.is_current("worker"):
            return time.monotonic() - killed
        time.sleep(0.5)
    return None
