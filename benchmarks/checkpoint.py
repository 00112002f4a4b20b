"""Checkpoint and restore with the state of a large fleet: python -m benchmarks.checkpoint

A worker is killed in the middle of a hot spell. Its successor must restore the checkpoints and raise
every hot GPU's status at the moment that an undisturbed run does.
"""

import argparse
import time

from benchmarks.harness import RUN, generated_fleet, own_kafka, steps, wait_until, wait_until_current, worker
from racksense.kafka.checkpoints import Checkpoints
from racksense.kafka.reading import Reader
from racksense.kafka.sending import Sender
from racksense.processors.detection.detector import DetectorState
from racksense.processors.pipeline import Pipeline
from racksense.processors.state import dump_state, load_state
from racksense.schemas.findings import Status
from racksense.schemas.topics import DETECTOR_STATE, STATUS, TELEMETRY
from tests.processes import topic_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=100_000)
    fleet, undisturbed, expected = generated_fleet(parser.parse_args().gpus), Pipeline(), set()

    with own_kafka() as kafka:
        sender = Sender(kafka)
        store = Checkpoints(kafka, DETECTOR_STATE, sender)
        partitions = range(kafka.detector_partitions)

        def publish(count: int) -> None:
            for record in steps(fleet, count):
                sender.send(record)
                expected.update(repr(each) for each in undisturbed.feed(record) if isinstance(each, Status))
            sender.flush()

        with worker(kafka):
            publish(10)
            with Reader(kafka, TELEMETRY) as reader:
                ends = [reader.bounds(partition)[1] for partition in partitions]
            wait_until(lambda: all((store.load(n) or (0,))[0] >= ends[n] for n in partitions))
            publish(1)  # The last checkpoint now lags behind what was acknowledged.
            wait_until_current(kafka)

        started = time.monotonic()
        stored = [store.load(partition).state for partition in partitions]
        states = [load_state(state, DetectorState) for state in stored]
        restore_seconds, started = time.monotonic() - started, time.process_time()
        for state in states:
            dump_state(state)
        dump_seconds = time.process_time() - started
        gpus = sum(len(each.host.slots.gpus) for state in states for each in state.runs[RUN].sources.values())
        print(f"state of {gpus:,} GPUs: {sum(map(len, stored)) / 2**20:.1f} MiB before compression")
        print(
            f"serialised in {dump_seconds:.2f} CPU-s; read from Kafka and restored in {restore_seconds:.1f} s"
        )

        publish(1)
        started = time.monotonic()
        with worker(kafka) as successor:
            wait_until_current(kafka)
            print(f"a new worker was current {time.monotonic() - started:.0f} s after its start")
            before = len(expected)
            publish(8)
            wait_until_current(kafka)
            print(f"it holds {successor.memory_info().rss / 2**20:.0f} MiB")
        if {repr(status) for status in topic_records(kafka, STATUS)} != expected or len(expected) == before:
            raise SystemExit(
                "the statuses differ from an undisturbed run's, or none changed after the restart"
            )
        print(
            f"{len(expected):,} statuses as in an undisturbed run, {len(expected) - before} after the restart"
        )


if __name__ == "__main__":
    main()
