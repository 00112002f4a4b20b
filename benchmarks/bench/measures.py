"""Each measure with its sizes. It yields its figures as soon as it has them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from benchmarks import throughput
from benchmarks.bench.agent import agent
from benchmarks.bench.beside import beside
from benchmarks.bench.disk import disk
from benchmarks.bench.fleet import Shape
from benchmarks.bench.holding import hold, predicted_gpus
from benchmarks.bench.latency import latency
from benchmarks.bench.queries import queries
from benchmarks.bench.workers import two_workers

Figures = Iterator[dict[str, Any]]
_T = TypeVar("_T")


@dataclass
class Measures:
    quick: bool
    gpus: int | None  # in place of a live measure's own size
    earlier: dict[str, Any]
    wait_for_quiet: Callable[[], object]

    def cpu_1s(self) -> Figures:
        yield beside(Shape(self._fleet(5000, 504), 1), *self._times(60), also_a_tenth=False)

    def cpu_1s_by_5(self) -> Figures:
        shape = Shape(self._fleet(5000, 504), 1, readings_per_message=5)
        yield beside(shape, *self._times(60), also_a_tenth=False)

    def cpu_10s(self) -> Figures:
        yield beside(Shape(self._fleet(40_000, 504), 10), *self._times(60), also_a_tenth=True)

    def latency(self) -> Figures:
        shape = Shape(self._fleet(10_000, 1000), 10, nics=True)
        yield from latency(shape, *self._times(60), trips=self._size(50, 10))

    def hold(self) -> Figures:
        yield from hold(Shape(self._fleet(100_000, 2000), 10, nics=True), *self._times(600), restart=True)

    def largest(self) -> Figures:
        if not self.gpus and "cpu_1s" not in self.earlier:
            raise SystemExit("`largest` takes its size from `cpu_1s`: run that first, or give --gpus")
        gpus = self.gpus or predicted_gpus(self.earlier["cpu_1s"]["racksense"], len(os.sched_getaffinity(0)))
        yield from hold(Shape(self._size(gpus, 1000), 1), *self._size((10, 30), (3, 10)), restart=False)

    def queries(self) -> Figures:
        yield queries(*self._size((384, 100_000, 6), (8, 1000, 6)), self.wait_for_quiet)

    def disk(self) -> Figures:
        yield disk(Shape(self._size(96, 8), 10))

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

    def _times(self, seconds: float) -> tuple[float, float]:
        """The warm-up, which the broker's compiler needs, and the time that is measured."""
        return self._size((100, seconds), (5, 10))
