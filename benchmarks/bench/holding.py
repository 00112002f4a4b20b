"""racksense alone under a fleet in real time: lag, cost, and a worker's restart."""

import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.bench.fleet import GPUS_PER_HOST, Shape
from benchmarks.bench.load import publishing
from benchmarks.bench.servers import Moment, Servers, racksense_servers, summarise

_RESTART_PATIENCE_SECONDS = 90
# What a prediction may use of a core, and so leave for bursts such as rollups and checkpoints.
_USABLE_SHARE = 0.9


def hold(shape: Shape, warm_up_seconds: float, seconds: float, *, restart: bool) -> Iterator[dict[str, Any]]:
    with racksense_servers() as servers, publishing(servers.kafka, shape) as load:
        time.sleep(warm_up_seconds)
        moments = servers.watch(load, seconds)
        yield {"gpus": shape.gpus, "length": _by_length(moments)} | summarise(moments)
        if restart:
            yield {"restart_seconds": _restart(servers)}


def predicted_gpus(cost: dict[str, Any], cores: int) -> int:
    """The largest fleet at 1 s. The generator needs its share, and a Python role has about one core."""
    by_cores = cores / (cost["us_per_sample"] + cost["generator_us"])
    by_role = 1 / max(cost["us_by_process"][role] for role in ("worker", "history"))
    return round(_USABLE_SHARE * min(by_cores, by_role) * 1e6 / 125 / GPUS_PER_HOST) * 125 * GPUS_PER_HOST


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


def _restart(servers: Servers) -> float | None:
    """From the kill, so it includes the group's wait for the dead worker. None: it never caught up."""
    killed = time.monotonic()
    servers.processes["worker"].kill()
    servers.processes["worker"].wait()
    servers.start("worker")
    while time.monotonic() - killed < _RESTART_PATIENCE_SECONDS:
        if servers.is_current("worker"):
            return time.monotonic() - killed
        time.sleep(0.5)
    return None
