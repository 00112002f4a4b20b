"""GPU samples per CPU-second, and memory, of both runners: python -m benchmarks.throughput"""

import argparse
import signal
import time

import psutil

from benchmarks.harness import cpu_seconds, generated_fleet, own_kafka, steps, wait_until_current, worker
from racksense.kafka.sending import Sender
from racksense.processors.pipeline import Pipeline
from racksense.schemas.findings import Incident
from racksense.schemas.framing import encode
from racksense.schemas.topics import INCIDENTS, TELEMETRY
from tests.processes import topic_records

WARM_UP_STEPS = 3


def in_process(gpus: int, count: int) -> tuple[float, float, set[str]]:
    fleet, pipeline, incidents, seconds = generated_fleet(gpus), Pipeline(), set(), 0.0
    for step in range(WARM_UP_STEPS + count):
        records = list(steps(fleet, 1))
        started = time.process_time()
        outputs = [output for record in records for output in pipeline.feed(record)]
        seconds += time.process_time() - started if step >= WARM_UP_STEPS else 0
        incidents |= {output.id for output in outputs if isinstance(output, Incident)}
    return seconds, psutil.Process().memory_info().rss, incidents


def faust(gpus: int, count: int) -> tuple[float, float, set[str]]:
    fleet = generated_fleet(gpus)
    with own_kafka() as kafka, worker(kafka) as process:
        sender = Sender(kafka)
        for record in steps(fleet, WARM_UP_STEPS):
            sender.send(record)
        sender.flush()
        wait_until_current(kafka)
        # Generated beforehand and sent while the worker is paused, so that the two never share the cores.
        encoded = [(getattr(record, "source", None), encode(record)) for record in steps(fleet, count)]
        before = cpu_seconds(process)
        process.send_signal(signal.SIGSTOP)
        for source, message in encoded:
            for partition in [-1] if source else range(kafka.detector_partitions):
                sender.send_bytes(TELEMETRY, source, message, partition)
        sender.flush()
        process.send_signal(signal.SIGCONT)
        wait_until_current(kafka)
        seconds = cpu_seconds(process) - before
        return (
            seconds,
            process.memory_info().rss,
            {incident.id for incident in topic_records(kafka, INCIDENTS)},
        )


def compare(gpus: int, count: int) -> dict[str, dict[str, float]]:
    figures, found = {}, []
    for measure in (in_process, faust):
        seconds, rss, incidents = measure(gpus, count)
        rate = gpus * count / seconds
        figures[measure.__name__] = {
            "samples_per_cpu_second": rate,
            "mib": rss / 2**20,
            "incidents": len(incidents),
        }
        found.append(incidents)
    if found[0] != found[1]:
        raise SystemExit("the runners found different incidents")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=60, help="samples of each GPU, 10 s apart")
    options = parser.parse_args()
    line = "{samples_per_cpu_second:9,.0f} samples per CPU-second {mib:5.0f} MiB {incidents} incidents"
    for name, figures in compare(options.gpus, options.steps).items():
        print(f"{name:10}", line.format(**figures))


if __name__ == "__main__":
    main()
