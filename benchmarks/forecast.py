"""The guard's forecast on public traces: python -m benchmarks.forecast FOLDER

FOLDER holds the traces, and defaults to traces/ in $RACKSENSE_SAMPLES. Few of them reach 85 °C, so every
whole degree that a GPU crosses or comes close to also takes its turn as the threshold.
"""

import argparse
import math
import os
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from racksense.config.guard import GuardSettings
from racksense.guard.forecast import Forecast
from racksense.producers.files import ReadOptions, open_recording
from racksense.schemas.telemetry import Telemetry

SETTINGS = GuardSettings()
# An alarm is true if the crossing follows within this time.
DUE_SECONDS = 2 * SETTINGS.forecast_seconds
LOWEST_THRESHOLD_CELSIUS = 50
NEAR_MISS_CELSIUS = 3

Series = list[tuple[float, float]]


class StraightLine(Forecast):
    """For comparison: the same, without the levelling off."""

    def _project(self, headroom: float, rise: float, earlier_rise: float) -> float:
        return headroom / rise


@dataclass
class Score:
    crossings: int = 0
    alarms: int = 0
    false_alarms: int = 0
    hours: float = 0
    leads_seconds: list[float] = field(default_factory=list)

    def add(self, series: Series, threshold: float, forecast: Forecast) -> None:
        """As in the guard, a threshold once crossed counts again after the hysteresis and the hold."""
        pending: list[float] = []
        armed, warm_at = series[0][1] < threshold, series[0][0]
        for now, celsius in series:
            if forecast.warning(now, celsius, threshold if armed else -math.inf) is not None:
                pending.append(now)
                self.alarms += 1
            if armed and celsius >= threshold:
                leads = [now - time for time in pending if now - time <= DUE_SECONDS]
                self.crossings += 1
                self.leads_seconds += leads[:1]
                self.false_alarms += len(pending) - len(leads)
                armed, pending = False, []
            if celsius > threshold - SETTINGS.hysteresis_celsius:
                warm_at = now
            armed = armed or now - warm_at >= SETTINGS.hold_seconds
        self.false_alarms += len(pending)
        self.hours += (series[-1][0] - series[0][0]) / 3600

    def row(self, *labels: str) -> str:
        leads = self.leads_seconds
        lead = f"{statistics.median(leads):.0f} s ({min(leads):.0f} to {max(leads):.0f})" if leads else "-"
        false = f"{self.false_alarms} of {self.alarms}"
        cells = [
            *labels,
            f"{len(leads)} of {self.crossings}",
            lead,
            false,
            f"{self.false_alarms / self.hours:.2f}",
        ]
        return f"| {' | '.join(cells)} |"


def read_series(path: Path) -> list[Series]:
    by_gpu: dict[str, Series] = defaultdict(list)
    with open_recording([path], ReadOptions(host="trace", start_ms=1_700_000_000_000)) as recording:
        for record in recording.records("forecast"):
            for reading in record.readings if isinstance(record, Telemetry) else ():
                for gpu in reading.gpus:
                    if gpu.temperature_celsius is not None:
                        by_gpu[gpu.id].append((reading.time_ms / 1000, gpu.temperature_celsius))
    return list(by_gpu.values())


def thresholds(series: Series) -> range:
    return range(LOWEST_THRESHOLD_CELSIUS, int(max(celsius for _, celsius in series)) + NEAR_MISS_CELSIUS + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(os.getenv("RACKSENSE_SAMPLES", ""), "traces")
    )
    if not (paths := sorted(parser.parse_args().folder.glob("*.csv"))):
        parser.error("there is no .csv file in the folder")
    print("| Trace | Thresholds | Crossings foretold | Median lead | False alarms | Per GPU-hour |")
    print("|---|---|---|---|---|---|")
    at_tier, swept, straight = Score(), Score(), Score()
    for path in paths:
        own, gpus = Score(), read_series(path)
        for series in gpus:
            at_tier.add(series, SETTINGS.tiers_celsius[0], Forecast(SETTINGS.forecast_seconds))
            for threshold in thresholds(series):
                for score, kind in ((own, Forecast), (swept, Forecast), (straight, StraightLine)):
                    score.add(series, threshold, kind(SETTINGS.forecast_seconds))
        highest = max(thresholds(series).stop for series in gpus) - 1
        print(own.row(path.stem, f"{LOWEST_THRESHOLD_CELSIUS} to {highest} °C"))
    print(swept.row("All", "as above"))
    print(straight.row("All, by a straight line", "as above"))
    print(at_tier.row(f"All ({at_tier.hours:.1f} GPU-hours)", f"{SETTINGS.tiers_celsius[0]:g} °C alone"))


if __name__ == "__main__":
    main()
