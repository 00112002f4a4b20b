"""[rules.tuning]: a tuner is off until its section says what the leaves are set to now."""

from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import Field, model_validator

from racksense.config.section import Name, Section

Fill = Annotated[int, Field(ge=0, le=100)]
Interval = Annotated[int, Field(ge=16, le=65_535)]
Level = Annotated[float, Field(gt=0, le=1e6)]
Seconds = Annotated[float, Field(gt=0, le=604_800)]


class EcnTuning(Section):
    window_percent: tuple[Fill, Fill]  # The marking window that the leaves have now. It keeps its width.
    lowest_percent: Fill = 5  # The window stays above this.
    highest_percent: Fill = 90  # The window stays below this.
    step_percent: Annotated[int, Field(ge=1, le=50)] = 5  # The smallest move.
    pauses_per_second: Level = 1  # Trouble begins here, on a leaf's median NIC.
    drops_per_million: Level = 0.1  # Trouble also begins here.

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        low, high = self.window_percent
        if not self.lowest_percent <= low < high <= self.highest_percent:
            raise ValueError("window_percent must rise, and lie within lowest_percent and highest_percent")
        return self


class FlowletTuning(Section):
    inactivity_us: Interval  # The interval that the leaves have now. Its smallest move is a factor of 1.26.
    shortest_us: Interval = 16  # The shortest interval to try.
    longest_us: Interval = 2048  # The longest.
    reordered_per_million: Level = 5  # Trouble begins here.

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if not self.shortest_us <= self.inactivity_us <= self.longest_us:
            raise ValueError("inactivity_us must lie within shortest_us and longest_us")
        return self


class Tuning(Section):
    ecn: EcnTuning | None = None
    flowlet: FlowletTuning | None = None
    # Shell-style patterns for the leaves to tune.
    leaves: Annotated[list[Name], Field(max_length=1000)] = ["*"]

    loaded_gigabits: Level = 1  # A NIC that moves less, both ways together, is ignored.
    trouble_seconds: Seconds = 20  # Trouble must last this long, and for two samples.
    # Traffic counts again this long after a change is done.
    settle_seconds: Annotated[float, Field(ge=0, le=3600)] = 5
    # A setting is good after this long without trouble.
    calm_seconds: Annotated[float, Field(gt=0, le=3600)] = 60
    # The wait after a failed try, or a failed or expired action. It doubles up to eightfold.
    retry_seconds: Seconds = 600
    hold_seconds: Seconds = 1800  # The pause after a rejection, an undo or a cure that was rolled back.
    # A step that costs this much throughput is rolled back.
    worse_percent: Annotated[float, Field(gt=0, lt=100)] = 10
    # A change in throughput that ends the wait for a retry.
    workload_change_percent: Annotated[float, Field(gt=0, lt=100)] = 25

    def covers(self, leaf: str) -> bool:
        return any(fnmatchcase(leaf, pattern) for pattern in self.leaves)
