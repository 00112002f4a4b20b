"""Hosts of simulated GPUs, and the fabric between them, stepped through time."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

from racksense.inventory.graph import Host, Plan
from racksense.producers.simulator.fabric import Fabric
from racksense.producers.simulator.facility import Facility, Sensors
from racksense.producers.simulator.faults import EVERYTHING, Faults, Injection
from racksense.producers.simulator.gpu import SimulatedGpu
from racksense.producers.simulator.switches import Switches
from racksense.schemas.telemetry import LIVE, DeviceEvent, HostSample, Reading, Telemetry

_INFO_EVERY_SECONDS = 300
_DAY_SECONDS = 86_400
_FIRST_UPTIME_MS = 7 * _DAY_SECONDS * 1000
_BOOT_TO_AGENT_MS = 40_000
_NEEDS_DRIVER_RELOAD = ("double_bit_error", "off_the_bus", "hanging", "xid", "host_down")
_XIDS = {"double_bit_error": 48, "off_the_bus": 79, "application_xid": 31}
_NO_SENSORS = Sensors()


class Fleet:
    """The same arguments always give the same telemetry.

    With a `plan`, its hosts replace the number `hosts`, and report their NICs too. Each of `jobs` lists
    hosts that work in step, and a host in none is idle. By default one job has all of a plan's hosts, or
    seven in eight without a plan. `interval_ms` and `injections` may be changed between steps.
    With `boots`, hosts report their boot time, and one that was down comes back as after a reboot.
    """

    def __init__(
        self,
        hosts: int = 0,
        start_ms: int = 0,
        injections: Sequence[Injection] = (),
        *,
        plan: Plan | None = None,
        jobs: Sequence[Sequence[str]] | None = None,
        switch_data: bool = False,
        sensors: Sensors = _NO_SENSORS,
        kernel_log: bool = False,
        boots: bool = False,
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
        self._steps = self._elapsed_ms = 0
        width = max(2, len(str(hosts)))
        planned = plan.hosts if plan else tuple(Host(f"n{number:0{width}}") for number in range(1, hosts + 1))
        self.hosts = {
            host.name: [SimulatedGpu(index, self._random) for index in host.gpus or range(gpus_per_host)]
            for host in planned
        }
        if jobs is None:
            jobs = [[host for number, host in enumerate(self.hosts, 1) if plan or number % 8]]
        self._in_jobs = {host for job in jobs for host in job}
        # Each has its own random numbers, so that switch data changes nothing else.
        self.fabric = Fabric(plan or Plan(planned), jobs, Random(f"fabric {seed}"))
        self._switches = Switches(self.fabric, Random(f"switches {seed}")) if switch_data else None
        self._facility = Facility(self.fabric.inventory, sensors, Random(f"facility {seed}"))
        self._demand = Random(f"demand {seed}")
        self._kernel_log = kernel_log
        self._moved_bytes = dict.fromkeys(self.hosts, 0)
        self._boot_ms = dict.fromkeys(self.hosts, start_ms - _FIRST_UPTIME_MS) if boots else {}
        self._down: set[str] = set()
        self._restarts: dict[str, tuple[int, int]] = {}  # a rebooted host's agent: its epoch and first step

    @property
    def next_ms(self) -> int:
        return self.start_ms + (self._elapsed_ms + self.interval_ms if self._steps else 0)

    def step(self) -> Iterator[Telemetry]:
        """One message from each source that is up, for the time `next_ms`."""
        time_ms, sequence, seconds = self.next_ms, self._steps, self.interval_ms / 1000
        self._steps, self._elapsed_ms = sequence + 1, time_ms - self.start_ms
        for source, reading in self._readings(time_ms, self._elapsed_ms / 1000, seconds):
            cluster = self.fabric.inventory.cluster_of(source) or self.cluster
            # A controller goes by its host's name, but has a producer of its own.
            epoch, first = self.start_ms + bool(reading.parts), 0
            if not reading.parts:
                epoch, first = self._restarts.get(source, (epoch, first))
            yield Telemetry(self.run, cluster, source, epoch, sequence - first, [reading], self.interval_ms)

    def _readings(self, time_ms: int, elapsed: float, seconds: float) -> Iterator[tuple[str, Reading]]:
        for injection in self.injections:
            if injection.kind == "counter_reset" and 0 <= elapsed - injection.start_seconds < seconds:
                self._reset_counters(injection.target)
            ended = injection.holds(elapsed - seconds) and not injection.holds(elapsed)
            if ended and injection.kind in _NEEDS_DRIVER_RELOAD:
                self._reload_drivers(injection.target)
        faults = Faults([injection for injection in self.injections if injection.holds(elapsed)])
        faults = Faults(faults.all + self._facility.step(faults, elapsed, seconds))
        on_host = {host: faults.on(EVERYTHING, host) for host in self.hosts}
        booted = self._boot({host for host in self._boot_ms if "host_down" in on_host[host]}, time_ms)
        busy = {host for host in self._in_jobs if not on_host[host].keys() & {"idle", "host_down"}}
        self.fabric.step(faults, busy, elapsed, seconds)
        gpu_watts = {}
        for host, gpus in self.hosts.items():
            if "host_down" in on_host[host]:
                continue
            with_info = elapsed % _INFO_EVERY_SECONDS < seconds or host in booted
            load, pace = _load(on_host[host], elapsed) if host in busy else 0, self.fabric.pace.get(host, 1)
            samples, events, warmer_kelvin = [], [], self._facility.warmer_kelvin[host]
            for gpu in gpus:
                own = on_host[host] | faults.on(f"{host}/{gpu.index}")
                share = min(1, load * self._demand.uniform(0.85, 1.15)) if "serving" in own else load
                samples.append(gpu.sample(share, seconds, own, pace, warmer_kelvin))
                if with_info:
                    samples[-1].info = gpu.facts(own)
                if own and self._kernel_log:
                    events += _xids(gpu, own.values(), elapsed, seconds)
            gpu_watts[host] = sum(sample.power_watts or 0 for sample in samples)
            nics = [nic.sample(with_info) for nic in self.fabric.nics_of_host[host]]
            yield host, Reading(time_ms, samples, self._host_sample(host, load, seconds), events, nics)
        if self._switches:
            yield from self._switches.step(faults, time_ms, seconds)
        yield from self._facility.readings(faults, gpu_watts, time_ms)

    def _boot(self, down: set[str], time_ms: int) -> set[str]:
        """Starts afresh the hosts that are down no longer, and gives their names."""
        booted, self._down = self._down - down, down
        for host in booted:
            self._boot_ms[host] = time_ms - _BOOT_TO_AGENT_MS
            self._restarts[host] = time_ms, self._steps - 1
            self._moved_bytes[host] = 0
            self._reload_drivers(host)
            self._reset_counters(host)
        return booted

    def _reload_drivers(self, target: str) -> None:
        for host, gpus in self.hosts.items():
            for gpu in gpus:
                if target in (EVERYTHING, host, f"{host}/{gpu.index}"):
                    gpu.reload_driver()

    def _reset_counters(self, target: str) -> None:
        for nic in self.fabric.nics.values():
            if target in (EVERYTHING, nic.planned.host, nic.target):
                nic.counters.clear()
        for switch in (*self.fabric.leaves, *self.fabric.inventory.links_of_spine):
            if self._switches and target in (EVERYTHING, switch):
                self._switches.reset_counters(switch)

    def _host_sample(self, host: str, load: float, seconds: float) -> HostSample:
        if self._elapsed_ms:
            self._moved_bytes[host] += int(seconds * (10_000 + load * 200e6))
        moved_bytes = self._moved_bytes[host]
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
            boot_time_ms=self._boot_ms.get(host),
        )


def _load(faults: Mapping[str, Injection], elapsed: float) -> float:
    """Of a host that has a job."""
    if serving := faults.get("serving"):
        return 0.55 - 0.35 * math.cos(math.tau * (elapsed - serving.start_seconds) / _DAY_SECONDS)
    return 1


def _xids(
    gpu: SimulatedGpu, faults: Iterable[Injection], elapsed: float, seconds: float
) -> list[DeviceEvent]:
    """The driver logs a fault in each of its first three samples."""
    return [
        DeviceEvent("xid", "kernel", code, pci_address=gpu.info.pci_address)
        for fault in faults
        if (code := fault.code if fault.kind == "xid" else _XIDS.get(fault.kind))
        and elapsed - fault.start_seconds < 3 * seconds
    ]
