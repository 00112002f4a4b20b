"""python -m benchmarks.chaos: both runs on a broker of their own. Exits with 1 if anything was lost."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.chaos import decks
from benchmarks.chaos.rig import open_rig
from benchmarks.chaos.runs import Result, live_run, replay_run
from infra.kafka.broker import Broker, KafkaUnavailableError
from racksense.config.kafka import KafkaConfig

RUNS = {
    "replay": lambda rig, seed: replay_run(
        rig, decks.REPLAY, seed, decks.REPLAY_HOSTS, decks.REPLAY_FLEET_SECONDS, decks.REPLAY_SECONDS
    ),
    "live": lambda rig, seed: live_run(rig, decks.LIVE, seed, decks.LIVE_SECONDS),
}
_CASES_SHOWN = 5
_LEAST_FAULTS = 100


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the fleets and the faults (default: 1)")
    parser.add_argument("--only", choices=RUNS, help="one of the two runs")
    parser.add_argument("--keep", action="store_true", help="keep the logs, even if nothing failed")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, started = Path(tempfile.mkdtemp(prefix="racksense-chaos-")), time.monotonic()
    broker, results = Broker(folder / "kafka"), {}
    try:
        broker.start()
        for name in [options.only] if options.only else RUNS:
            print(f"The {name} run has its logs in {folder / name}", file=sys.stderr)
            kafka = KafkaConfig(brokers=[broker.address], topic_prefix=f"{name}.", detector_partitions=4)
            with open_rig(folder / name, kafka, broker) as rig:
                results[name] = RUNS[name](rig, options.seed)
            print(f"It had {sum(map(len, results[name].failures.values()))} failures", file=sys.stderr)
    except KafkaUnavailableError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(f"Stopped. The logs are in {folder}")
    finally:
        broker.stop()
    print(f"Seed {options.seed}, {time.monotonic() - started:.0f} s. Disk full was {rig.disk.method}.")
    failed = _report(results)
    if not options.only and (shortfalls := _shortfalls(results)):
        failed = True
        print("\n".join(f"FAILED: {shortfall}" for shortfall in shortfalls))
    if not (failed or options.keep):
        shutil.rmtree(folder)
    return int(failed)


def _report(results: Mapping[str, Result]) -> bool:
    counts = {
        name: {kind: len(cases) for kind, cases in run.failures.items()} for name, run in results.items()
    }
    _table("Failures", counts)
    _table("Figures", {name: run.figures for name, run in results.items()})
    _table("Faults that struck", {name: run.struck for name, run in results.items()})
    for name, run in results.items():
        for kind, cases in run.failures.items():
            for case in cases[:_CASES_SHOWN]:
                print(f"FAILED {name}: {kind}: {case}")
    return any(count for run in counts.values() for count in run.values())


def _shortfalls(results: Mapping[str, Result]) -> list[str]:
    """Finding nothing means little if the faults missed."""
    struck: Counter[str] = Counter()
    for run in results.values():
        struck.update(run.struck)
    shortfalls = [f"never struck: {kind}" for kind, count in struck.items() if not count]
    return shortfalls + [f"only {struck.total()} faults struck"] * (struck.total() < _LEAST_FAULTS)


def _table(title: str, columns: Mapping[str, Mapping[str, int]]) -> None:
    print(f"\n| {title} | {' | '.join(map(str.capitalize, columns))} |\n|---|{'---:|' * len(columns)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        cells = [f"{column[row]:,}" if row in column else "" for column in columns.values()]
        print(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    sys.exit(main())
