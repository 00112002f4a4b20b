"""The detectors against the status rules restated naively: each answer from the whole past, with no state."""

from fractions import Fraction
from itertools import pairwise
from random import Random
from statistics import median_low

import pytest

from racksense.schemas.telemetry import GpuSample
from tests.timeline import Timeline

DECLARED_INTERVAL = 10


def silence_limit(past):
    intervals = [DECLARED_INTERVAL] * 5 + [later[0] - earlier[0] for earlier, later in pairwise(past)]
    return max(60, 3 * median_low(intervals[-5:]))


def valid(past, field, highest=2**62):
    return [
        (at, sample[field])
        for at, sample in past
        if sample[field] is not None and 0 <= sample[field] <= highest
    ]


def hot_for(past, limits, celsius, hold):
    gaps = [
        later[0]
        for (earlier, later), limit in zip(pairwise(past), limits, strict=False)
        if later[0] - earlier[0] > limit
    ]
    streak = []
    for at, value in valid(past, "temperature_celsius", 150):
        if at >= max(gaps, default=0):
            streak = [*streak, at] if value >= celsius else []
    return bool(streak) and streak[-1] - streak[0] >= hold


def rise(past, field, window, timer=False):
    total = 0
    for (before, old), (at, new) in pairwise(valid(past, field)):
        if new > old and past[-1][0] - at < window:
            # Time that piled up over a longer gap is spread evenly over it.
            total += (new - old) * min(1, Fraction(window, at - before)) if timer else new - old
    return total


def judge(past, limits):
    thermal = rise(past, "thermal_violation_ns", 300, timer=True) / Fraction(10**9)
    dbe = valid(past, "ecc_dbe_volatile")
    critical = {
        "temperature": hot_for(past, limits, 90, 120),
        "ecc_dbe": bool(dbe) and dbe[-1][1] > 0,
        "thermal_violation": thermal >= 180,
        "reliability_violation": rise(past, "reliability_violation_ns", 300, timer=True) >= 270e9,
    }
    warning = {
        "temperature": hot_for(past, limits, 85, 180),
        "ecc_sbe": rise(past, "ecc_sbe_volatile", 3600) >= 1,
        "thermal_violation": thermal >= 30,
        "power_violation": rise(past, "power_violation_ns", 300, timer=True) >= 30e9,
    }
    reasons = sorted({reason for level in (critical, warning) for reason, holds in level.items() if holds})
    if reasons:
        return ("critical" if any(critical.values()) else "warning", *reasons)
    busy = [value >= 10 for _, value in valid(past[-1:], "utilization_percent", 100)]
    busy += [value >= 200 for _, value in valid(past[-1:], "memory_used_bytes")]
    return ("active", "load_unknown") if not busy else ("active",) if any(busy) else ("idle",)


def naive_statuses(samples, declarations):
    """The status at every moment at which it could change, then only the changes."""
    pasts = [samples[: count + 1] for count in range(len(samples))]
    limits = [silence_limit(past) for past in pasts]
    judged = [judge(past, limits) for past in pasts]
    moments = {at for at, _ in samples} | {
        at + limit + 0.001 for (at, _), limit in zip(samples, limits, strict=True)
    }
    moments |= {at + delay for at, _ in declarations for delay in (0, 1800)}
    statuses = []
    for moment in sorted(moment for moment in moments if moment <= samples[-1][0]):
        latest = max(number for number, (at, _) in enumerate(samples) if at <= moment)
        status, *reasons = judged[latest]
        if moment - samples[latest][0] > limits[latest] + 0.0005:
            status = "agent_missing"
        at, state = max((each for each in declarations if each[0] <= moment), default=(0, "running"))
        if state == "stopped" or (state == "rebooting" and moment < at + 1800):
            status = "pending"
        if not statuses or statuses[-1][1:] != (status, *reasons):
            statuses.append((round(moment, 3), status, *reasons))
    return statuses


def random_life(random):
    """Samples that dwell near every threshold, with gaps, sentinels and counter resets."""
    samples, at = [], 0
    counters = dict.fromkeys(
        ["thermal_violation_ns", "power_violation_ns", "reliability_violation_ns"], 10**12
    )
    errors = {"ecc_sbe_volatile": random.choice([0, 40]), "ecc_dbe_volatile": int(random.random() < 0.1)}
    for _ in range(8):
        interval = random.choice([5, 10, 10, 20, 30, 60, 61, 100])
        temperatures = random.choice([[60], [84, 85], [85, 86], [89, 90], [90, 95], [86] * 20 + [84]])
        rates = {name: random.choice([0, 0, 0, 0, 0.1, 0.6, 0.9, 1]) for name in counters}
        for _ in range(random.randint(1, 30)):
            sample = {
                "temperature_celsius": random.choice(temperatures),
                "utilization_percent": random.choice([0, 9, 10, 100, None]),
                "memory_used_bytes": random.choice([0, 199, 200, None]),
            }
            sample |= counters | errors
            samples.append(
                (
                    at,
                    {
                        k: random.choice([None, -1, 2**63 - 16]) if random.random() < 0.08 else v
                        for k, v in sample.items()
                    },
                )
            )
            step = interval if random.random() < 0.97 else random.choice([60, 61, 400, 3000])
            at += step
            counters = {
                name: value + round(rates[name] * step * 10) * 10**8 for name, value in counters.items()
            }
            errors = {name: value + (random.random() < 0.004) for name, value in errors.items()}
            if random.random() < 0.02:
                counters, errors = dict.fromkeys(counters, 0), dict.fromkeys(errors, 0)
    times = random.sample(range(at), random.choice([0, 0, 1, 3]))
    return samples, [(at + 0.5, random.choice(["rebooting", "stopped", "running"])) for at in times]


@pytest.mark.parametrize("seed", range(0, 300, 50))
def test_the_detectors_equal_the_naive_rules(seed):
    seen = set()
    for each in range(seed, seed + 50):
        samples, declarations = random_life(Random(each))
        timeline = Timeline()
        for at, sample in samples:
            timeline.reading(at).gpus.append(GpuSample("A", 0, memory_total_bytes=1000, **sample))
        for at, state in declarations:
            timeline.command(at, "lifecycle", "host/n01", state)
        expected = naive_statuses(samples, declarations)
        assert timeline.play().statuses() == expected, f"seed {each}"
        seen.update(word for status in expected for word in status[1:])
    assert len(seen) == 6 + 7, f"every status and every reason should come up, not only {seen}"
