"""`racksense replay` on a recording, and on one that is ten times as long."""

import os
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.bench.servers import mib
from benchmarks.harness import generated_fleet, scratch
from racksense.producers.files import RecordingWriter
from racksense.schemas.topics import TELEMETRY
from tests.processes import command


def length(gpus: int, steps: int) -> dict[str, dict[str, float]]:
    with scratch() as folder:
        return {
            name: _replay(gpus, count, folder) for name, count in (("short", steps), ("long", 10 * steps))
        }


def _replay(gpus: int, steps: int, folder: Path) -> dict[str, float]:
    fleet, path = generated_fleet(gpus), folder / f"{steps}.avro"
    with RecordingWriter(path, TELEMETRY.records) as writer:
        for _ in range(steps):
            for message in fleet.step():
                writer.write(message)
    # A child inherits its parent's peak memory, so the peak is read while it runs.
    process = subprocess.Popen(command("replay", path), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak_mib = 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak_mib = max(peak_mib, mib(psutil.Process(process.pid)))
        time.sleep(0.05)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise SystemExit(f"the replay exited with {process.returncode}")
    return {"samples": gpus * steps, "cpu_seconds": ended[2].ru_utime + ended[2].ru_stime, "mib": peak_mib}
