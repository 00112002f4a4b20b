"""The host's own CPU, memory, disks and network."""

from contextlib import suppress
from pathlib import Path

import psutil

from racksense.producers.sampler import Collector, Report
from racksense.schemas.plausible import scrub
from racksense.schemas.telemetry import HostSample, Reading
from racksense.times import now_ms

# A container may hide any part of /proc and /sys. That part is then null.
_UNREADABLE = (OSError, NotImplementedError, RuntimeError, psutil.Error)


class HostCollector(Collector):
    name = "host metrics"

    def __init__(self, host: str) -> None:
        super().__init__(host)
        self._boot_time_ms: int | None = None
        self._busy_and_idle_seconds: tuple[float, float] | None = None

    def start(self, report: Report) -> None:
        with suppress(*_UNREADABLE):
            # Read once: the kernel's figure moves with the clock, which would look like a reboot.
            self._boot_time_ms = round(psutil.boot_time() * 1000)
            self._cpu_percent()

    def read(self, deadline: float) -> Reading:
        host = HostSample(boot_time_ms=self._boot_time_ms)
        with suppress(*_UNREADABLE):
            host.cpu_percent = self._cpu_percent()
        with suppress(*_UNREADABLE):
            memory = psutil.virtual_memory()
            host.memory_used_bytes, host.memory_total_bytes = memory.total - memory.available, memory.total
        with suppress(*_UNREADABLE):
            root = psutil.disk_usage("/")
            host.disk_used_bytes, host.disk_total_bytes = root.used, root.total
        with suppress(*_UNREADABLE):
            # Partitions, RAID and volumes have no `device`, and would count the same bytes again.
            counters = psutil.disk_io_counters(perdisk=True).items()
            if disks := [disk for name, disk in counters if Path(f"/sys/block/{name}/device").exists()]:
                host.disk_read_bytes = sum(disk.read_bytes for disk in disks)
                host.disk_written_bytes = sum(disk.write_bytes for disk in disks)
        with suppress(*_UNREADABLE):
            interfaces = [each for name, each in psutil.net_io_counters(pernic=True).items() if name != "lo"]
            host.network_received_bytes = sum(interface.bytes_recv for interface in interfaces)
            host.network_sent_bytes = sum(interface.bytes_sent for interface in interfaces)
        scrub(host)
        return Reading(now_ms(), host=host)

    def _cpu_percent(self) -> float | None:
        """Not psutil's own figure, which is kept by thread and starts with a made-up 0."""
        times = psutil.cpu_times()._asdict()
        idle = times.pop("idle") + times.pop("iowait", 0)
        # Guests' time is also counted under user and nice.
        busy = sum(seconds for kind, seconds in times.items() if not kind.startswith("guest"))
        before, self._busy_and_idle_seconds = self._busy_and_idle_seconds, (busy, idle)
        if before is None:
            return None
        busy, idle = max(busy - before[0], 0), max(idle - before[1], 0)
        return round(100 * busy / (busy + idle), 1) if busy + idle else None
