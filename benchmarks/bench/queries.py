"""The fleet's overview and one GPU's 30 days, over a history that is filled by INSERT ... SELECT."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from benchmarks.harness import scratch
from racksense.api.backend import Backend
from racksense.api.summary import SummaryFilter, summarise
from racksense.config import Config
from racksense.monitoring import Vitals
from racksense.sinks.history import History
from racksense.sinks.history.database import Database
from racksense.sinks.history.layout import rollup_statements, stored_tables
from racksense.sinks.history.loading import WRITER_SETTINGS

DAYS = 30

_STEPS_A_DAY = 8640
_STATUS_CHANGES = 10
_GPU = """
    concat('n', leftPad(toString(intDiv(n, 8)), 5, '0')),
    concat('GPU-', leftPad(toString(n), 36, '0')),
    n % 8"""
_ONE_GPU = f"run = 'live' AND host = 'n00000' AND gpu = 'GPU-{3:036}' AND time > now() - INTERVAL 31 DAY"
_FROM_ROLLUPS = f"""
    SELECT time, temperature_celsius_avg, temperature_celsius_max, utilization_percent_avg, power_watts_avg
    FROM gpu_samples_1h WHERE {_ONE_GPU} ORDER BY time"""
_FROM_SAMPLES = f"""
    SELECT toStartOfHour(time) AS hour, avg(temperature_celsius), max(temperature_celsius),
        avg(utilization_percent), avg(power_watts)
    FROM gpu_samples WHERE {_ONE_GPU} GROUP BY hour ORDER BY hour"""


def queries(old_gpus: int, gpus: int, steps: int, when_filled: Callable[[], object]) -> dict[str, Any]:
    """`old_gpus` have 30 days at 10 s, and the whole fleet of `gpus` then has `steps` samples each."""
    with scratch() as folder:
        config, started = Config(data_dir=folder), time.monotonic()
        History.open(config.history, folder).close()
        database = Database(config.history, folder, create=False, wait_seconds=5)
        client = database.connect(**WRITER_SETTINGS)
        _fill(client, old_gpus, gpus, steps)
        client.close()
        database.close()
        fill_seconds = time.monotonic() - started
        when_filled()
        with History.open(config.history, folder) as history:
            counts = {
                history.query(f"SELECT {count} FROM stored_gpu_samples{suffix}").rows[0][0]
                for count, suffix in (("count()", ""), ("sum(samples)", "_1m"), ("sum(samples)", "_1h"))
            }
            backend = Backend(config, Vitals("history"))
            backend.attach(history)
            overview, overview_times = _timed(partial(summarise, backend, SummaryFilter()))
            rolled, rollup_times = _timed(partial(history.query, _FROM_ROLLUPS))
            raw, raw_times = _timed(partial(history.query, _FROM_SAMPLES))
    peaks = [[(row[0], row[2]) for row in result.rows] for result in (rolled, raw)]
    if len(counts) > 1 or overview.gpus != gpus or peaks[0] != peaks[1] or len(raw.rows) < DAYS * 24:
        seen = f"{counts} samples, {overview.gpus} GPUs, {len(rolled.rows)} and {len(raw.rows)} hours"
        raise SystemExit(f"the rollups, the samples and the overview don't agree: {seen}")
    times = {"overview": overview_times, "from_rollups": rollup_times, "from_samples": raw_times}
    return {"samples": counts.pop(), "gpus": gpus, "fill_seconds": fill_seconds} | times


def _fill(client: Any, old_gpus: int, gpus: int, steps: int) -> None:
    tables, today = stored_tables(client), int(time.time()) // 86_400 * 86_400

    def generate(stream: str, gpus: int, steps: int, start: int) -> None:
        """In the order of the table's key, which spares ClickHouse the sorting."""
        hour = min(steps, 360)
        client.command(f"""
            INSERT INTO stored_gpu_samples (run, time, cluster, host, gpu, `index`, temperature_celsius,
                utilization_percent, power_watts, memory_used_bytes, memory_total_bytes, stream, loaded)
            WITH intDiv(number, {hour}) % {gpus} AS n,
                intDiv(number, {hour * gpus}) * {hour} + number % {hour} AS step
            SELECT 'live', toDateTime({start} + step * 10), 'bench', {_GPU}, 58 + rand(1) % 8,
                80 + rand(2) % 21, 440 + rand(3) % 240000 / 1000, 75000000000, 85000000000, '{stream}',
                toDateTime({start})
            FROM numbers({gpus * steps})""")
        for statement in rollup_statements("gpu_samples", tables).values():
            client.command(statement, {"streams": [stream], "since_ms": 0})

    generate("old", old_gpus, _STEPS_A_DAY, today - 86_400)
    # That day is copied to the days before it, rollups and all.
    for name in ("gpu_samples", "gpu_samples_1m", "gpu_samples_1h"):
        moments = [column for column in ("time", "loaded", "loaded_on") if column in tables[name].columns]
        for days in range(1, DAYS):
            shifted = ", ".join(f"{column} - INTERVAL {days} DAY AS {column}" for column in moments)
            client.command(f"""
                INSERT INTO stored_{name} SELECT * REPLACE ({shifted})
                FROM (SELECT * FROM stored_{name} WHERE time >= toDateTime({today - 86_400}))""")
    generate("new", gpus, steps, today)
    client.command(f"""
        INSERT INTO stored_statuses (run, time, cluster, host, gpu, `index`, status, revision, loaded)
        WITH number % {gpus} AS n, intDiv(number, {gpus}) AS change
        SELECT 'live', toDateTime({today} + change), 'bench', {_GPU}, if((n + change) % 2, 'idle', 'active'),
            change * 8 + n % 8, now()
        FROM numbers({gpus * _STATUS_CHANGES})""")


def _timed(query: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    seconds = []
    for _ in range(3):
        started = time.monotonic()
        answer = query()
        seconds.append(time.monotonic() - started)
    return answer, {"median_seconds": median(seconds), "worst_seconds": max(seconds)}
