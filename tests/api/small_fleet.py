"""Twenty minutes of two clusters, in figures that can be worked out by hand.

Cluster `a` has the hosts n1 to n3, each with two GPUs, and GPU k's NIC on rail k. Cluster `b` has one host
with an awkward name, whose first GPU is split in two.
"""

from msgspec.structs import replace

from racksense.inventory import Host, Nic, Plan
from racksense.inventory.packing import pack
from racksense.schemas.control import Command, Decision
from racksense.schemas.fabric import NicSample
from racksense.schemas.findings import Event, GpuSlot, Incident, Report, Signal, Status
from racksense.schemas.telemetry import GpuInfo, GpuSample, HostSample, MigSample, Reading, Telemetry
from racksense.schemas.tickets import TicketState
from racksense.times import iso

START_MS = 1_772_323_200_000  # 2026-03-01T00:00:00Z
SECONDS = 1200
MARKUP = '<img src=x onerror="window.broken=1"><b>'
FORMULA = "=1+1"
HOSTS = ("n1", "n2", "n3")


def ms(second):
    return START_MS + 1000 * second


def at(second):
    return iso(ms(second))


def _gpu(host, index, second):
    """GPU-n1-0 is hot, with one spike. GPU-n2-0 gathers ECC errors."""
    name, info = f"GPU-{host}-{index}", GpuInfo("H100", f"S-{host}-{index}") if second == 0 else None
    gpu = GpuSample(
        name, index, None, 60.0, None, 90.0, None, 60, 80, 500.0, info=info, clock_event_reasons=0
    )
    if name == "GPU-n1-0":
        heat = 99.0 if second == 300 else 90.0
        slowed = {"clock_event_reasons": 0x20 * (second >= 600), "thermal_violation_ns": second * 10**9 // 4}
        return replace(gpu, temperature_celsius=heat, power_watts=5 * heat + 50, **slowed)
    if name == "GPU-n2-0":
        sbe = 7 + 2 * (second >= 20) + 3 * (second >= 400)
        return replace(gpu, ecc_sbe_volatile=sbe, ecc_dbe_volatile=int(second >= 900))
    return gpu


def _reading(host, second):
    # Rail 1 falls from 400 to 100 Gb/s after ten minutes.
    gigabits = (400 * second, 400 * min(second, 600) + 100 * max(0, second - 600))
    nics = [NicSample(f"nic{k}", True, 400.0, *[total * 10**9 // 8] * 2) for k, total in enumerate(gigabits)]
    own = HostSample(None, 25.0, 1, 2, 1, 10, second * 2 * 10**6, 0, second * 10**6, 0)
    return Reading(ms(second), [_gpu(host, index, second) for index in range(2)], own, nics=nics)


def _odd_reading(second):
    instances = [MigSample(1, "3g", 80.0, 30, 40), MigSample(2, "3g", 0.0, 0, 40)]
    split = GpuSample("GPU-mig", 0, None, 40.0, power_watts=100.0, instances=instances)
    return Reading(ms(second), [split, GpuSample(FORMULA, 1, None, 30.0, None, 0.0, None, 0, 80, 50.0)])


def _status(second, host, gpu, index, name, *reasons, instance=None):
    cluster, revision = "a" if host in HOSTS else "b", 100 * second + 10 * index + (instance or 0)
    return Status("live", ms(second), cluster, host, gpu, index, instance, name, list(reasons), revision)


def _incident(name, second, cause, culprit, severity, priority, summary, affected, listed):
    slots = [GpuSlot(f"GPU-{host}-{index}", host, index) for host, index in listed]
    head = "live", name, 1, ms(second), "open", "", "a", cause, culprit, None
    return Incident(*head, severity, priority, summary, "Look.", ms(second - 60), affected, slots)


def _signal(second, rule, state):
    return Signal(
        ms(second), "a", "n1", "gpu/GPU-n1-0", rule, "gpu_overheat", state, "critical", ms(0), MARKUP
    )


def records():
    def nics(host):
        return tuple(Nic(host, f"nic{k}", (k,), "1", str(k), f"leaf{k}") for k in range(2))

    (packed,) = pack(Plan(tuple(Host(host, "a", "r1", None, (0, 1), nics(host)) for host in HOSTS)))
    seconds = range(0, SECONDS, 10)
    mended = _incident(
        "rs-mended", 200, "gpu_fault", "gpu/GPU-n3-0", "critical", 3, "A fault", 1, [("n3", 0)]
    )
    changes = [
        (120, "temperature", "raised"),
        (130, "chronic_heat", "raised"),
        (500, "chronic_heat", "cleared"),
    ]
    return [
        Decision("live", 1, Command("k", ms(0), "test", "inventory", "", packed)),
        *(
            Telemetry("live", "a", host, 1, 1, [_reading(host, second) for second in seconds])
            for host in HOSTS
        ),
        Telemetry("live", "b", MARKUP, 1, 1, [_odd_reading(second) for second in seconds]),
        # A run of its own, in which samples stop for ten minutes.
        Telemetry(
            "gappy", "a", "n1", 1, 1, [_reading("n1", each) for each in seconds if not 300 <= each < 900]
        ),
        *(_status(0, host, f"GPU-{host}-{index}", index, "active") for host in HOSTS for index in range(2)),
        _status(120, "n1", "GPU-n1-0", 0, "critical", "temperature"),
        _status(400, "n2", "GPU-n2-0", 0, "warning", "ecc_sbe", "power_violation"),
        _status(500, "n3", "GPU-n3-0", 0, "warning", "power_violation"),
        _status(0, MARKUP, "GPU-mig", 0, "active", instance=1),
        _status(0, MARKUP, "GPU-mig", 0, "idle", instance=2),
        _status(0, MARKUP, FORMULA, 1, "idle"),
        _status(1190, MARKUP, FORMULA, 1, "agent_missing"),
        Event("live", ms(700), "a", "n1", "xid", 1, "GPU-n1-0", None, 79, MARKUP),
        Event("live", ms(10), "a", "n1", "boot", 2),
        Report("live", 0, 1, 1, [_signal(*change) for change in changes]),
        _incident(
            "rs-hot", 120, "gpu_overheat", "gpu/GPU-n1-0", "critical", 3, f"Hot: {MARKUP}", 1, [("n1", 0)]
        ),
        # It lists only the first of its three GPUs.
        _incident("rs-rail", 720, "congestion", "leaf/leaf1", "warning", 2, "Congested rail", 3, [("n1", 1)]),
        mended,
        replace(mended, revision=2, time_ms=ms(600), action="resolve", resolution="recovered"),
        TicketState("live", "rs-hot", 1, ms(121), "Hot", "delivered", "INC0010001"),
        TicketState("live", "rs-rail", 1, ms(721), "Rail", "folded", folded_into="storm-1"),
        TicketState("live", "storm-1", 1, ms(721), "A storm", "delivered", "INC0010002"),
    ]
