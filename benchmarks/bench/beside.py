"""The same fleet through racksense and through Prometheus, at the same time."""

import time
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


def beside(shape: Shape, warm_up_seconds: float, seconds: float, *, also_a_tenth: bool) -> dict[str, Any]:
    """`also_a_tenth`: a second Prometheus takes a tenth of the fleet, to tell fixed memory from the rest."""
    fleet, rules = Fleet(shape), Thresholds(**SHORT_RULES)
    fields, injected = len(fleet.advance()), fleet.faults()
    with ExitStack() as stack:
        servers = stack.enter_context(racksense_servers(SHORT_RULES))
        port = stack.enter_context(exporters(shape))
        shapes = [shape, Shape(shape.gpus // 80 * 8, shape.interval_seconds)][: 1 + also_a_tenth]
        rivals = [stack.enter_context(prometheus(each, port, rules)) for each in shapes]
        rival = rivals[0]
        load = stack.enter_context(publishing(servers.kafka, shape))
        time.sleep(warm_up_seconds)

        samples, spent = -rival.gpu_samples(fields), -cpu_seconds(rival.process)
        ours = summarise(servers.watch(load, seconds))
        spent += cpu_seconds(rival.process)
        samples += rival.gpu_samples(fields)
        ours["log_bytes_per_sample"] = servers.log_bytes() / ours["moments"][-1]["samples"]
        memory = [{"gpus": a.gpus, "mib": mib(b.process)} for a, b in zip(shapes, rivals, strict=True)]

        def found() -> dict[str, set[tuple[str, str]]]:
            statuses = topic_records(servers.kafka, STATUS)
            reasons = {(status.gpu, reason) for status in statuses for reason in status.reasons}
            return {"racksense": reasons, "prometheus": rival.faults()}

        deadline = time.monotonic() + _MATURING_SECONDS - warm_up_seconds - seconds
        while list((faults := found()).values()) != [injected, injected] and time.monotonic() < deadline:
            time.sleep(2)
    return {
        "gpus": shape.gpus,
        "injected": len(injected),
        "faults": {
            side: {"found": len(each & injected), "false": len(each - injected)}
            for side, each in faults.items()
        },
        "prometheus": {
            "us_per_sample": spent / samples * 1e6,
            "share_of_samples": samples / (shape.gpus * seconds / shape.interval_seconds),
            "memory": memory,
        },
        "racksense": ours,
    }
