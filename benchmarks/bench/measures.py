"""Each measure with its sizes. It yields its figures as soon as it has them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from benchmarks import throughput
from benchmarks.bench.agent import agent
from benchmarks.bench.beside import prometheus_side, racksense_side
from benchmarks.bench.disk import disk
from benchmarks.bench.fleet import Shape
from benchmarks.bench.holding import hold, largest
from benchmarks.bench.latency import latency
from benchmarks.bench.length import length
from benchmarks.bench.queries import queries
from benchmarks.bench.workers import two_workers

Figures = Iterator[dict[str, Any]]
_T = TypeVar("_T")


@dataclass
class Measures:
    quick: bool
    gpus: int | None  # in place of a live measure's own size
    wait_for_quiet: Callable[[], object]

    def cpu_1s(self) -> Figures:
        shape = Shape(self._fleet(8000, 504), 1)
        yield {"racksense": racksense_side(shape, *self._run(60))}
        yield {"by_five": racksense_side(replace(shape, readings_per_message=5), *self._run(60))}
        yield {"prometheus": prometheus_side(shape, *self._run(60)[:2], a_tenth=False)}

    def cpu_10s(self) -> Figures:
        shape = Shape(self._fleet(50_000, 504), 10)
        yield {"racksense": racksense_side(shape, *self._run(60))}
        yield {"prometheus": prometheus_side(shape, *self._run(60)[:2], a_tenth=True)}

    def latency(self) -> Figures:
        shape = Shape(self._fleet(10_000, 1000), 10, nics=True)
        yield from latency(shape, *self._run(60), trips=self._size(100, 10))

    def hold(self) -> Figures:
        yield from hold(Shape(self._fleet(100_000, 2000), 10, nics=True), *self._run(600))

    def largest(self) -> Figures:
        sizes = [self.gpus] if self.gpus else self._size(range(30_000, 100_001, 10_000), [1000])
        shapes = [Shape(gpus, 1, readings_per_message=5) for gpus in sizes]
        yield from largest(shapes, *self._size((15, 40), (3, 10)))

    def queries(self) -> Figures:
        yield queries(*self._size((384, 100_000, 6), (8, 1000, 6)), self.wait_for_quiet)

    def disk(self) -> Figures:
        yield disk(Shape(self._size(96, 8), 10))

    def length(self) -> Figures:
        yield length(*self._size((400, 180), (80, 20)))

    def workers(self) -> Figures:
        yield two_workers(self._size(1000, 400))

    def runners(self) -> Figures:
        yield throughput.compare(*self._size((4000, 20), (400, 10)))

    def agent(self) -> Figures:
        yield agent(*self._size((15, 60), (3, 10)))

    def _size(self, full: _T, quick: _T) -> _T:
        return quick if self.quick else full

    def _fleet(self, full: int, quick: int) -> int:
        return self.gpus or self._size(full, quick)

    def _run(self, seconds: float) -> tuple[float, float, int]:
        """Seconds of warm-up, seconds that are measured, and requests that warm the broker up beforehand."""
        return self._size((30, seconds, 200_000), (5, 10, 0))
