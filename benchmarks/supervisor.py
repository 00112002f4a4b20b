"""What one turn of the supervisor costs: python -m benchmarks.supervisor [--gpus N] [--days N]

The history is made up. One GPU in 100 gathers ECC errors every hour, each changes status ten times a day,
one in 200 runs hot each day, and each host in 20 has an Xid a day.
"""

import argparse
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.filling import CLUSTER, GPU_COLUMNS, writer
from racksense.config import Config
from racksense.services.supervisor import Supervisor
from racksense.sinks.history.store import BOUNDS

_START = 1_772_323_200


def fill(client: Any, gpus: int, days: int) -> None:
    for day in range(days):
        start = _START + day * 86_400
        client.command(f"""
            INSERT INTO stored_gpu_samples_1h (run, time, cluster, host, gpu, `index`, samples,
                ecc_sbe_volatile_min, ecc_sbe_volatile_max, ecc_dbe_volatile_min, ecc_dbe_volatile_max,
                remapped_rows_correctable_max, remapped_rows_uncorrectable_max, loaded_on)
            WITH intDiv(number, 24) AS n, {day} * 24 + number % 24 AS hour, (n % 100 = 3) * 10 AS rate
            SELECT 'live', {_START} + hour * 3600, '{CLUSTER}', {GPU_COLUMNS}, 360,
                rate * hour, rate * (hour + 1), 0, 0, 0, 0, today()
            FROM numbers({gpus * 24})""")
        client.command(f"""
            INSERT INTO stored_statuses
                (run, time, cluster, host, gpu, `index`, status, reasons, revision, loaded)
            WITH intDiv(number, 10) AS n, number % 10 AS change,
                change = 5 AND cityHash64(n, {day}) % 200 = 0 AS hot
            SELECT 'live', toDateTime({start} + change * 8000), '{CLUSTER}', {GPU_COLUMNS},
                multiIf(hot, 'critical', change % 2, 'idle', 'active'), if(hot, ['temperature'], []),
                ({day} * 10 + change) * 8 + n % 8, now()
            FROM numbers({gpus * 10})""")
        client.command(f"""
            INSERT INTO stored_events (run, time, cluster, host, gpu, instance, kind, code, revision, loaded)
            WITH number * 160 AS n
            SELECT 'live', toDateTime({start}), '{CLUSTER}', {GPU_COLUMNS}, 'xid', 79, {day}, now()
            FROM numbers({gpus // 160})""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = Config(data_dir=Path(folder))
        with writer(config) as client:
            fill(client, options.gpus, options.days)
            client.command("SYSTEM STOP MERGES")  # They would count as the turn's work.
            measure(config, client, (_START + options.days * 86_400) * 1000)


def measure(config: Config, client: Any, now_ms: int) -> None:
    query_seconds = []

    def select(query: str, parameters: Mapping[str, object]) -> list[dict[str, Any]]:
        started = time.monotonic()
        rows = list(client.query(query + BOUNDS, dict(parameters)).named_results())
        query_seconds.append(time.monotonic() - started)
        return rows

    started = time.process_time()
    report = Supervisor(config, select, "live", lambda: now_ms).report()
    print(
        f"{time.process_time() - started:.1f} CPU-seconds to rank {len(report.hosts):,} hosts with evidence; "
        f"the longest of {len(query_seconds)} queries took {max(query_seconds):.1f} s"
    )


if __name__ == "__main__":
    main()
