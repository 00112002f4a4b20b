"""racksense's side: a broker, a worker, history and tickets, each a real process."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.bench.load import Load, warm_up_broker
from benchmarks.harness import cpu_seconds, metrics, own_broker, scratch, started, wait_until
from infra.kafka.broker import free_port
from racksense.config.kafka import KafkaConfig
from racksense.schemas.topics import TELEMETRY
from racksense.sinks.servicenow.standin import StandIn
from tests.processes import command, json_lines

ROLES = ("worker", "history", "tickets")
# The most that a lag may grow, and be at the end. History's swings by the 10 s for which it gathers a batch.
_HELD_SECONDS = {"generator": (1, 3), "worker": (1, 3), "history": (5, 15)}

Moment = dict[str, Any]


class Servers:
    def __init__(self, stack: ExitStack, warm_up_requests: int, rules: Mapping[str, float]) -> None:
        self._stack, self._folder = stack, stack.enter_context(scratch())
        self.standin = stack.enter_context(StandIn())
        self.kafka: KafkaConfig
        self.kafka, broker = stack.enter_context(own_broker(self._folder / "kafka"))
        warm_up_broker(self.kafka, warm_up_requests)
        self.processes = {"broker": broker}
        self._ports = {role: free_port() for role in ROLES}
        (self._folder / "password").write_text(self.standin.password)
        (self._folder / "racksense.toml").write_text(f"""
            data_dir = "data"
            kafka.brokers = "{self.kafka.brokers[0]}"
            api.port = 0
            rules = {{ {", ".join(f"{key} = {value}" for key, value in rules.items())} }}
            [servicenow]
            url = "{self.standin.url}"
            username = "{self.standin.username}"
            password = {{ file = "password" }}
            deliver = [{{}}]
        """)
        for role in ROLES:
            self.start(role)
        wait_until(lambda: self.is_current("worker") and self.is_current("history", 15), 120)

    def start(self, role: str) -> None:
        line = command(role, "--config", self._folder / "racksense.toml", "--metrics-port", self._ports[role])
        self.processes[role] = self._stack.enter_context(started(line, self._folder / f"{role}.log"))

    def is_current(self, role: str, seconds: float = 2) -> bool:
        """On every partition, the correlators' included."""
        lags = self._lags(metrics(self._ports[role]))
        expected = self.kafka.detector_partitions + (role == "worker") * self.kafka.correlator_partitions
        return len(lags) == expected and max(lags) < seconds

    def check_history(self, samples: float) -> None:
        """Its lag follows offsets, and would not tell of rows that it dropped."""
        query = (
            "sql",
            "--config",
            self._folder / "racksense.toml",
            "SELECT count() AS rows FROM gpu_samples",
        )
        wait_until(lambda: json_lines(*query)[0]["rows"] >= samples, 60)

    def log_bytes(self) -> int:
        logs = Path(self._folder, "kafka/data").glob(f"{self.kafka.name(TELEMETRY)}-*/*.log")
        return sum(path.stat().st_size for path in logs)

    def watch(self, load: Load, seconds: float) -> list[Moment]:
        """Moments from now until `seconds` have passed, at every tenth of that and at most 5 s apart."""
        start, count = time.monotonic(), 10 * -int(-seconds // 50)
        moments = []
        for number in range(count + 1):
            time.sleep(max(0, start + seconds * number / count - time.monotonic()))
            worker, history = metrics(self._ports["worker"]), metrics(self._ports["history"])
            lags = {"worker": max(self._lags(worker)), "history": max(self._lags(history))}
            moments.append(
                {
                    "seconds": time.monotonic() - start,
                    "samples": sum(
                        each.value for each in worker if each.name == "racksense_gpu_samples_total"
                    ),
                    "lag_seconds": lags | {"generator": load.lag_seconds()},
                    "cpu_seconds": {name: cpu_seconds(each) for name, each in self.processes.items()},
                    "generator_cpu_seconds": cpu_seconds(load.process),
                    "mib": {name: mib(each) for name, each in self.processes.items()},
                }
            )
        return moments

    def _lags(self, samples: list[Any]) -> list[float]:
        return [each.value for each in samples if each.name == "racksense_lag_seconds"]


@contextmanager
def racksense_servers(warm_up_requests: int, rules: Mapping[str, float] | None = None) -> Iterator[Servers]:
    with ExitStack() as stack:
        yield Servers(stack, warm_up_requests, rules or {})


def mib(process: psutil.Process) -> float:
    return process.memory_info().rss / 2**20


def summarise(moments: list[Moment]) -> dict[str, Any]:
    first, last, third = moments[0], moments[-1], len(moments) // 3
    samples = last["samples"] - first["samples"]
    spent = {name: seconds - first["cpu_seconds"][name] for name, seconds in last["cpu_seconds"].items()}
    lags = {name: [moment["lag_seconds"][name] for moment in moments] for name in first["lag_seconds"]}
    growth = {name: median(each[-third:]) - median(each[:third]) for name, each in lags.items()}
    return {
        "seconds": last["seconds"] - first["seconds"],
        "samples": samples,
        "cores": sum(spent.values()) / (last["seconds"] - first["seconds"]),
        "us_per_sample": sum(spent.values()) / samples * 1e6,
        "us_by_process": {name: seconds / samples * 1e6 for name, seconds in spent.items()},
        "generator_us": (last["generator_cpu_seconds"] - first["generator_cpu_seconds"]) / samples * 1e6,
        "mib": median(sum(moment["mib"].values()) for moment in moments[-third:]),
        "worst_lag_seconds": {name: max(each) for name, each in lags.items()},
        "lag_growth_seconds": growth,
        "held": all(
            growth[name] < most_growth and median(lags[name][-third:]) < most_lag
            for name, (most_growth, most_lag) in _HELD_SECONDS.items()
        ),
        "moments": moments,
    }
