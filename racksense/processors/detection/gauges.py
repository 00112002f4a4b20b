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

    energy_overdue_ms: int | None  # None if its source gives no such counter
    values: tuple[float | None, ...] = ()
    since_ms: int = 0
    read_ms: int = 0
    repeats: int = 0
    moves: int = 0
    is_working: bool = False
    has_memory: bool = False
    has_moved: bool = False  # at the latest sample

    def follow(self, sample: GpuSample, time_ms: int, is_working: bool) -> None:
        self.has_memory = sample.memory_used_bytes is not None
        # A temperature and a load stand still on any GPU, so they count only where nothing else is left.
        is_telling = sample.power_watts is not None or not self.has_memory
        if time_ms <= self.read_ms:
            return
        values = _gauges_of(sample)
        self.has_moved = values != self.values
        if self.has_moved or not is_telling:
            self.values, self.since_ms, self.repeats, self.moves = values, time_ms, 0, self.moves + 1
            if self.moves > _MOVES_OF_THE_LIVING:
                self.energy_overdue_ms = None
        else:
            self.repeats += 1
        self.read_ms, self.is_working = time_ms, is_working

    def stand_still(self, limits: Thresholds) -> bool:
        return self.repeats >= _REPEATS and self.read_ms - self.since_ms >= limits.frozen_seconds * 1000


def stale(still: Collection[Gauges], others_count_energy: bool) -> list[Gauges]:
    """Of one host's gauges that stand still, those of dead GPUs."""
    dead = [gauges for gauges in still if _is_dead(gauges, others_count_energy)]
    # Nothing tells an idle GPU from a dead one, but that it stopped together with a dead one.
    died_ms = {gauges.since_ms for gauges in dead if gauges.energy_overdue_ms is None}
    return dead + [gauges for gauges in still if gauges.since_ms in died_ms and not gauges.has_memory]


def _is_dead(gauges: Gauges, others_count_energy: bool) -> bool:
    if gauges.energy_overdue_ms is not None:
        return gauges.read_ms >= gauges.energy_overdue_ms
    is_long = gauges.repeats >= _REPEATS_ALONE and gauges.read_ms - gauges.since_ms >= _ALONE_MS
    is_telling = is_long and gauges.is_working and None not in gauges.values
    return not gauges.has_memory and (others_count_energy or is_telling)
