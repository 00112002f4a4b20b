"""A small site whose true faults are known, and what its agents would send."""

from dataclasses import dataclass, field
from itertools import count

from racksense.schemas.fabric import NicSample
from racksense.schemas.telemetry import DeviceEvent, GpuInfo, GpuSample, HostSample, Reading
from tests.timeline import START_MS

STEP_MS = 60_000
# The rule that shows each fault of a GPU.
GPU_FAULTS = {
    "hot": "temperature_critical",
    "double_bit_error": "ecc_dbe",
    "error_storm": "ecc_sbe_storm",
    "xid": "xid_119",
    "off_the_bus": "gpu_lost",
    "braked": "power_brake",
}
MENDED_BY_A_BOOT = {"double_bit_error", "error_storm", "xid", "off_the_bus"}
RULES = GPU_FAULTS | {"down": "host_silent", "link_down": "link_down"}


@dataclass
class Spell:
    """One fault of one device, from its start to its end."""

    kind: str
    device: str
    start_ms: int
    end_ms: int | None = None
    shown_ms: int = 0  # for how long telemetry has shown it


@dataclass
class Gpu:
    id: str
    faults: dict[str, Spell] = field(default_factory=dict)
    energy_millijoules: int = 10**12
    correctable_errors: int = 0


@dataclass
class Host:
    name: str
    gpus: list[Gpu]
    faults: dict[str, Spell] = field(default_factory=dict)
    is_busy: bool = True
    boot_ms: int = START_MS - 10**9
    boots_at_ms: int | None = None
    packets: int = 0
    events: list[DeviceEvent] = field(default_factory=list)


class Site:
    def __init__(self, hosts, gpus_per_host):
        self.now_ms = START_MS
        self.spells = []
        self._serials = count()
        self.hosts = [
            Host(f"n{number:02}", [self.new_gpu() for _ in range(gpus_per_host)])
            for number in range(1, hosts + 1)
        ]

    def new_gpu(self):
        return Gpu(f"GPU-{next(self._serials)}")

    def break_gpu(self, host, gpu, kind):
        if (
            "down" in host.faults
            or "off_the_bus" in gpu.faults
            or not self._begin(gpu, kind, f"gpu/{gpu.id}")
        ):
            return
        if kind in ("xid", "off_the_bus"):
            host.events.append(DeviceEvent("xid", "kernel", 119 if kind == "xid" else 79, gpu.id))
        if kind == "off_the_bus":
            host.events += [
                DeviceEvent("xid", "kernel", 154, each.id, recovery_action=2) for each in host.gpus
            ]

    def break_host(self, host, kind):
        self._begin(host, kind, f"host/{host.name}" if kind == "down" else f"nic/{host.name}/mlx5_0")
        if kind == "down":
            host.boots_at_ms = None

    def mend(self, part, kinds):
        for kind in kinds:
            if spell := part.faults.pop(kind, None):
                spell.end_ms = self.now_ms

    def reboot(self, host, minutes):
        self.break_host(host, "down")
        host.boots_at_ms = self.now_ms + minutes * 60_000

    def step(self):
        """The readings of the next moment, by host."""
        self.now_ms += STEP_MS
        for host in self.hosts:
            if host.boots_at_ms is not None and self.now_ms >= host.boots_at_ms:
                self._boot(host)
        return {host.name: reading for host in self.hosts if (reading := self._read(host))}

    def _begin(self, part, kind, device):
        if is_new := kind not in part.faults:
            self.spells.append(part.faults.setdefault(kind, Spell(kind, device, self.now_ms)))
        return is_new

    def _boot(self, host):
        host.boot_ms, host.boots_at_ms, host.events = self.now_ms - 1000, None, []
        self.mend(host, ["down"])
        for gpu in host.gpus:
            self.mend(gpu, MENDED_BY_A_BOOT)
            gpu.energy_millijoules = gpu.correctable_errors = 0

    def _read(self, host):
        if down := host.faults.get("down"):
            down.shown_ms += STEP_MS
            return None
        if link := host.faults.get("link_down"):
            link.shown_ms += STEP_MS
        host.packets += 10**8 * (host.is_busy and not link)
        nic = NicSample("mlx5_0", link_up=not link, sent_packets=host.packets, received_packets=0)
        gpus = [_sample(gpu, index, host.is_busy) for index, gpu in enumerate(host.gpus)]
        events, host.events = host.events, []
        return Reading(self.now_ms, gpus, HostSample(boot_time_ms=host.boot_ms), events, [nic])


def _sample(gpu, index, is_busy):
    is_lost = "off_the_bus" in gpu.faults
    for kind, spell in gpu.faults.items():
        is_shown = kind in ("xid", "off_the_bus") or not (
            is_lost or (kind in ("hot", "error_storm") and not is_busy)
        )
        spell.shown_ms = spell.shown_ms + STEP_MS if is_shown else 0
    if is_lost:
        return GpuSample(gpu.id, index, unreadable="lost")
    gpu.energy_millijoules += 10**7
    gpu.correctable_errors += 500 * (is_busy and "error_storm" in gpu.faults)
    return GpuSample(
        gpu.id,
        index,
        temperature_celsius=92 if is_busy and "hot" in gpu.faults else 60,
        utilization_percent=95 * is_busy,
        energy_millijoules=gpu.energy_millijoules,
        clock_event_reasons=0x80 * ("braked" in gpu.faults),
        ecc_sbe_volatile=gpu.correctable_errors,
        ecc_dbe_volatile=int("double_bit_error" in gpu.faults),
        info=GpuInfo(pci_address=f"0000:{index + 1:02}:00.0"),
    )
