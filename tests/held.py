"""One host whose GPUs are held by an incident, lost, or known only from an old row."""

from msgspec.structs import replace

from racksense.schemas.findings import Evidence, GpuSlot, Incident, Report, Signal, Status
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry
from tests.timeline import ms

NEEDS = "a reset of the GPU"


def status(second, index, name, usable, *reasons):
    revision = 10 * second + index
    return Status(
        "live", ms(second), "c1", "n01", f"G{index}", index, None, name, [*reasons], revision, usable
    )


STATUSES = [
    *(status(0, index, "active", None) for index in range(4)),
    status(10, 0, "warning", True, "ecc_sbe"),
    *[status(20, 0, "warning", False, "ecc_sbe")] * 2,  # A worker may repeat it.
    status(20, 1, "active", False),
    status(30, 1, "active", True),
    status(40, 2, "agent_missing", False, "temperature", "lost"),
]
_OPENED = Incident(
    *("live", "rs-own", 1, ms(20), "open", "", "c1", "gpu_fault", "gpu/G1", "n01", "critical", 3),
    *("A site's own rule", "", ms(20), 1, [GpuSlot("G1", "n01", 1)]),
    [Evidence("gpu/G1", "own", "critical", ms(20), False, "too high")],
)
REMOVED = replace(_OPENED, revision=2, time_ms=ms(30), action="resolve", resolution="rule_removed")
_SIGNAL = Signal(ms(21), "c1", "n01", "gpu/G0", "xid", "gpu_memory", "cleared", "critical", ms(20), "Xid 48")
_SIGNALS = [
    _SIGNAL,
    replace(_SIGNAL, time_ms=ms(25), needs=NEEDS),
    replace(_SIGNAL, time_ms=ms(30), device="gpu/G1", rule="own", cause="gpu_fault", state="rule_removed"),
]
RECORDS = [
    Telemetry("live", "c1", "n01", 1, 1, [Reading(ms(50), [GpuSample(f"G{n}", n) for n in range(4)])]),
    *STATUSES,
    Report("live", 0, 1, 1, _SIGNALS),
    _OPENED,
    REMOVED,
]
