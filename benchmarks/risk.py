"""The supervisor's ranking on a real cluster's faults: python -m benchmarks.risk [TRACE]

TRACE is StepFun's InfiniteHBD trace (Apache-2.0), by default traces/infinitehbd_fault_trace.json in
$RACKSENSE_SAMPLES. Each midnight, every method picks 5 % of the servers from the faults so far.
"""

import argparse
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from random import Random
from statistics import quantiles
from typing import NamedTuple

from racksense.config.supervisor import SupervisorConfig
from racksense.supervisor.decide import most_at_risk
from racksense.supervisor.facts import DAY_MS, Evidence, Record
from racksense.supervisor.orient import WINDOW_DAYS, rank_hosts

SERVERS = 400  # by the trace's README; it names only those that had a fault
HORIZON_DAYS = 7
BLOCK_DAYS = 28
RESAMPLES = 4000


class Fault(NamedTuple):
    server: str
    day: float
    mended_day: float
    is_hardware: bool


class Day(NamedTuple):
    picks: int
    failing: int  # servers with a fault in the horizon
    hits: dict[str, float]  # by method


def read_faults(path: Path) -> list[Fault]:
    events = sorted(json.loads(path.read_text()), key=lambda event: event["event_time"])
    faults, lasting = [], {}
    for event in events:
        key = event["node_id"], json.dumps(event["fault_type"])
        if event["event_type"] == "fault_start":
            is_hardware = event["fault_type"]["Level"] == "Hardware Failure"
            lasting.setdefault(key, []).append(len(faults))
            faults.append(Fault(event["node_id"], event["event_time"], math.inf, is_hardware))
        elif lasting.get(key):
            place = lasting[key].pop(0)
            faults[place] = faults[place]._replace(mended_day=event["event_time"])
    return faults


def by_supervisor(faults: list[Fault], day: int) -> Mapping[str, float]:
    """It is handed the whole trace, and must pass over the future itself."""
    evidence = [Evidence(each.server, "critical_incident", round(each.day * DAY_MS)) for each in faults]
    clusters = {each.server: "trace" for each in faults}
    return {rank.host: rank.points for rank in rank_hosts(evidence, clusters, Record(), day * DAY_MS)}


def by_count(faults: list[Fault], day: int) -> Mapping[str, float]:
    return Counter(each.server for each in faults if each.day <= day)


METHODS: dict[str, Callable[[list[Fault], int], Mapping[str, float]]] = {
    "The supervisor": by_supervisor,
    "Count of earlier faults": by_count,
    "Random choice": lambda *_: {},
}


def expected_hits(scores: Mapping[str, float], servers: set[str], failing: set[str], picks: int) -> float:
    """Ties share the places that are left, which is the mean over every way to break them."""
    tied: dict[float, list[str]] = {}
    for server in servers:
        tied.setdefault(scores.get(server, 0), []).append(server)
    hits = 0.0
    for _, group in sorted(tied.items(), reverse=True):
        taken = min(picks, len(group))
        hits += taken * len(failing.intersection(group)) / len(group)
        picks -= taken
    return hits


def play(faults: list[Fault], counts: Callable[[Fault], bool], fleet_size: int = SERVERS) -> list[Day]:
    """A server that is down is no candidate: it is in repair, and needs no prediction."""
    named = {each.server for each in faults}
    fleet = named | {f"never failed {n}" for n in range(fleet_size - len(named))}
    picks = most_at_risk(fleet_size, SupervisorConfig().top_percent)
    counted, days = list(filter(counts, faults)), []
    for day in range(WINDOW_DAYS, int(max(each.day for each in faults)) - HORIZON_DAYS + 1):
        up = fleet - {each.server for each in faults if each.day <= day < each.mended_day}
        failing = up & {each.server for each in counted if day < each.day <= day + HORIZON_DAYS}
        hits = {
            name: expected_hits(score(counted, day), up, failing, picks) for name, score in METHODS.items()
        }
        days.append(Day(picks, len(failing), hits))
    return days


def precision(days: list[Day], method: str) -> float:
    return 100 * sum(day.hits[method] for day in days) / sum(day.picks for day in days)


def resamples(days: list[Day]) -> list[list[Day]]:
    """In blocks, around the end: neighbouring days share their horizons and their picks."""
    random, count = Random(0), len(days)
    return [
        [
            days[(start + step) % count]
            for start in random.choices(range(count), k=math.ceil(count / BLOCK_DAYS))
            for step in range(BLOCK_DAYS)
        ][:count]
        for _ in range(RESAMPLES)
    ]


def report(title: str, days: list[Day]) -> None:
    def interval(values: list[float]) -> str:
        low, *_, high = quantiles(values, n=40)
        return f"({low:.1f} to {high:.1f})"

    samples, ours = resamples(days), next(iter(METHODS))
    drawn = {name: [precision(sample, name) for sample in samples] for name in METHODS}
    print(f"\n{title}: {len(days)} days, {days[0].picks} picks a day, 95 % intervals\n")
    print("| Method | Picks that fail in 7 days, % | Failing servers picked, % | The supervisor's lead |")
    print("|---|---|---|---|")
    for name in METHODS:
        recall = 100 * sum(day.hits[name] for day in days) / sum(day.failing for day in days)
        leads = [one - other for one, other in zip(drawn[ours], drawn[name], strict=True)]
        lead = (
            "" if name == ours else f"{precision(days, ours) - precision(days, name):.1f} {interval(leads)}"
        )
        print(f"| {name} | {precision(days, name):.1f} {interval(drawn[name])} | {recall:.1f} | {lead} |")


def main() -> None:
    samples = Path(os.environ.get("RACKSENSE_SAMPLES", Path(__file__).parents[2] / "shared/samples"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "trace", nargs="?", type=Path, default=samples / "traces/infinitehbd_fault_trace.json"
    )
    path = parser.parse_args().trace
    if not path.is_file():
        sys.exit(f"There is no {path}. Name the trace, or set RACKSENSE_SAMPLES.")
    faults = read_faults(path)
    report(f"All {len(faults)} faults", play(faults, lambda _: True))
    hardware = sum(each.is_hardware for each in faults)
    report(f"The {hardware} hardware faults alone", play(faults, lambda each: each.is_hardware))


if __name__ == "__main__":
    main()
