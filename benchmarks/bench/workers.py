"""Two workers share the partitions, and must find what one plain loop finds."""

from typing import Any

from benchmarks.harness import generated_fleet, metrics, own_kafka, steps, wait_until, worker
from infra.kafka.broker import free_port
from racksense.kafka.sending import Sender
from racksense.processors.pipeline import Pipeline
from racksense.schemas.findings import Incident
from racksense.schemas.topics import INCIDENTS, TELEMETRY
from tests.processes import topic_records

_STEPS = 35  # long enough for every fault to mature


def two_workers(gpus: int) -> dict[str, Any]:
    records, pipeline = list(steps(generated_fleet(gpus), _STEPS)), Pipeline()
    outputs = (output for record in records for output in pipeline.feed(record))
    expected = {repr(output) for output in outputs if isinstance(output, Incident)}
    ports = [free_port(), free_port()]

    def shares() -> list[int]:
        lags = ([each for each in metrics(port) if each.name == "racksense_lag_seconds"] for port in ports)
        return [sum(lag.labels["topic"].endswith(TELEMETRY.name) for lag in each) for each in lags]

    with own_kafka() as kafka, worker(kafka, ports[0]), worker(kafka, ports[1]):
        wait_until(lambda: all(now := shares()) and sum(now) == kafka.detector_partitions, 120)
        sender = Sender(kafka)
        for record in records:
            sender.send(record)
        sender.flush()

        def found() -> set[str]:
            return {repr(incident) for incident in topic_records(kafka, INCIDENTS)}

        def judged() -> float:
            samples = (each for port in ports for each in metrics(port))
            return sum(each.value for each in samples if each.name == "racksense_gpu_samples_total")

        sent = sum(len(reading.gpus) for record in records for reading in getattr(record, "readings", ()))
        wait_until(lambda: judged() >= sent and len(found()) >= len(expected), 120)
        same = bool(expected) and found() == expected
        return {"gpus": gpus, "partitions": shares(), "revisions": len(expected), "same": same}
