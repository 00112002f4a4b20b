"""How a leaf's queues and uplinks answer its load and settings. docs/reference/simulator.md says why."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

from racksense.producers.simulator.faults import Injection

_PAUSE_AT_PERCENT = 88
_DROP_AT_PERCENT = 115  # a demand on the buffer, which the pause headroom can no longer absorb
_STARVED_UNDER_PERCENT = 30
_COMMIT_SECONDS = 4
_BURST_EVERY_SECONDS = 45
_BURST_SECONDS = 0.5


@dataclass
class Conditions:
    """What traffic meets during one step. Shares are of packets, except `paused`, which is of time."""

    marked: float = 0
    paused: float = 0
    dropped: float = 0
    reordered: float = 0
    buffer_percent: float = 0
    pace: float = 1  # the share of its usual throughput that it can reach

    def __or__(self, other: "Conditions") -> "Conditions":
        """The worse of the two in each respect."""
        return Conditions(
            max(self.marked, other.marked),
            max(self.paused, other.paused),
            max(self.dropped, other.dropped),
            max(self.reordered, other.reordered),
            max(self.buffer_percent, other.buffer_percent),
            min(self.pace, other.pace),
        )


def queueing(demand_percent: float) -> Conditions:
    """A queue that would fill to `demand_percent` if nothing paused its senders."""
    excess = max(0, demand_percent - _PAUSE_AT_PERCENT)
    paused = 0.45 * (1 - math.exp(-excess / 25))
    return Conditions(
        marked=5e-4 + 0.1 * paused,
        paused=paused,
        dropped=max(0, demand_percent - _DROP_AT_PERCENT) * 2e-7,
        buffer_percent=min(demand_percent, _PAUSE_AT_PERCENT) + 11 * (1 - math.exp(-excess / 10)),
        pace=1 - 1.3 * paused,
    )


class SimulatedLeaf:
    def __init__(self, random: Random) -> None:
        self.ecn_window_percent = (55, 90)
        self.inactivity_us = 64
        self._random = random
        self._overshoot_percent = random.uniform(3, 7)
        self._incast_percent = random.uniform(28, 52)
        self._skew_us = random.uniform(18, 36)
        self._detour_us = random.uniform(110, 380)
        self._in_force = self._wanted = self._settings()
        self._commit_seconds = 0.0

    def set(self, kind: str, value: str) -> None:
        """As an action of this kind would."""
        if kind == "ecn_window":
            low, high = map(int, value.split("-"))
            self.ecn_window_percent = (low, high)
        else:
            self.inactivity_us = int(value)

    def step(self, faults: Mapping[str, Injection], elapsed_seconds: float, seconds: float) -> Conditions:
        marks_at_percent, inactivity_us = self._commit(seconds)
        noise = self._random.gauss
        overshoot, skew_us = self._overshoot_percent, self._skew_us
        if congestion := faults.get("congestion"):
            overshoot += self._incast_percent * congestion.strength
        if reordering := faults.get("reordering"):
            skew_us += self._detour_us * reordering.strength
        # Long flowlets are seldom moved, so they collide on uplinks.
        stickiness = math.log2(1 + inactivity_us / 512)
        conditions = queueing(marks_at_percent + overshoot + 3 * stickiness + noise(0, 0.7))
        conditions.marked += 4e-4 * overshoot * bool(congestion)
        late = max(0, 1 - inactivity_us / (skew_us * noise(1, 0.02)))
        conditions.reordered = 4e-3 * late
        starved = max(0, 1 - marks_at_percent / _STARVED_UNDER_PERCENT)
        conditions.pace *= (1 - 0.35 * late) * (1 - 0.5 * starved) * (1 - 0.02 * stickiness)
        bursts = faults.get("bursts")
        if bursts and (elapsed_seconds - bursts.start_seconds) % _BURST_EVERY_SECONDS < seconds:
            paused = 0.1 * min(1, _BURST_SECONDS / seconds)
            conditions |= Conditions(marked=0.01, paused=paused, buffer_percent=96, pace=1 - paused)
        return conditions

    def _settings(self) -> tuple[float, float]:
        return sum(self.ecn_window_percent) / 2, self.inactivity_us

    def _commit(self, seconds: float) -> tuple[float, float]:
        """The settings averaged over this step: a change takes a while to reach the hardware."""
        if self._settings() != self._wanted:
            self._wanted, self._commit_seconds = self._settings(), _COMMIT_SECONDS
        old, new, old_share = self._in_force, self._wanted, min(1, self._commit_seconds / seconds)
        self._commit_seconds = max(0, self._commit_seconds - seconds)
        if not self._commit_seconds:
            self._in_force = new
        return new[0] + (old[0] - new[0]) * old_share, new[1] + (old[1] - new[1]) * old_share
