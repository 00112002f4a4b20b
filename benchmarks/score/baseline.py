"""The baseline. The real promtool evaluates rules.yml; Alertmanager's part is computed here.

Alertmanager runs only in real time, so `notify` follows its documented grouping and inhibition.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.score.marking import Ticket
from benchmarks.score.scenarios import Scenario
from benchmarks.score.series import Series

RULES = Path(__file__).with_name("rules.yml")
GROUP_BY = ("cause", "culprit")
GROUP_WAIT_SECONDS = 30
GROUP_INTERVAL_SECONDS = 60
_EVALUATION_SECONDS = 30

Alert = dict[str, str]


class Inhibition(NamedTuple):
    source: str  # a pattern for alertname
    target: str
    equal: tuple[str, ...]
    source_labels: Alert = {}  # further matchers


INHIBITIONS = (
    Inhibition("GpuUnreadable", "GpuXid|GpuDoubleBitError", ("gpu",)),
    Inhibition("GpuDoubleBitError", "GpuXid", ("gpu",)),
    Inhibition("FanFailed", "GpuHot|HostHot", ("host",)),
    Inhibition("HostHot", "GpuHot", ("host",)),
    Inhibition("RackHot|RackInletHot", "GpuHot|HostHot", ("rack",)),
    Inhibition("Leak", "HostDown|HostHot|GpuHot", ("host",)),
    Inhibition("HostDown", "Gpu.*|Nic.*", ("host",)),
    Inhibition("SupplyFailed", "HostPowerBrake", ("host",)),
    Inhibition("BreakerTripped|BankDead", "HostDown", ("circuit",), {"feeds": "1"}),
    Inhibition("BreakerTripped|BankDead", "SupplyFailed|HostPowerBrake|BankOverloaded", ("circuit",)),
    Inhibition("SwitchTrayFailed|RackNvlinksDown", "GpuNvlinksDown|GpuXid", ("rack",)),
    Inhibition("LeafLinksDown", "Nic.*|LeafUnreachable|LeafCongested|LeafReordering|Uplink.*", ("leaf",)),
    Inhibition("NicPauseFlood", "LeafCongested|NicPaused", ("leaf",)),
    Inhibition("LeafCongested", "NicPaused", ("leaf",)),
    Inhibition("SpineCongested", "LeafCongested|NicPaused", ()),
    Inhibition("LeafReordering", "NicReordering", ("leaf",)),
    Inhibition("NicErrors|NicFlapping|NicDown", "NicReordering|NicPaused", ("nic",)),
    Inhibition("NicErrors", "LeafReordering|NicReordering", ("leaf",)),
    Inhibition("Miscabled", "NicPaused|NicPauseFlood|NicReordering", ("host",)),
    Inhibition("UplinkBgpDown", "UplinksUneven", ("leaf",)),
)


def tickets(scenario: Scenario, series: Series) -> list[Ticket]:
    step_seconds = max(_EVALUATION_SECONDS, scenario.interval_seconds)
    return notify(evaluate(scenario, series, step_seconds))


def evaluate(scenario: Scenario, series: Series, step_seconds: int) -> dict[int, list[Alert]]:
    """The alerts that fire at each evaluation. promtool prints them as a test's unmet expectation of none."""
    times = range(0, int(scenario.seconds), step_seconds)
    # The added vector makes every query answer, so that output which can't be read is noticed.
    query = 'ALERTS{alertstate="firing"} or vector(0)'
    test = {
        "interval": f"{scenario.interval_seconds}s",
        "input_series": list(series.for_promtool()),
        "promql_expr_test": [{"expr": query, "eval_time": f"{at}s", "exp_samples": []} for at in times],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.json")
        path.write_text(
            json.dumps(
                {"rule_files": [str(RULES)], "evaluation_interval": f"{step_seconds}s", "tests": [test]}
            )
        )
        done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    output = done.stdout + done.stderr
    answers = re.findall(r"^\s*got: ?(.*)$", output, re.MULTILINE)
    if len(answers) != len(times):
        raise RuntimeError(f"promtool did not evaluate {scenario.name}: {output[:1000]}")
    return {
        at: [dict(re.findall(r'(\w+)="([^"]*)"', labels)) for labels in re.findall(r"\{([^}]+)\}", answer)]
        for at, answer in zip(times, answers, strict=True)
    }


def notify(firing: dict[int, list[Alert]]) -> list[Ticket]:
    """A group's first notification opens a ticket. If the group empties and returns, that reopens it."""
    opened, due_at, told = [], {}, set()
    for now, alerts in firing.items():
        groups = {}
        for alert in alerts:
            groups.setdefault(tuple(alert[name] for name in GROUP_BY), []).append(alert)
        for key in groups:
            due_at.setdefault(key, now + GROUP_WAIT_SECONDS)
        for key in [key for key, due in due_at.items() if due <= now]:
            due_at[key] = now + GROUP_INTERVAL_SECONDS
            if key not in groups:
                del due_at[key]
                told.discard(key)
            elif key not in told and not all(_is_inhibited(alert, alerts) for alert in groups[key]):
                told.add(key)
                opened.append(Ticket(now, *key))
    return opened


def _is_inhibited(alert: Alert, firing: list[Alert]) -> bool:
    return any(
        re.fullmatch(rule.source, source["alertname"])
        and rule.source_labels.items() <= source.items()
        and all(source.get(name) == alert.get(name) for name in rule.equal)
        for rule in INHIBITIONS
        if re.fullmatch(rule.target, alert["alertname"])
        for source in firing
    )
