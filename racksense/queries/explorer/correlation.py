"""One metric against another."""

import math
from typing import Literal, TypeAlias

from racksense.queries.explorer.scope import Scope, ScopeFilter
from racksense.queries.metrics import GPU_GAUGES
from racksense.queries.models import Model
from racksense.queries.reader import Reader

MAX_POINTS = 1000

MetricName: TypeAlias = Literal[tuple(GPU_GAUGES)]  # type: ignore[valid-type]


class CorrelationFilter(ScopeFilter):
    x: MetricName
    y: MetricName


class Correlation(Model):
    pairs: int
    """Samples, or rollups of one GPU, that have both."""
    coefficient: float | None
    """Pearson's, over all of them. Null where a metric stood still."""
    x: list[float]
    """At most 1,000 of them, drawn at random."""
    y: list[float]


def correlation_of(reader: Reader, asked: CorrelationFilter) -> Correlation:
    scope = Scope.of(reader, asked)
    query = scope.query()
    x, y = (GPU_GAUGES[name].of_row(scope.grain) for name in (asked.x, asked.y))
    (row,) = query.select(f"""
        SELECT count() AS pairs,
            if(min(x) < max(x) AND min(y) < max(y), corrStable(x, y), nan) AS coefficient,
            groupArraySample({MAX_POINTS}, 1)((round(x, 2), round(y, 2))) AS points
        FROM (
            SELECT assumeNotNull({x}) AS x, assumeNotNull({y}) AS y FROM {scope.table("gpu")}
            WHERE {query.take()} AND {x} + {y} IS NOT NULL
        )""")
    return Correlation(
        pairs=row["pairs"],
        coefficient=round(row["coefficient"], 3) if math.isfinite(row["coefficient"]) else None,
        x=[point[0] for point in row["points"]],
        y=[point[1] for point in row["points"]],
    )
