"""A seeded fleet as numpy columns, cheap enough to stand in for 100,000 GPUs beside the system."""

import uuid
from dataclasses import dataclass

import numpy as np

GPUS_PER_HOST = 8
# Each fault bears the name of the status reason that it must bring about.
FAULTS = ("temperature", "ecc_dbe", "ecc_sbe", "thermal_violation", "power_violation")

_JOB_SECONDS = 600
_MIB = 2**20

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shape:
    gpus: int
    interval_seconds: int
    nics: bool = False  # and with them the hosts' own metrics
    readings_per_message: int = 1


class Fleet:
    """Hosts of 8 H100s, three quarters of them in a job. 1 % of the GPUs are faulty from step 1 on."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.step = shape, -1
        self._random = random = np.random.default_rng(0)
        hosts, count = shape.gpus // GPUS_PER_HOST, shape.gpus
        self.hosts = [f"n{number:05}" for number in range(hosts)]
        self.ids = [f"GPU-{uuid.UUID(bytes=random.bytes(16))}" for _ in range(count)]
        self._sick_hosts = random.choice(hosts, max(count // 100, 1), replace=False)
        sick = self._sick_hosts * GPUS_PER_HOST + random.integers(GPUS_PER_HOST, size=len(self._sick_hosts))
        self._sick = {fault: sick[number :: len(FAULTS)] for number, fault in enumerate(FAULTS)}
        self._in_job = random.random(hosts) < 0.75
        self._warmth = random.normal(0, 3, count)
        self._job_mib = random.integers(40_000, 78_000, hosts).repeat(GPUS_PER_HOST)
        self._old_errors = random.poisson(0.3, count)
        self._totals = {"energy": random.integers(10**12, size=count)}

    def faults(self) -> set[tuple[str, str]]:
        return {(self.ids[gpu], fault) for fault, gpus in self._sick.items() for gpu in gpus}

    def advance(self) -> Columns:
        """The next sample of every GPU, by GpuSample's field names."""
        self.step += 1
        random, count, seconds = self._random, self.shape.gpus, self.shape.interval_seconds
        self._in_job ^= random.random(len(self.hosts)) < seconds / _JOB_SECONDS * np.where(self._in_job, 1, 3)
        self._in_job[self._sick_hosts] = True
        self._busy = busy = self._in_job.repeat(GPUS_PER_HOST)
        sick = {fault: np.zeros(count, bool) for fault in FAULTS}
        for fault, gpus in self._sick.items():
            sick[fault][gpus] = self.step > 0

        def noisy(in_job: float, spread: float, at_rest: float, resting_spread: float) -> np.ndarray:
            noise = random.standard_normal(count)
            return np.where(busy, in_job + spread * noise, at_rest + resting_spread * noise)

        def same(value: object) -> np.ndarray:
            return np.full(count, value)

        watts = noisy(560, 60, 72, 0.5).clip(max=700).round(3)
        at_limit = (watts > 660) | sick["power_violation"]
        capped = np.where(sick["power_violation"], 0.95, at_limit * random.random(count) * 0.05)
        celsius = (noisy(62, 1.5, 32, 0.3) + self._warmth).clip(max=82)
        sbe = self._add("sbe", sick["ecc_sbe"] * (self.step * seconds % 10 == 0))
        dbe = sick["ecc_dbe"].astype(int)
        return {
            "temperature_celsius": np.where(
                sick["temperature"], random.uniform(91, 94, count), celsius
            ).round(),
            "memory_temperature_celsius": (celsius + noisy(7, 1, 4, 0.3)).round(),
            "utilization_percent": noisy(94, 6, 0, 0).clip(0, 100).round(),
            "memory_busy_percent": noisy(45, 6, 0, 0).clip(0, 100).round(),
            "memory_used_bytes": busy * (self._job_mib + 2 * random.integers(8, size=count)) * _MIB,
            "memory_total_bytes": same(81_559 * _MIB),
            "power_watts": watts,
            "power_limit_watts": same(700.0),
            "energy_millijoules": self._add("energy", noisy(560, 20, 72, 0.2) * seconds * 1000),
            "sm_clock_mhz": np.where(busy, 1980 - at_limit * 15 * random.integers(12, size=count), 345),
            "memory_clock_mhz": same(2619),
            "clock_event_reasons": ~busy * 0x1 | at_limit * 0x4 | sick["thermal_violation"] * 0x20,
            "ecc_sbe_volatile": sbe,
            "ecc_dbe_volatile": dbe,
            "ecc_sbe_aggregate": sbe + self._old_errors,
            "ecc_dbe_aggregate": dbe,
            "power_violation_ns": self._add("power", capped * seconds * 1e9),
            "thermal_violation_ns": self._add("thermal", sick["thermal_violation"] * 0.95e9 * seconds),
            "reliability_violation_ns": same(0),
            "remapped_rows_correctable": same(0),
            "remapped_rows_uncorrectable": same(0),
            "row_remap_pending": same(False),
            "row_remap_failed": same(False),
            "recovery_action": same(0),
            "nvlinks": same(18),
            "nvlinks_up": same(18),
            "nvlink_errors": same(0),
            "nvlink_recoveries": same(0),
            "fabric_state": same(3),
            "fabric_health": same(1),
        }

    def nics(self) -> Columns:
        """Once after each `advance`: a healthy RoCE NIC for each GPU."""
        count, seconds = self.shape.gpus, self.shape.interval_seconds
        columns = {"link_up": np.full(count, True), "rate_gigabits": np.full(count, 400.0)}
        for way in ("sent", "received"):
            packets = self._busy * self._random.normal(4e6, 3e5, count) * seconds
            columns[f"{way}_packets"] = self._add(f"{way}_packets", packets)
            columns[f"{way}_bytes"] = self._add(f"{way}_bytes", packets * 4154)
        for name in ("ecn_marks", "cnps_sent", "cnps_handled", "out_of_sequence"):
            columns[name] = self._add(name, self._busy * self._random.integers(seconds + 1, size=count))
        quiet = ("sequence_errors", "ack_timeouts", "drops", "out_of_buffer", "link_errors", "link_downs")
        pauses = ("pause_frames_received", "pause_frames_sent", "pause_received_us")
        return columns | dict.fromkeys(quiet + pauses, np.zeros(count, int))

    def host_metrics(self) -> Columns:
        """Once after each `advance`."""
        random, count = self._random, len(self.hosts)
        flows = ("disk_read_bytes", "disk_written_bytes", "network_received_bytes", "network_sent_bytes")
        return {name: self._add(name, random.integers(10**8, size=count)) for name in flows} | {
            "boot_time_ms": np.full(count, 1_700_000_000_000),
            "cpu_percent": (1 + self._in_job * random.uniform(20, 40, count)).round(1),
            "memory_used_bytes": 2**39 + 4096 * random.integers(10**5, size=count),
            "memory_total_bytes": np.full(count, 2**41),
            "disk_used_bytes": self._add("disk_used", 4096 * random.integers(100, size=count)),
            "disk_total_bytes": np.full(count, 2**42),
        }

    def _add(self, counter: str, rise: np.ndarray) -> np.ndarray:
        self._totals[counter] = self._totals.get(counter, 0) + rise.astype(np.int64)
        return self._totals[counter]
