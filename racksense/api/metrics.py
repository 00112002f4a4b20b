"""What can be read from samples and their rollups, as SQL that is the same for each of those tables."""

from datetime import timedelta
from typing import NamedTuple

from racksense.schemas.catalog.fields import shown_in
from racksense.schemas.telemetry import GpuSample


class Grain(NamedTuple):
    suffix: str  # of the tables' names
    seconds: int  # that one row covers
    kept: timedelta  # by default


SAMPLES = Grain("", 1, timedelta(days=30))
MINUTES = Grain("_1m", 60, timedelta(days=90))
HOURS = Grain("_1h", 3600, timedelta.max)


class Gauge(NamedTuple):
    column: str
    of: str | None = None  # the column that it is shown as a percentage of
    has_peaks: bool = True

    def total(self, grain: Grain) -> str:
        return self._scaled(grain, "_sum")

    def weight(self, grain: Grain) -> str:
        """How many values a row's total holds."""
        known = f"isNotNull({self.total(grain)})"
        return known if grain is SAMPLES else f"{known} * {self.column}_count"

    def of_row(self, grain: Grain) -> str:
        return f"{self.total(grain)} / nullIf({self.weight(grain)}, 0)"

    def mean(self, grain: Grain) -> str:
        return f"sum({self.total(grain)}) / nullIf(sum({self.weight(grain)}), 0)"

    def lowest(self, grain: Grain) -> str:
        return f"min({self._scaled(grain, '_min')})" if self.has_peaks else "NULL"

    def highest(self, grain: Grain) -> str:
        return f"max({self._scaled(grain, '_max')})" if self.has_peaks else "NULL"

    def _scaled(self, grain: Grain, statistic: str) -> str:
        value = f"toFloat64({column(self.column, grain, statistic)})"
        return f"{value} * 100 / nullIf({column(self.of, grain)}, 0)" if self.of else value


def gauges_of(record: type) -> dict[str, Gauge]:
    """The explorer's metrics whose rollups keep a mean."""
    return {
        shown.name: Gauge(shown.field.name, shown.metric.of or None, {"min", "max"} <= {*shown.field.rollup})
        for shown in shown_in("explorer", record)
        if "mean" in shown.field.rollup
    }


GPU_GAUGES = gauges_of(GpuSample)


def column(name: str, grain: Grain, statistic: str = "_max") -> str:
    return name if grain is SAMPLES else name + statistic


def ecc_counters(grain: Grain, where: str) -> str:
    """Rows for `ecc_errors`. Lifetime counters serve where a source has no volatile ones."""
    counters = ", ".join(
        f"ifNull({column(f'ecc_{kind}_volatile', grain, end)}, {column(f'ecc_{kind}_aggregate', grain, end)})"
        f" AS {kind}{end}"
        for kind in ("sbe", "dbe")
        for end in ("_min", "_max")
    )
    return f"SELECT host, gpu, time, {counters} FROM stored_gpu_samples{grain.suffix} WHERE {where}"


def ecc_errors(counters: str) -> str:
    """Rows of `time`, `gpu`, and the `sbe` and `dbe` errors that were new then.

    A counter's first value is only a baseline, and so is its value after a drop.
    """
    rises = ", ".join(
        f"""ifNull({kind}_high - if({kind}_high >= (anyLast({kind}_high) OVER earlier AS {kind}_before),
            {kind}_before, {kind}_low), 0) AS {kind}"""
        for kind in ("sbe", "dbe")
    )
    return f"""(
        SELECT time, gpu, {rises} FROM (
            SELECT host, gpu, time, min(sbe_min) AS sbe_low, max(sbe_max) AS sbe_high,
                min(dbe_min) AS dbe_low, max(dbe_max) AS dbe_high
            FROM ({counters}) WHERE gpu IN (SELECT gpu FROM ({counters}) WHERE sbe_max > 0 OR dbe_max > 0)
            GROUP BY host, gpu, time
        )
        WINDOW earlier AS (PARTITION BY host, gpu ORDER BY time
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    )"""
