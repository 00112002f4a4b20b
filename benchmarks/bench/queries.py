"""The functions behind the console's overview and one GPU's 30 days, with nothing cached."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from benchmarks.filling import add_samples, add_statuses, gpu_id, writer
from benchmarks.harness import scratch
from racksense.api.backend import Backend
from racksense.api.routes.devices import show_series
from racksense.api.routes.overview import show_overview
from racksense.config import Config
from racksense.monitoring import Vitals
from racksense.queries.explorer.series import SeriesFilter
from racksense.queries.models import FleetFilter
from racksense.sinks.history import History
from racksense.sinks.history.layout import stored_tables
from racksense.times import moment_of

DAYS = 30

_STEPS_A_DAY = 8640
_WATCHED = gpu_id(3)
_ONE_GPU = f"run = 'live' AND host = 'n00000' AND gpu = '{_WATCHED}'"
_FROM_SAMPLES = f"""
    SELECT toUnixTimestamp(toStartOfInterval(time, INTERVAL {{step:UInt32}} SECOND)) * 1000 AS step,
        avg(temperature_celsius), max(temperature_celsius), avg(utilization_percent), avg(power_watts)
    FROM gpu_samples WHERE {_ONE_GPU} GROUP BY step ORDER BY step"""


def queries(old_gpus: int, gpus: int, steps: int, when_filled: Callable[[], object]) -> dict[str, Any]:
    """`old_gpus` have 30 days at 10 s, and the whole fleet of `gpus` then has `steps` samples each."""
    with scratch() as folder:
        config, started = Config(data_dir=folder), time.monotonic()
        today = int(time.time()) // 86_400 * 86_400
        with writer(config) as client:
            _fill(client, old_gpus, gpus, steps, today)
        fill_seconds = time.monotonic() - started
        when_filled()
        with History.open(config.history, folder) as history:
            counts = {
                history.query(f"SELECT {count} FROM stored_gpu_samples{suffix}").rows[0][0]
                for count, suffix in (("count()", ""), ("sum(samples)", "_1m"), ("sum(samples)", "_1h"))
            }
            backend = Backend(config, Vitals("history"), clock_ms=lambda: (today + steps * 10) * 1000)
            backend.attach(history)
            month = SeriesFilter(gpu=_WATCHED, since=moment_of((today - DAYS * 86_400) * 1000))
            overview, overview_times = _timed(backend, partial(show_overview, backend, FleetFilter()))
            series, rollup_times = _timed(backend, partial(show_series, backend, month))
            step = {"step": series.step_seconds}
            raw, raw_times = _timed(backend, partial(history.query, _FROM_SAMPLES, step))
    heat = series.curves["temperature_celsius"]
    peaks_agree = list(zip(heat.times_ms, heat.highs, strict=True)) == [(row[0], row[2]) for row in raw.rows]
    is_whole = len(raw.rows) * series.step_seconds >= DAYS * 86_400 and overview.gpus == gpus
    # Only the whole fleet's draw, at 440 W or more each, comes to this.
    if len(counts) > 1 or not peaks_agree or not is_whole or (overview.power_watts or 0) < 440 * gpus:
        seen = f"{counts} samples, {overview.gpus} GPUs, {len(heat.times_ms)} and {len(raw.rows)} steps"
        raise SystemExit(f"the rollups, the samples and the overview don't agree: {seen}")
    times = {"overview": overview_times, "from_rollups": rollup_times, "from_samples": raw_times}
    return {"samples": counts.pop(), "gpus": gpus, "fill_seconds": fill_seconds} | times


def _fill(client: Any, old_gpus: int, gpus: int, steps: int, today: int) -> None:
    tables = stored_tables(client)
    add_samples(client, "old", old_gpus, _STEPS_A_DAY, today - 86_400)
    # That day is copied to the days before it, rollups and all.
    for name in ("gpu_samples", "gpu_samples_1m", "gpu_samples_1h"):
        moments = [column for column in ("time", "loaded", "loaded_on") if column in tables[name].columns]
        for days in range(1, DAYS):
            shifted = ", ".join(f"{column} - INTERVAL {days} DAY AS {column}" for column in moments)
            client.command(f"""
                INSERT INTO stored_{name} SELECT * REPLACE ({shifted})
                FROM (SELECT * FROM stored_{name} WHERE time >= toDateTime({today - 86_400}))""")
    add_samples(client, "new", gpus, steps, today)
    add_statuses(client, gpus, today)


def _timed(backend: Backend, query: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    seconds = []
    for _ in range(3):
        backend.answers.clear()
        started = time.monotonic()
        answer = query()
        seconds.append(time.monotonic() - started)
    return answer, {"median_seconds": median(seconds), "worst_seconds": max(seconds)}
