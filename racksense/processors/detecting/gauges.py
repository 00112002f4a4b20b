"""Finding the dead GPUs behind dcgm-exporter, which repeats their last gauges and drops their counters.

Repeats alone prove nothing: a healthy idle A100 gives the same seven gauges for hours.
"""

from collections.abc import Collection
from operator import attrgetter

from racksense.config.rules import Thresholds
from racksense.processors.state import State
from racksense.schemas.telemetry import GpuSample

_gauges_of = attrgetter(
    "temperature_celsius",
    "memory_temperature_celsius",
    "power_watts",
    "utilization_percent",
    "memory_busy_percent",
    "sm_clock_mhz",
    "memory_clock_mhz",
)
_REPEATS = 2
# With no energy counter to miss, it takes more. Healthy busy GPUs have been seen to repeat twice.
_REPEATS_ALONE, _ALONE_MS = 5, 600_000
# A GPU whose gauges go on moving is alive, and its source has stopped giving the counter.
_MOVES_OF_THE_LIVING = 3


class Gauges(State):
    """The latest gauges of a GPU whose samples have no energy counter."""

    had_energy: bool
    values: tuple[float | None, ...] = ()
    since_ms: int = 0
    read_ms: int = 0
    repeats: int = 0
    moves: int = 0
    is_working: bool = False
    has_memory: bool = False
    has_power_limit: bool = False  # nvidia-smi and NVML give it, and the exporter by default does not

    def follow(self, sample: GpuSample, time_ms: int, is_working: bool) -> None:
        self.has_memory = sample.memory_used_bytes is not None
        # A temperature and a load stand still on any GPU, so they count only where nothing else is left.
        is_telling = sample.power_watts is not None or not self.has_memory
        if time_ms <= self.read_ms or sample.temperature_celsius is None:
            return
        values = _gauges_of(sample)
        if values != self.values or not is_telling:
            self.values, self.since_ms, self.repeats, self.moves = values, time_ms, 0, self.moves + 1
            self.had_energy &= self.moves <= _MOVES_OF_THE_LIVING
        else:
            self.repeats += 1
        self.read_ms, self.is_working = time_ms, is_working
        self.has_power_limit = sample.power_limit_watts is not None

    def stand_still(self, limits: Thresholds) -> bool:
        return self.repeats >= _REPEATS and self.read_ms - self.since_ms >= limits.frozen_seconds * 1000


def stale(still: Collection[Gauges], others_count_energy: bool) -> list[Gauges]:
    """Of one host's gauges that stand still, those of dead GPUs."""
    died_ms = {gauges.since_ms for gauges in still if _is_dead(gauges, others_count_energy)}
    return [gauges for gauges in still if gauges.since_ms in died_ms and _may_be_dead(gauges, still)]


def _is_dead(gauges: Gauges, others_count_energy: bool) -> bool:
    if gauges.had_energy:
        return gauges.is_working or others_count_energy or not gauges.has_memory
    if others_count_energy and not gauges.has_memory:
        return True
    is_long = gauges.repeats >= _REPEATS_ALONE and gauges.read_ms - gauges.since_ms >= _ALONE_MS
    return is_long and gauges.is_working and None not in gauges.values and not gauges.has_power_limit


def _may_be_dead(gauges: Gauges, still: Collection[Gauges]) -> bool:
    """An idle GPU that stopped together with a dead one has died too, unless only that one lost a counter."""
    return gauges.had_energy or not any(other.had_energy for other in still)
