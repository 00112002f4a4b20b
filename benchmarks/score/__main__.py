"""Prints the tables of docs/scoreboard.md: python -m benchmarks.score"""

import argparse
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from benchmarks.score import baseline
from benchmarks.score.marking import Marks, Ticket
from benchmarks.score.playing import play
from benchmarks.score.scenarios import Scenario, healthy_day, seeded
from benchmarks.score.trace import read_trace

FIRST_REPORTED_SEED = 60_000  # Tune on seeds below it.
_PARTS = ("scenarios", "trace", "day")
_COLUMNS = (
    "Cause",
    "Faults",
    "Precision",
    "Recall",
    "Right culprit",
    "Tickets per cause",
    "Seconds to ticket",
)


def run(scenario: Scenario, with_baseline: bool) -> tuple[list[Ticket], int, list[Ticket]]:
    played = play(scenario)
    return played.tickets, played.folded, baseline.tickets(scenario, played.series) if with_baseline else []


def contest(title: str, scenarios: list[Scenario], with_baseline: bool) -> None:
    ours, theirs = Marks(), Marks()
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(run, scenarios, repeat(with_baseline)))
    for scenario, (our_tickets, _, their_tickets) in zip(scenarios, results, strict=True):
        ours.add(scenario, our_tickets)
        theirs.add(scenario, their_tickets)
    folded, left_out = sum(folded for _, folded, _ in results), sum(each.left_out for each in scenarios)
    contestants = {"racksense": ours} | ({"baseline": theirs} if with_baseline else {})
    print(f"\n## {title}\n\nSimulated. Each cell: {' / '.join(contestants)}.\n")
    print(f"| {' | '.join(_COLUMNS)} |\n|{'---|' * len(_COLUMNS)}")
    for cause in [*sorted(ours.by_cause.keys() | theirs.by_cause.keys()), "All"]:
        tallies = [marks.total if cause == "All" else marks.by_cause[cause] for marks in contestants.values()]
        cells = [" / ".join(pair) for pair in zip(*(tally.cells() for tally in tallies), strict=True)]
        print(f"| {cause} | {tallies[0].faults} | {' | '.join(cells)} |")
    print(f"\nFolded by the storm limit, and counted as tickets: {folded}.")
    print(f"Faults left out, since another would have hidden them: {left_out}.")
    for name, marks in contestants.items():
        total = marks.total
        print(
            f"\n{name}: {total.true_tickets} true tickets, {total.false_tickets} false. "
            f"Right as the first ticket opened: {total.right_at_once} of {total.faults} faults. "
            f"Targets missed: {', '.join(total.missed_targets()) or 'none'}."
        )
        print("".join(f"- {mistake}\n" for mistake in marks.mistakes), end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.score", description=__doc__)
    parser.add_argument("--only", choices=_PARTS)
    parser.add_argument("--seed", type=int, default=FIRST_REPORTED_SEED, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="of seeded scenarios")
    parser.add_argument("--no-baseline", dest="baseline", action="store_false")
    options = parser.parse_args()
    if options.baseline and not shutil.which("promtool"):
        sys.exit(
            "The baseline needs promtool. Install it (apt-get install prometheus), or pass --no-baseline."
        )
    parts, seed = [options.only] if options.only else _PARTS, options.seed
    cpu_seconds = sum(os.times()[:4])
    if "scenarios" in parts:
        seeds = range(seed, seed + options.count)
        contest(f"Seeds {seed} to {seeds.stop - 1}", [seeded(each) for each in seeds], options.baseline)
    if "trace" in parts:
        samples = os.environ.get("RACKSENSE_SAMPLES", Path(__file__).parents[3] / "shared/samples")
        path = Path(samples, "traces/infinitehbd_fault_trace.json")
        if path.is_file():
            trace = read_trace(path, seed)
            contest(
                f"The trace, in {trace.scenario.seconds / 3600:.1f} h", [trace.scenario], options.baseline
            )
            for why, apart in (("not simulated", trace.not_simulated), ("not in telemetry", trace.not_shown)):
                print(f"\nNot scored, since {why}: {apart.total()}.")
                print("".join(f"- {count} {name}\n" for name, count in apart.most_common()), end="")
        else:
            print(f"\nThe trace is skipped: there is no {path}. Set RACKSENSE_SAMPLES.")
    if "day" in parts:
        contest("A healthy day of 1,024 GPUs", [healthy_day(seed)], options.baseline)
    print(f"\nCPU time: {sum(os.times()[:4]) - cpu_seconds:.0f} s.")


if __name__ == "__main__":
    main()
