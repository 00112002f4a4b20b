"""The cost of loading: python -m tests.sinks.history.measure HOSTS ROUNDS_PER_BATCH BATCHES"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from racksense.config.history import HistoryConfig
from racksense.sinks.history import History
from tests.sinks.history.fleet import message, noisy_rounds


def measure(hosts, rounds_per_batch, batches):
    rounds, samples = noisy_rounds(hosts), hosts * 8 * rounds_per_batch * batches
    with tempfile.TemporaryDirectory() as folder, History.open(HistoryConfig(), Path(folder)) as history:
        history.load("warm-up", 0, 0, [message(0, run="warm-up")])
        started, generating = time.process_time(), 0
        for offset in range(batches):
            before = time.thread_time()
            records = [record for _ in range(rounds_per_batch) for record in next(rounds)]
            generating += time.thread_time() - before
            history.load("fleet", offset, offset, records)
        history.flush()
        print(f"{(time.process_time() - started - generating) / samples * 1e6:.1f} µs of CPU per GPU sample")
        print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB at the peak")
        for table in ("stored_gpu_samples", "stored_gpu_samples_1m", "stored_gpu_samples_1h"):
            history.free_sql(f"OPTIMIZE TABLE {table} FINAL", write=True)
            size = history.query(
                f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = '{table}'"
            )
            print(f"{size.rows[0][0] / samples:.1f} bytes per GPU sample in {table}")


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:]))
