import os
import shutil
import time

import psutil

from racksense.producers.collectors.host import HostCollector


def read():
    collector = HostCollector("n01")
    collector.start(print)
    until = time.process_time() + 0.1
    while time.process_time() < until:
        pass
    return collector.read(time.monotonic() + 1).host


def test_this_machine_is_read():
    host = read()
    assert 0 < host.cpu_percent <= 100
    assert host.memory_total_bytes == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < host.memory_used_bytes < host.memory_total_bytes
    assert 0 < host.disk_used_bytes < host.disk_total_bytes == shutil.disk_usage("/").total
    assert abs(host.boot_time_ms / 1000 - (time.time() - time.clock_gettime(time.CLOCK_BOOTTIME))) < 5
    assert host.network_received_bytes is not None


def test_what_a_container_hides_is_null_and_the_rest_counts(tmp_path, monkeypatch):
    shutil.copy("/proc/meminfo", tmp_path)
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    host = read()
    assert host.cpu_percent is host.boot_time_ms is host.network_sent_bytes is None
    assert host.memory_total_bytes > 0
