"""The same fleet through racksense and through Prometheus, one after the other."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.load import publishing
from benchmarks.bench.prometheus import exporters, prometheus
from benchmarks.bench.servers import mib, racksense_servers, summarise
from benchmarks.harness import cpu_seconds
from racksense.config.rules import Thresholds
from racksense.schemas.topics import STATUS
from tests.processes import topic_records

# On both sides, so that every fault matures within the run. The windows stay as they are.
SHORT_RULES = {
    "temperature_warning_seconds": 10,
    "temperature_critical_seconds": 10,
    "thermal_violation_warning_seconds": 5,
    "power_violation_warning_seconds": 5,
}
_MATURING_SECONDS = 45

Faults = set[tuple[str, str]]  # GPU, reason


def racksense_side(shape: Shape, warm_up_seconds: float, seconds: float, requests: int) -> dict[str, Any]:
    with racksense_servers(requests, SHORT_RULES) as servers, publishing(servers.kafka, shape) as load:
        time.sleep(warm_up_seconds)
        cost = summarise(servers.watch(load, seconds))
        cost["log_bytes_per_sample"] = servers.log_bytes() / cost["moments"][-1]["samples"]
        servers.check_history(cost["moments"][-1]["samples"])

        def found() -> Faults:
            statuses = topic_records(servers.kafka, STATUS)
            return {(status.gpu, reason) for status in statuses for reason in status.reasons}

        return cost | _marked(found, shape, warm_up_seconds + seconds)


def prometheus_side(shape: Shape, warm_up_seconds: float, seconds: float, *, a_tenth: bool) -> dict[str, Any]:
    """`a_tenth`: a second Prometheus takes a tenth of the fleet, to tell fixed memory from the rest."""
    fields = len(Fleet(shape).advance())
    shapes = [shape, Shape(shape.gpus // 80 * 8, shape.interval_seconds)][: 1 + a_tenth]
    with ExitStack() as stack:
        port = stack.enter_context(exporters(shape))
        servers = [stack.enter_context(prometheus(each, port, Thresholds(**SHORT_RULES))) for each in shapes]
        time.sleep(warm_up_seconds)
        samples, spent = -servers[0].gpu_samples(fields), -cpu_seconds(servers[0].process)
        started = time.monotonic()
        time.sleep(seconds)
        samples += servers[0].gpu_samples(fields)  # A busy Prometheus takes seconds to answer.
        spent += cpu_seconds(servers[0].process)
        elapsed_seconds = time.monotonic() - started
        return {
            "us_per_sample": spent / samples * 1e6,
            "share_of_samples": samples / (shape.gpus * elapsed_seconds / shape.interval_seconds),
            "memory": [{"gpus": a.gpus, "mib": mib(b.process)} for a, b in zip(shapes, servers, strict=True)],
        } | _marked(servers[0].faults, shape, warm_up_seconds + seconds)


def _marked(found: Callable[[], Faults], shape: Shape, elapsed_seconds: float) -> dict[str, int]:
    injected, deadline = Fleet(shape).faults(), time.monotonic() + _MATURING_SECONDS - elapsed_seconds
    while (faults := found()) != injected and time.monotonic() < deadline:
        time.sleep(2)
    counts = {"injected": len(injected), "found": len(faults & injected), "false": len(faults - injected)}
    return {"gpus": shape.gpus} | counts
