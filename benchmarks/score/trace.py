"""One long scenario with the fault times and classes of a real cluster: StepFun's InfiniteHBD trace."""

import json
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.score.labels import label
from benchmarks.score.lives import with_return
from benchmarks.score.scenarios import Scenario
from racksense.inventory.patterns import generate

# The trace's description, and the injection that stands for it. Model-labelled.
SHOWN = {
    "GPU DBE(Double Bit ECC) > Threshold": "double_bit_error",
    "GPU Lost": "off_the_bus",
    "GPU device not found": "off_the_bus",
    "nvidia-smi Timeout": "hanging",
    "GPU xid Error": "xid",
    "GPU Temperature High": "clogged_heat_sink",
    "Speed Critical (Sensor)": "fan_failure",
    "Power Supply Failure detected": "supply_failure",
    "Link Down": "link_down",
    "Remote Optical Module Failure": "link_down",
    "Y-cables Taken offline": "link_down",
    "Motherboard Failed": "host_down",
    "Machine Check Exception ( Uncorrectable )": "host_down",
    "Server down": "host_down",
    "Kernel Panic": "host_down",
}
# Counters or sensors could show these, but the simulator does not model them. Model-labelled.
NOT_SIMULATED = {
    "GPU PCI link width low",
    "GPU SBE(Single Bit ECC) > Threshold",
    "NIC Link Speed low",
    "NIC Lost",
    "NIC PCI link Width low",
    "Redundancy Lost",
    "Firmware mismatch",
    "Low",  # a motherboard's battery
}
_INTERVAL_SECONDS = 30
_LONGEST_QUIET_SECONDS = 300
_LASTS_SECONDS = (360, 600)
# A host stands for one server at a time, and keeps it for this long after its fault.
_TENANCY_SECONDS = 1200


class Trace(NamedTuple):
    scenario: Scenario
    not_simulated: Counter[str]
    not_shown: Counter[str]  # It names no symptom, or one that only a test or other software would find.


def read_trace(path: Path, seed: int) -> Trace:
    random = Random(f"trace {seed}")
    plan = generate(stripes=3, rails=2, spines=2, gpus_per_host=4)
    events = sorted(json.loads(path.read_text()), key=lambda event: event["event_time"])
    labels, not_simulated, not_shown, repeats = {}, Counter(), Counter(), 0
    tenants, free_at = {}, dict.fromkeys(random.sample(plan.hosts, len(plan.hosts)), -_TENANCY_SECONDS)
    now, previous_days = 0.0, 0.0
    for number, event in enumerate(events):
        if event["event_type"] != "fault_start":
            continue
        fault, server, days = event["fault_type"], event["node_id"], event["event_time"]
        if fault["Desc"] not in SHOWN:
            apart = not_simulated if fault["Desc"] in NOT_SIMULATED else not_shown
            apart[f"{fault['Class']}: {fault['Desc']}"] += 1
            continue
        now += min((days - previous_days) * 86_400, _LONGEST_QUIET_SECONDS)
        previous_days = days
        host = tenants.get(server)
        if host and now <= free_at[host] + _INTERVAL_SECONDS:
            repeats += 1  # After compression, the server's previous fault is not yet over.
            continue
        if host is None or now > free_at[host] + _TENANCY_SECONDS:
            host = min(free_at, key=free_at.get)
            tenants = {name: held for name, held in tenants.items() if held != host} | {server: host}
        ends = (
            each for each in events[number + 1 :] if (each["node_id"], each["fault_type"]) == (server, fault)
        )
        seconds = (next(ends, event)["event_time"] - days) * 86_400
        free_at[host] = now + min(max(seconds, _LASTS_SECONDS[0]), _LASTS_SECONDS[1])
        new = label(SHOWN[fault["Desc"]], plan, host, now, free_at[host], random)
        # To a monitor, the same fault of the same part is a return, whichever server the host stands for.
        key = new.cause, new.culprits
        labels[key] = with_return(labels[key], new.injection) if key in labels else new
    scenario = Scenario(
        "trace",
        seed,
        plan,
        now + 1800,
        list(labels.values()),
        interval_seconds=_INTERVAL_SECONDS,
        scrape_seconds=_INTERVAL_SECONDS,
        left_out=repeats,
    )
    return Trace(scenario, not_simulated, not_shown)
