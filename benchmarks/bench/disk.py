"""Bytes on disk for each GPU sample: the same two hours in both stores, fully compacted."""

import subprocess
from pathlib import Path

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.messages import Messages
from benchmarks.bench.prometheus import Pages
from benchmarks.harness import START_MS, scratch
from racksense.config.history import HistoryConfig
from racksense.schemas.batches import decode_batch
from racksense.schemas.framing import Codec
from racksense.sinks.history import History

_BLOCK_MS = 7_200_000  # one block of Prometheus's


def disk(shape: Shape) -> dict[str, float]:
    times_ms = range(START_MS, START_MS + _BLOCK_MS, shape.interval_seconds * 1000)
    with scratch() as folder:
        sizes = _history(shape, times_ms, folder) | {"prometheus": _prometheus(shape, times_ms, folder)}
    return {"gpus": shape.gpus} | {name: size / shape.gpus / len(times_ms) for name, size in sizes.items()}


def _history(shape: Shape, times_ms: range, folder: Path) -> dict[str, int]:
    messages, sizes = Messages(Fleet(shape)), {}
    encoded = [message for time_ms in times_ms for _, _, message in messages.round(time_ms)]
    with History.open(HistoryConfig(), folder) as history:
        history.load("fleet", 0, 0, decode_batch(Codec(), encoded))
        history.flush()
        for name, suffix in {"raw": "", "minutes": "_1m", "hours": "_1h"}.items():
            table = f"stored_gpu_samples{suffix}"
            history.free_sql(f"OPTIMIZE TABLE {table} FINAL", write=True)
            size = f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = '{table}'"
            sizes[name] = history.query(size).rows[0][0]
    return sizes


def _prometheus(shape: Shape, times_ms: range, folder: Path) -> int:
    fleet = Fleet(shape)
    pages = Pages(fleet)
    with (folder / "samples.txt").open("wb") as file:
        for time_ms in times_ms:
            for host in range(len(fleet.hosts)):
                file.write(pages.page(host).replace(b"\n", b" %d\n" % (time_ms // 1000)))
            pages.advance()
        file.write(b"# EOF\n")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples.txt", "blocks"]
    subprocess.run(backfill, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return sum(path.stat().st_size for path in (folder / "blocks").rglob("*") if path.is_file())
