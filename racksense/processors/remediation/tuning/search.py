"""Finding the boldest rung of one setting that gives no trouble, by halving what lies in between."""

import math
from typing import Literal

from racksense.config.tuning import Tuning
from racksense.processors.remediation.tuning.knobs import Knob, Traffic
from racksense.processors.state import State

# Trouble that comes and goes counts once it fills this much of the time. Bursts fill less.
_INTERMITTENT_SHARE = 0.4
_MOST_RETRY_DOUBLINGS = 3

# cure: away from trouble. probe: towards it. retreat: back from a probe. abandon: back from cures.
Purpose = Literal["cure", "probe", "retreat", "abandon"]


class Step(State):
    kind: str
    rung: int
    purpose: Purpose
    reason: str
    undoes: str | None = None


class Episode(State):
    """Where a run of cures began."""

    rung: int
    trouble: float
    action: str


class Search(State):
    ladder: list[str]  # the values of rungs 0 and 1, which tell when the config has changed
    rung: int = 0
    held_until_ms: int = 0

    # What traffic has shown lately:
    troubled_in_a_row: int = 0
    troubled_since_ms: int = 0
    troubled_share: float = 0
    calm_since_ms: int | None = None

    # What is known of the edge:
    troubled_at: int | None = None
    episode: Episode | None = None
    stride: int = 1
    resting_since_ms: int | None = None
    resting_gigabits: float = 0
    retries: int = 0

    def see(self, traffic: Traffic, knob: Knob, config: Tuning) -> None:
        trouble = knob.trouble(traffic)
        troubled = trouble is not None and trouble >= 1
        # However long one sample is, it never makes a pattern.
        weight = min(0.25, 1 - math.exp((traffic.start_ms - traffic.end_ms) / 1000 / config.calm_seconds))
        self.troubled_share += weight * (troubled - self.troubled_share)
        self.troubled_in_a_row = self.troubled_in_a_row + 1 if troubled else 0
        if self.troubled_in_a_row == 1:
            self.troubled_since_ms = traffic.start_ms
        if troubled or trouble is None:
            self.calm_since_ms = None
        elif self.calm_since_ms is None:
            self.calm_since_ms = traffic.start_ms
        if self.is_calm(traffic, config):
            self.episode = None
            self._rest(traffic, config)

    def start_watching_afresh(self) -> None:
        self.calm_since_ms, self.troubled_share = None, 0

    def is_calm(self, traffic: Traffic, config: Tuning) -> bool:
        since_ms = self.calm_since_ms
        return since_ms is not None and traffic.end_ms - since_ms >= config.calm_seconds * 1000

    def cure(self, traffic: Traffic, knob: Knob, config: Tuning) -> Step | None:
        lasting = traffic.end_ms - self.troubled_since_ms >= config.trouble_seconds * 1000
        if self.troubled_in_a_row >= 2 and lasting:
            rung, how = math.ceil((self.rung + knob.safest) / 2), "lasting"
        elif self.troubled_in_a_row and self.troubled_share >= _INTERMITTENT_SHARE:
            rung, how = self.rung + 1, "recurring"
        else:
            return None
        if self.rung < knob.safest:
            return Step(knob.kind, max(rung, knob.boldest), "cure", f"{how} {knob.symptom}")
        if self.episode and (knob.trouble(traffic) or 0) > self.episode.trouble / 2:
            reason = f"even the limit does not halve the {knob.symptom}, so the cause lies elsewhere"
            return Step(knob.kind, self.episode.rung, "abandon", reason, self.episode.action)
        return None

    def probe(self, traffic: Traffic, knob: Knob, config: Tuning) -> Step | None:
        if not (self.is_calm(traffic, config) and knob.may_gain(traffic)):
            return None
        if self.troubled_at is None:
            rung = self.rung - self.stride
        else:
            rung = math.ceil((self.rung + self.troubled_at) / 2)
        rung = min(max(rung, knob.boldest), knob.safest)
        if rung >= self.rung:
            return None
        return Step(knob.kind, rung, "probe", f"no {knob.symptom} for a while, so trying a bolder setting")

    def took(self, step: Step, action: str, trouble: float) -> None:
        """To be called while `rung` is still the old one."""
        if step.purpose == "cure":
            self.episode = self.episode or Episode(self.rung, trouble, action)
            self.retries = 0
        if step.purpose == "probe":
            self.stride *= 2
        elif step.purpose == "abandon":
            self.troubled_at = self.episode = None
        else:
            self.troubled_at, self.stride = self.rung, 1
        self.resting_since_ms = None

    def _rest(self, traffic: Traffic, config: Tuning) -> None:
        """Just short of the edge it waits, until the workload changes or enough time has passed."""
        if self.troubled_at is None or self.rung - self.troubled_at > 1:
            return
        if self.resting_since_ms is None:
            self.resting_since_ms, self.resting_gigabits = traffic.end_ms, traffic.gigabits
        wait_ms = config.retry_seconds * 1000 * 2 ** min(self.retries, _MOST_RETRY_DOUBLINGS)
        changed = abs(traffic.gigabits / self.resting_gigabits - 1) * 100 > config.workload_change_percent
        if changed or traffic.end_ms - self.resting_since_ms >= wait_ms:
            self.troubled_at, self.stride = None, 1
            self.retries = 0 if changed else self.retries + 1
