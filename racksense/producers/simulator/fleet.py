"""Hosts of simulated GPUs, stepped through time."""

from collections.abc import Iterator, Sequence
from random import Random

from racksense.producers.simulator.faults import Injection
from racksense.producers.simulator.gpu import SimulatedGpu
from racksense.schemas.telemetry import LIVE, HostSample, Reading, Telemetry

_INFO_EVERY_SECONDS = 300
_NEEDS_DRIVER_RELOAD = ("double_bit_error", "off_the_bus", "host_down")


class Fleet:
    """Every eighth host is idle. The same arguments always give the same telemetry."""

    def __init__(
        self,
        hosts: int,
        start_ms: int,
        injections: Sequence[Injection] = (),
        *,
        gpus_per_host: int = 8,
        interval_seconds: float = 10,
        seed: int = 0,
        run: str = LIVE,
        cluster: str = "sim",
    ) -> None:
        self.run = run
        self.cluster = cluster
        self.start_ms = start_ms
        self.interval_ms = round(interval_seconds * 1000)
        self.injections = list(injections)
        self._random = Random(seed)
        self._steps = 0
        width = max(2, len(str(hosts)))
        self.hosts = {
            f"n{number:0{width}}": [SimulatedGpu(index, self._random) for index in range(gpus_per_host)]
            for number in range(1, hosts + 1)
        }

    @property
    def next_ms(self) -> int:
        return self.start_ms + self._steps * self.interval_ms

    def step(self) -> Iterator[Telemetry]:
        """One message from each host that is up, for the time `next_ms`."""
        time_ms, sequence, seconds = self.next_ms, self._steps, self.interval_ms / 1000
        self._steps += 1
        elapsed = sequence * seconds
        faults: dict[str, list[Injection]] = {}
        for injection in self.injections:
            if injection.holds(elapsed):
                faults.setdefault(injection.host, []).append(injection)
            elif injection.holds(elapsed - seconds) and injection.kind in _NEEDS_DRIVER_RELOAD:
                for gpu in self.hosts[injection.host]:
                    if injection.gpu in (None, gpu.index):
                        gpu.reload_driver()
        for number, (host, gpus) in enumerate(self.hosts.items(), 1):
            own = faults.get(host, [])
            if any(injection.kind == "host_down" for injection in own):
                continue
            load = 0 if number % 8 == 0 else 1
            samples = [
                gpu.sample(load, seconds, [each.kind for each in own if each.gpu in (None, gpu.index)])
                for gpu in gpus
            ]
            if elapsed % _INFO_EVERY_SECONDS < seconds:
                for sample, gpu in zip(samples, gpus, strict=True):
                    sample.info = gpu.info
            reading = Reading(time_ms, samples, self._host_sample(load, elapsed))
            yield Telemetry(
                self.run, self.cluster, host, self.start_ms, sequence, [reading], self.interval_ms
            )

    def _host_sample(self, load: float, elapsed_seconds: float) -> HostSample:
        moved_bytes = int(elapsed_seconds * (10_000 + load * 200e6))
        return HostSample(
            cpu_percent=round(2 + load * self._random.uniform(25, 35), 1),
            memory_used_bytes=int((30 + load * 600) * 2**30),
            memory_total_bytes=2048 * 2**30,
            disk_used_bytes=400 * 2**30,
            disk_total_bytes=3500 * 2**30,
            disk_read_bytes=moved_bytes // 2,
            disk_written_bytes=moved_bytes // 10,
            network_received_bytes=moved_bytes,
            network_sent_bytes=moved_bytes // 4,
        )
