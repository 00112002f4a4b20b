"""Records for the history's tests."""

import random

from racksense.schemas.findings import Evidence, GpuSlot, Incident, Status
from racksense.schemas.telemetry import GpuSample, HostSample, MigSample, Reading, Telemetry

START_MS = 1_678_060_800_000  # 2023-03-06T00:00:00Z


def message(sequence, host="n01", run="live", **values):
    """Two GPUs, one of them with a MIG instance, and the host; a message every 10 s."""
    values = {"temperature_celsius": 40.0 + sequence % 7} | values
    gpus = [GpuSample(f"GPU-{host}-{index}", index, **values) for index in range(2)]
    gpus[1].instances = [MigSample(1, "1g.10gb", 50.0)]
    reading = Reading(START_MS + sequence * 10_000, gpus, HostSample(cpu_percent=12.5))
    return Telemetry(run, "c1", host, 1, sequence, [reading], 10_000)


def status(revision, name="active", host="n01", time_ms=START_MS):
    return Status("live", time_ms, "c1", host, f"GPU-{host}-0", 0, None, name, [], revision)


def incident(revision, action="open", time_ms=START_MS):
    return Incident(
        *("live", "rs-1", revision, time_ms, action, "changed", "c1", "gpu_overheat", "gpu/GPU-n01-0", "n01"),
        *("critical", 2, "too hot", "look at the fans", START_MS, 1),
        gpus=[GpuSlot("GPU-n01-0", "n01", 0)],
        evidence=[Evidence("gpu/GPU-n01-0", "temperature", "critical", START_MS, True, "91 °C")],
    )


def counts(history):
    """How many samples each table and rollup holds."""
    selects = [
        f"(SELECT {'sum(samples)' if suffix else 'count()'} FROM {kind}_samples{suffix})"
        for kind in ("gpu", "mig", "host")
        for suffix in ("", "_1m", "_1h")
    ]
    return list(history.query("SELECT " + ", ".join(selects)).rows[0])


def counts_of(messages):
    return [2 * messages] * 3 + [messages] * 6


def noisy_rounds(hosts, interval_ms=10_000, seed=1):
    """Endless rounds of one message from each host: 8 busy GPUs, with fresh noise in every reading."""
    chance = random.Random(seed)
    ids = [[f"GPU-{chance.getrandbits(128):032x}" for _ in range(8)] for _ in range(hosts)]
    energy = {gpu: chance.randrange(10**12) for gpus in ids for gpu in gpus}
    capped = dict.fromkeys(energy, 0)

    def sample(gpu, index):
        milliwatts = int(chance.gauss(560_000, 60_000))
        at_limit = milliwatts > 640_000
        energy[gpu] += int(chance.gauss(560, 20) * interval_ms)
        capped[gpu] += at_limit * chance.randrange(interval_ms * 10**6)
        return GpuSample(
            *(gpu, index, None, float(round(chance.gauss(62 + index, 2))), float(round(chance.gauss(70, 2)))),
            *(float(min(100, round(chance.gauss(94, 6)))), float(round(chance.gauss(45, 6)))),
            *(
                (70_000 + 2 * chance.randrange(8)) * 2**20,
                81_559 * 2**20,
                milliwatts / 1000,
                700.0,
                energy[gpu],
            ),
            *(
                1980 - at_limit * 15 * chance.randrange(12),
                2619,
                4 * at_limit,
                None,
                0,
                0,
                index,
                0,
                capped[gpu],
            ),
            *(0, 0, 0, 0, 0, 0, False, False, 0, 18, 18, 0, 0, 3, 1),
        )

    for sequence in range(2**62):
        yield [
            Telemetry(
                *("live", "c1", f"n{host:05}", 1, sequence),
                readings=[
                    Reading(
                        START_MS + sequence * interval_ms + chance.randrange(20),
                        [sample(gpu, index) for index, gpu in enumerate(gpus)],
                        HostSample(START_MS, round(chance.uniform(20, 40), 1), 2**39, 2**41),
                    )
                ],
                interval_ms=interval_ms,
            )
            for host, gpus in enumerate(ids)
        ]
