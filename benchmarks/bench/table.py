"""The results as one Markdown table, each beside its target."""

from collections.abc import Callable
from functools import partial
from typing import Any

Results = dict[str, Any]
# racksense's figure, Prometheus's, and whether the target is met; None where there is no target.
Cells = tuple[str, str, bool | None]


def table(results: Results) -> str:
    lines = ["| Measure | Target | racksense | Prometheus | Result |", "|---|---|---|---|---|"]
    for measure, target, cells in _ROWS:
        try:
            ours, theirs, met = cells(results)
            verdict = {True: "met", False: "**missed**", None: ""}[met]
        except KeyError:
            ours, theirs, verdict = "", "", "not run"
        lines.append(f"| {measure} | {target} | {ours} | {theirs} | {verdict} |")
    machines = "; ".join(sorted({result["machine"] for result in results.values()}))
    lines += ["", f"Simulated fleets, on {machines}."] if machines else []
    if len({result.get("commit") for result in results.values()}) > 1:
        lines.append("These results come from more than one commit.")
    if any(result["quick"] for result in results.values()):
        lines.append("From `--quick`, which only checks the harness: these figures mean nothing.")
    return "\n".join(lines) + "\n"


def _cpu(name: str, side: str, results: Results) -> Cells:
    ours, theirs = results[name][side], results[name]["prometheus"]
    ratio = theirs["us_per_sample"] / ours["us_per_sample"]
    return (
        f"{_cost(ours)} at {ours['gpus']:,} GPUs: 1/{ratio:.1f}{'' if ours['held'] else '; it fell behind'}",
        f"{theirs['us_per_sample']:.0f} µs, storing {theirs['share_of_samples']:.0%} of the samples",
        # A Prometheus that misses scrapes looks dearer than it is.
        ratio >= 5 and ours["held"] and theirs["share_of_samples"] >= 0.98,
    )


def _cost(run: Results) -> str:
    parts = ", ".join(f"{name} {us:.0f}" for name, us in run["us_by_process"].items())
    return f"{run['us_per_sample']:.0f} µs ({parts})"


def _faults(results: Results) -> Cells:
    fast, slow = results["cpu_1s"], results["cpu_10s"]
    cells, met = [], True
    for runs in (
        [fast["racksense"], fast["by_five"], slow["racksense"]],
        [fast["prometheus"], slow["prometheus"]],
    ):
        injected, found, false = (sum(run[count] for run in runs) for count in ("injected", "found", "false"))
        cells.append(f"{found} of {injected}, and {false} false")
        met &= (found, false) == (injected, 0)
    return cells[0], cells[1], met


def _held(run: Results) -> str:
    worst, growth = run["worst_lag_seconds"], run["lag_growth_seconds"]
    lags = ", ".join(f"{name} {worst[name]:.1f} s ({growth[name]:+.1f})" for name in worst)
    return (
        f"{run['gpus']:,} GPUs {'held' if run['held'] else 'not held'} for {run['seconds']:.0f} s "
        f"on {run['cores']:.2f} cores. Worst lag (growth): {lags}"
    )


def _hold(results: Results) -> Cells:
    run = results["hold"]
    return _held(run), "", run["held"] and run["gpus"] >= 100_000


def _largest(results: Results) -> Cells:
    steps = results["largest"]["steps"]
    run = next((step for step in reversed(steps) if step["held"]), steps[0])
    return _held(run), "", run["held"] and run["gpus"] >= 100_000


def _memory(results: Results) -> Cells:
    def line(large: Results, small: Results) -> tuple[float, str]:
        slope = (large["mib"] - small["mib"]) / (large["gpus"] - small["gpus"])
        return slope, f"{slope * 1000:.1f} MiB, and {small['mib'] - slope * small['gpus']:,.0f} MiB fixed"

    if results["hold"]["gpus"] == results["latency"]["gpus"]:
        raise KeyError("two sizes of fleet")
    ours = line(results["hold"], results["latency"])
    theirs = line(*results["cpu_10s"]["prometheus"]["memory"])
    return ours[1], theirs[1], ours[0] <= theirs[0] / 10


def _delay(kind: str, limit_seconds: float, results: Results) -> Cells:
    delays, gpus = results["latency"][kind], results["latency"]["gpus"]
    lost = delays.get("without_ticket", 0)
    text = f"p99 {delays['p99_seconds']:.2f} s, median {delays['median_seconds']:.2f} s"
    text += f", of {delays['count']:,} at {gpus:,} GPUs" + (f"; {lost} never came" if lost else "")
    return text, "", delays["p99_seconds"] <= limit_seconds and not lost


def _disk(results: Results) -> Cells:
    ours, theirs = results["disk"]["raw"], results["disk"]["prometheus"]
    return f"{ours:.1f} bytes", f"{theirs:.1f} bytes", ours <= theirs / 2


def _other_disk(results: Results) -> Cells:
    sizes, log = results["disk"], results["cpu_10s"]["racksense"]["log_bytes_per_sample"]
    return f"{sizes['minutes']:.1f}, {sizes['hours']:.1f} and {log:.0f} bytes", "", None


def _more_gpus(results: Results) -> Cells:
    large, small = results["hold"], results["latency"]
    ratio, times = large["cores"] / small["cores"], large["gpus"] / small["gpus"]
    text = f"{ratio:.1f} times, from {small['gpus']:,} to {large['gpus']:,} GPUs"
    return text, "", ratio <= 1.1 * times and large["held"]


def _longer(results: Results) -> Cells:
    length = results["hold"]["length"]
    ratio, early, late = length["cpu_ratio"], length["early_mib"], length["late_mib"]
    return (
        f"{ratio:.1f} times; {early:,.0f} MiB, then {late:,.0f} MiB",
        "",
        ratio <= 11 and late <= 1.1 * early,
    )


def _longer_replay(results: Results) -> Cells:
    short, long = results["length"]["short"], results["length"]["long"]
    ratio = long["cpu_seconds"] / short["cpu_seconds"]
    text = f"{ratio:.1f} times; {short['mib']:.0f} MiB, then {long['mib']:.0f} MiB"
    return text, "", ratio <= 11 and long["mib"] <= 1.1 * short["mib"]


def _restart(name: str, results: Results) -> Cells:
    seconds, gpus = results["hold"][name], results["hold"]["gpus"]
    if seconds is None:
        return f"it did not catch up at {gpus:,} GPUs", "", False
    return f"{seconds:.0f} s at {gpus:,} GPUs", "", seconds <= 30


def _query(name: str, results: Results) -> Cells:
    seconds, samples = results["queries"][name]["worst_seconds"], results["queries"]["samples"]
    return f"{seconds:.2f} s over {samples / 1e6:.0f} million samples", "", seconds <= 1 and samples >= 10**8


def _agent(results: Results) -> Cells:
    mib, percent = results["agent"]["mib"], results["agent"]["percent_of_a_core"]
    return f"{mib:.0f} MiB, {percent:.2f} % of a core", "", mib <= 60 and percent <= 0.5


def _workers(results: Results) -> Cells:
    run = results["workers"]
    shares, verdict = " and ".join(map(str, run["partitions"])), "the same" if run["same"] else "not the same"
    return f"{shares} partitions; {run['revisions']} revisions, {verdict}", "", run["same"]


def _runners(results: Results) -> Cells:
    rates = (results["runners"][name]["samples_per_cpu_second"] for name in ("in_process", "faust"))
    return "{:,.0f} in process, {:,.0f} in a Faust worker".format(*rates), "", None


_ROWS: list[tuple[str, str, Callable[[Results], Cells]]] = [
    ("CPU per GPU sample, at 1 s", "≤ 1/5 of Prometheus's", partial(_cpu, "cpu_1s", "racksense")),
    ("The same, with `publish_seconds = 5`", "≤ 1/5 of Prometheus's", partial(_cpu, "cpu_1s", "by_five")),
    ("CPU per GPU sample, at 10 s", "≤ 1/5 of Prometheus's", partial(_cpu, "cpu_10s", "racksense")),
    ("Faults found in those runs", "all, on both sides", _faults),
    ("GPUs, a NIC for each, and hosts, every 10 s", "100,000 for 10 min", _hold),
    ("CPU per GPU sample there, its NIC included", "", lambda results: (_cost(results["hold"]), "", None)),
    ("The largest fleet at 1 s, with `publish_seconds = 5`", "100,000 as a stretch", _largest),
    ("Memory per further 1,000 GPUs", "≤ 1/10 of Prometheus's", _memory),
    ("Sample to status", "p99 ≤ 1 s", partial(_delay, "status", 1)),
    ("Breaker trip to ticket, in the stand-in", "p99 ≤ 3 s", partial(_delay, "trip", 3)),
    ("Disk per GPU sample", "≤ 1/2 of Prometheus's", _disk),
    ("Beside that: minute rollups, hourly ones, the broker's log", "", _other_disk),
    ("Ten times the GPUs", "≤ 11 times the CPU", _more_gpus),
    ("Ten times the length, live", "≤ 11 times the CPU; memory within 10 %", _longer),
    ("Ten times the length, of a replay", "the same", _longer_replay),
    ("A restarted worker is current", "≤ 30 s", partial(_restart, "restart_seconds")),
    ("The same after `kill -9`", "≤ 30 s", partial(_restart, "kill_seconds")),
    ("Fleet overview", "≤ 1 s", partial(_query, "overview")),
    ("One GPU's 30 days, from rollups", "≤ 1 s", partial(_query, "from_rollups")),
    ("One GPU's 30 days, from every sample", "≤ 1 s", partial(_query, "from_samples")),
    ("Edge agent, on the fake NVML", "≤ 60 MiB, 0.5 %", _agent),
    ("Two workers", "the same incidents", _workers),
    ("GPU samples per CPU-second, processors alone", "", _runners),
]
