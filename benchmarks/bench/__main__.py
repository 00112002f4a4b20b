"""racksense on real Kafka, beside real Prometheus: python -m benchmarks.bench"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.bench.table import table

# These have the machine to themselves.
ALONE = ("cpu_1s", "cpu_10s", "latency", "largest", "hold", "agent", "runners")
# These go by no clock, and so run while the history for `queries` is filled, in two lanes.
MEANWHILE = (("workers", "disk"), ("length",))
NAMES = (*ALONE, "queries", *(name for lane in MEANWHILE for name in lane))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=NAMES, help="this measure; may be repeated")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, which only check the harness")
    parser.add_argument("--gpus", type=int, help="another size of fleet for " + ", ".join(ALONE[:5]))
    parser.add_argument("--results", type=Path, help="the folder for the JSON files; default dist/bench")
    parser.add_argument("--table", action="store_true", help="only print the table of the results so far")
    parser.add_argument("--child", choices=NAMES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.gpus is not None and (options.gpus < 80 or options.gpus % 8):
        parser.error("--gpus must be a multiple of 8, from 80 up")
    folder = options.results or Path("dist/bench-quick" if options.quick else "dist/bench")
    folder.mkdir(parents=True, exist_ok=True)
    if options.child:
        _measure(options, folder)
        return
    names = [] if options.table else options.only or NAMES
    if {"cpu_1s", "cpu_10s", "disk"} & set(names) and not shutil.which("prometheus"):
        sys.exit("Prometheus is missing: apt-get install prometheus")
    failed = _run_all(names, folder)
    text = table(_results(folder))
    (folder / "table.md").write_text(text)
    print(text)
    if failed:
        sys.exit(f"no complete result from {', '.join(failed)}")


def _run_all(names: list[str], folder: Path) -> list[str]:
    """Each in a process of its own, so that none inherits memory or a failure. Returns those that failed."""
    began, failed = time.monotonic(), []

    def start(name: str) -> subprocess.Popen[bytes]:
        (folder / f"{name}.json").unlink(missing_ok=True)
        line = [sys.executable, "-m", "benchmarks.bench", *sys.argv[1:], "--child", name]
        return subprocess.Popen(line, stdin=subprocess.PIPE)

    def finish(name: str, child: subprocess.Popen[bytes]) -> None:
        child.communicate()  # The end of its input tells it that nothing else runs.
        if child.returncode:
            failed.append(name)
        outcome = "FAILED" if child.returncode else "done"
        print(f"{time.monotonic() - began:5.0f} s  {name} {outcome}", file=sys.stderr)

    def run(lane: tuple[str, ...]) -> None:
        for name in lane:
            if name in names:
                finish(name, start(name))

    run(ALONE)
    filling = start("queries") if "queries" in names else None
    with ThreadPoolExecutor(len(MEANWHILE)) as pool:
        list(pool.map(run, MEANWHILE))
    if filling:
        finish("queries", filling)
    return failed


def _measure(options: argparse.Namespace, folder: Path) -> None:
    from benchmarks.bench.measures import Measures  # Slow to import, and the parent has no use for it.

    measures = Measures(options.quick, options.gpus, sys.stdin.read)
    commit = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    result = {"quick": options.quick, "machine": _machine(), "commit": commit}
    for figures in getattr(measures, options.child)():
        result |= figures
        partial = folder / f"{options.child}.partial"
        partial.write_text(json.dumps(result, indent=1))
        partial.rename(partial.with_suffix(".json"))


def _results(folder: Path) -> dict[str, Any]:
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json") if path.stem in NAMES}


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, gib = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    return f"{cores} cores of {model[1] if model else os.uname().machine}, {gib:.0f} GiB"


if __name__ == "__main__":
    main()
