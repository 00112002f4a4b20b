"""The answers to /metrics and /healthz, whichever server gives them."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from racksense.monitoring.vitals import Vitals

_FAMILIES = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily}


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


def metrics(vitals: Vitals) -> Answer:
    registry = CollectorRegistry()
    registry.register(_VitalsCollector(vitals))
    ProcessCollector(registry=registry)
    return Answer(200, "text/plain; version=0.0.4; charset=utf-8", generate_latest(registry))


def health(vitals: Vitals) -> Answer:
    found = vitals.health()
    body = json.dumps({"role": vitals.role, **found._asdict()}).encode()
    return Answer(200 if found.status == "ok" else 503, "application/json", body)


class _VitalsCollector(Collector):
    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals

    def collect(self) -> Iterator[Metric]:
        for metric, series in self._vitals.read():
            family = _FAMILIES[metric.kind](metric.name, metric.meaning, labels=metric.labels)
            for labels, value in sorted(series.items()):
                family.add_metric(labels, value)
            yield family
