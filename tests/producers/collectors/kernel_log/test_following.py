"""On files, and on a pipe in place of /dev/kmsg."""

import errno
import os
import time
from contextlib import closing

import pytest

from racksense.config import Config
from racksense.config.agent import AgentConfig
from racksense.producers.collectors.kernel_log import following
from racksense.producers.collectors.kernel_log.collector import KernelLog
from racksense.services.agent import open_sampler
from racksense.times import now_ms
from tests.processes import eventually

UUID = "GPU-509665ad-b600-ac93-3616-d754b23d636d"


def xid(code):
    return f"NVRM: Xid (PCI:0000:9b:00): {code}, pid=1, name=python, text\n"


def append(path, *codes):
    with path.open("a") as file:
        file.writelines(f"Mar  1 00:00:00 n01 kernel: {xid(code)}" for code in codes)


def codes(log):
    return [event.code for reading in log.poll() for event in reading.events]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kern.log"


@pytest.fixture
def start(path, tmp_path):
    return lambda boot="first": closing(KernelLog(path, tmp_path / "data/cursor.json", boot))


@pytest.fixture
def kernel(path):
    """Writes records by their sequence numbers, which are their Xids too."""
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDWR), "wb", buffering=0) as pipe:

        def write(*numbers, uptime_us=1, text=None):
            for number in numbers:
                pipe.write(f"4,{number},{uptime_us},-;{text or xid(number)} SUBSYSTEM=pci\n".encode())

        yield write


def test_a_device_across_restarts_and_a_reboot(kernel, start):
    kernel(1, text=f"NVRM: GPU at PCI:0000:9b:00: {UUID}\n")
    kernel(2)
    with start() as log:
        assert codes(log) == []
        kernel(3)
        (reading,) = log.poll()
        assert (reading.events[0].code, reading.events[0].gpu) == (3, UUID)
        assert abs(reading.time_ms - now_ms()) < 2000
    kernel(2, 3, 4, uptime_us=time.monotonic_ns() // 1000 - 5_000_000)  # Each opening starts from the oldest.
    with start() as log:
        (reading,) = log.poll()
        assert reading.events[0].code == 4
        assert 4900 < now_ms() - reading.time_ms < 7000
    kernel(0, text="Linux version 6.8.0\n")
    kernel(1)
    with start("second") as log:
        assert codes(log) == [None, 1]


def test_overwritten_records_are_logged_once_and_reading_goes_on(kernel, start, monkeypatch, caplog):
    with start() as log:
        codes(log)
        failures, read = [BrokenPipeError(), BrokenPipeError()], os.read

        def overwritten(*arguments):
            if failures:
                raise failures.pop()
            return read(*arguments)

        monkeypatch.setattr(following.os, "read", overwritten)
        kernel(70)
        assert codes(log) == [70]
    assert caplog.text.count("overwrote") == 1


def test_a_file_through_torn_lines_rotation_and_truncation(path, start):
    append(path, 1)
    with start() as log:
        assert codes(log) == []
        for piece, expected in (
            (xid(23)[:30], []),
            (xid(23)[30:], [23]),
            ("x" * 200_000 + "\n" + xid(3), [3]),
        ):
            with path.open("a") as file:
                file.write(piece)
            assert codes(log) == expected
        old = path.rename(path.with_name("kern.log.1"))
        assert codes(log) == []
        path.touch()
        assert codes(log) == []
        append(old, 4)
        append(path, 5)
        assert codes(log) == [4, 5]
        path.write_text("")
        append(path, 6, 7)  # Longer than it was before.
        assert codes(log) == [6, 7]


def test_a_file_across_restarts_and_a_reboot(path, start):
    append(path, 1)
    with start() as log:
        assert codes(log) == []
    append(path, 2)
    with start() as log:
        assert codes(log) == [2]
    append(path, 3)
    path.rename(path.with_name("kern.log-20260301"))
    append(path, 4)
    with start() as log:
        assert codes(log) == [3, 4]
    append(path, 5)
    with start("second") as log:
        assert codes(log) == []


def test_a_crash_repeats_rather_than_loses(path, start):
    path.touch()
    with start() as crashed:
        codes(crashed)
        append(path, 48)
        assert codes(crashed) == [48]
        with start() as log:
            assert codes(log) == [48]


def test_a_storm_is_thinned_and_hides_nothing(path, start):
    path.touch()
    with start() as log:
        codes(log)
        append(path, *[13] * 10_000, 79, *[13] * 10_000)
        told = codes(log)
    assert set(told) == {13, 79}
    assert len(told) < 20


def test_a_log_that_is_missing_or_forbidden_is_logged_once(path, start, caplog, monkeypatch):
    with start() as log:
        assert codes(log) == codes(log) == []
        append(path, 31)
        with monkeypatch.context() as patch:  # File modes don't bind root.

            def forbidden(_):
                raise PermissionError(errno.EPERM, "Operation not permitted")

            patch.setattr(following, "_open", forbidden)
            assert codes(log) == codes(log) == []
        assert codes(log) == [31]
    assert (caplog.text.count("No such file"), caplog.text.count("CAP_SYSLOG")) == (1, 1)


@pytest.mark.parametrize("content", ["", '{"version": 2, "path": "", "boot_id": ""}'])
def test_an_unusable_cursor_starts_from_now(path, start, tmp_path, caplog, content):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/cursor.json").write_text(content)
    append(path, 1)
    with start() as log:
        assert codes(log) == []
        append(path, 2)
        assert codes(log) == [2]
    assert "read from now on" in caplog.text


def test_the_agent_sends_an_xid_without_waiting_for_its_interval(path, tmp_path):
    path.touch()
    agent = AgentConfig(
        host="n01", interval_seconds=3600, nvml=False, host_metrics=False, kernel_log_path=path
    )
    with open_sampler(Config(data_dir=tmp_path, agent=agent)) as sampler:
        eventually((tmp_path / "kernel-log.json").exists)
        append(path, 48)
        (message,) = sampler.poll(10)
    assert (message.source, message.readings[0].events[0].code) == ("n01", 48)
    with open_sampler(Config(data_dir=tmp_path, agent=agent)) as sampler:
        assert sampler.poll(0.7) == []
