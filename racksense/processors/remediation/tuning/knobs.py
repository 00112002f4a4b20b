"""The two settings, each as a ladder: rung 0 is the configured value, and higher rungs are safer."""

import math
from typing import Protocol

from racksense.config.tuning import EcnTuning, FlowletTuning, Tuning
from racksense.processors.state import State

_RUNGS_PER_DOUBLING = 3


class Traffic(State):
    """What a leaf's median NIC saw. None: not reported, or nothing that the leaf's settings explain."""

    start_ms: int
    end_ms: int
    gigabits: float
    pauses_per_second: float | None = None
    drops_per_million: float | None = None
    marks_per_million: float | None = None
    reordered_per_million: float | None = None


class Knob(Protocol):
    kind: str
    symptom: str
    boldest: int
    safest: int

    def value(self, rung: int) -> str: ...

    def rung(self, value: str) -> int: ...

    def trouble(self, traffic: Traffic) -> float | None:
        """As a multiple of the level at which trouble begins."""

    def may_gain(self, traffic: Traffic) -> bool:
        """Whether a bolder setting could be of any use."""


class EcnKnob:
    kind = "ecn_window"
    symptom = "pause frames or drops"

    def __init__(self, config: EcnTuning) -> None:
        self._config = config
        self._low, self._high = config.window_percent
        self.boldest = -((config.highest_percent - self._high) // config.step_percent)
        self.safest = (self._low - config.lowest_percent) // config.step_percent

    def value(self, rung: int) -> str:
        shift = rung * self._config.step_percent
        return f"{self._low - shift}-{self._high - shift}"

    def rung(self, value: str) -> int:
        return round((self._low - int(value.partition("-")[0])) / self._config.step_percent)

    def trouble(self, traffic: Traffic) -> float | None:
        if traffic.pauses_per_second is None:
            return None
        return max(
            traffic.pauses_per_second / self._config.pauses_per_second,
            (traffic.drops_per_million or 0) / self._config.drops_per_million,
        )

    def may_gain(self, traffic: Traffic) -> bool:
        return bool(traffic.marks_per_million)


class FlowletKnob:
    kind = "flowlet_interval"
    symptom = "reordering"

    def __init__(self, config: FlowletTuning) -> None:
        self._config = config
        self.boldest = math.ceil(self._height(config.shortest_us))
        self.safest = math.floor(self._height(config.longest_us))

    def value(self, rung: int) -> str:
        return str(round(self._config.inactivity_us * 2 ** (rung / _RUNGS_PER_DOUBLING)))

    def rung(self, value: str) -> int:
        return round(self._height(int(value)))

    def trouble(self, traffic: Traffic) -> float | None:
        reordered = traffic.reordered_per_million
        return None if reordered is None else reordered / self._config.reordered_per_million

    def may_gain(self, traffic: Traffic) -> bool:
        return True

    def _height(self, microseconds: int) -> float:
        return _RUNGS_PER_DOUBLING * math.log2(microseconds / self._config.inactivity_us)


def knobs_of(config: Tuning) -> list[Knob]:
    """The interval first, since changing it moves the queues that the ECN window is fitted to."""
    flowlet, ecn = config.flowlet and FlowletKnob(config.flowlet), config.ecn and EcnKnob(config.ecn)
    return [knob for knob in (flowlet, ecn) if knob]
