"""From a sample to its status, and from a breaker's trip to its ticket, under a fleet's load."""

import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.bench.fleet import Shape
from benchmarks.bench.load import publishing
from benchmarks.bench.messages import CLUSTER
from benchmarks.bench.servers import Servers, racksense_servers, summarise
from racksense.config.kafka import KafkaConfig
from racksense.kafka.clients import new_codec
from racksense.kafka.reading import Reader
from racksense.kafka.receiving import open_envelopes
from racksense.kafka.sending import Sender
from racksense.schemas.facility import BankSample
from racksense.schemas.telemetry import LIVE, Reading, Telemetry
from racksense.schemas.topics import STATUS
from racksense.times import now_ms

# No divisor of the ticks' second, so that trips fall at every point between two of them.
_TRIP_GAP_SECONDS = 0.23
_TICKET_PATIENCE_SECONDS = 30


def latency(
    shape: Shape, warm_up_seconds: float, seconds: float, requests: int, trips: int
) -> Iterator[dict[str, Any]]:
    with racksense_servers(requests) as servers, publishing(servers.kafka, shape) as load:
        time.sleep(warm_up_seconds)
        stop = threading.Event()
        with ThreadPoolExecutor() as pool:
            delays = pool.submit(_status_delays, servers.kafka, stop)
            try:
                cost = summarise(servers.watch(load, seconds))
            finally:
                stop.set()
        yield {"gpus": shape.gpus, "status": _percentiles(delays.result())} | cost
        delays = _ticket_delays(servers, trips)
        yield {"trip": _percentiles(delays) | {"without_ticket": trips - len(delays)}}


def _status_delays(kafka: KafkaConfig, stop: threading.Event) -> list[float]:
    """A job's start or end changes the status at once, and that status bears its sample's time."""
    delays, codec = [], new_codec(kafka)
    with Reader(kafka, STATUS) as reader:
        reader.start({number: reader.bounds(number)[1] for number in range(kafka.partitions(STATUS))})
        since_ms = now_ms()
        while not stop.is_set():
            envelopes, arrived_ms = reader.poll(0.02), now_ms()
            for status in open_envelopes(codec, STATUS, envelopes):
                if status.status in ("idle", "active") and status.time_ms >= since_ms:
                    delays.append((arrived_ms - status.time_ms) / 1000)
    return delays


def _ticket_delays(servers: Servers, trips: int) -> list[float]:
    sender, start = Sender(servers.kafka), time.monotonic()
    published: dict[str, float] = {}
    delays: dict[str, float] = {}
    deadline = start + trips * _TRIP_GAP_SECONDS + _TICKET_PATIENCE_SECONDS
    while len(delays) < trips and (now := time.monotonic()) < deadline:
        if len(published) < trips and now >= start + len(published) * _TRIP_GAP_SECONDS:
            pdu = f"pdu{len(published):04}"
            published[pdu] = now
            reading = Reading(now_ms(), banks=[BankSample("1", breaker_tripped=True, current_amps=0.0)])
            sender.send(Telemetry(LIVE, CLUSTER, pdu, 1, 0, [reading], 10_000))
            sender.flush()
        for ticket in servers.standin.tickets():
            if named := re.search(r"pdu\d{4}", ticket["short_description"]):
                delays.setdefault(named[0], time.monotonic() - published[named[0]])
        time.sleep(0.02)
    return list(delays.values())


def _percentiles(seconds: list[float]) -> dict[str, float]:
    median, p99 = np.percentile(seconds, [50, 99], method="higher")
    return {"count": len(seconds), "median_seconds": median, "p99_seconds": p99}
