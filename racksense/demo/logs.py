"""What the demo's hosts log about their faults, written after the real drivers' messages."""

from collections.abc import Sequence
from random import Random

from racksense.producers.collectors.kernel_log.lines import KERNEL, Line
from racksense.producers.collectors.kernel_log.patterns import Tally
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.logs import MINUTE_MS
from racksense.schemas.telemetry import Telemetry

_NIC = "mlx5_core 0000:{bus:02x}:00.0 {device}"
# For each kind of fault: who logs, at what level, how often in a minute, and what.
_LOGGED = {
    "clogged_heat_sink": ("nv-hostengine", "warning", 1, "GPU {device} is slowed down by its temperature"),
    "correctable_errors": (
        "nv-hostengine",
        "warning",
        0.02,
        "GPU {device} corrected an ECC error at 0x{n:x}",
    ),
    "double_bit_error": ("slurmd", "error", 0.5, "error: health check failed: GPU {device} has ECC errors"),
    "off_the_bus": (
        KERNEL,
        "error",
        2,
        "NVRM: GPU 0000:{bus:02x}:00.0: RmInitAdapter failed! (0x23:0x56:{n})",
    ),
    "flapping_link": (KERNEL, "warning", 4, f"{_NIC}: Link down"),
    "swapped_cable": (KERNEL, "info", 0.2, f"{_NIC}: Link up"),
    "fan_failure": ("ipmievd", "error", 3, "Fan sensor FAN{bus} is below its lower critical threshold"),
    "supply_failure": ("ipmievd", "error", 1, "Power Supply sensor PS2 Status: failure detected"),
}
_ROUTINE = [
    ("sshd", "info", 0.01, "Accepted publickey for user-03 from 10.0.4.{bus} port {n} ssh2"),
    ("chronyd", "warning", 0.002, "System clock wrong by 0.{n} seconds"),
]


class Logs:
    """The lines go through the agent's own counting, and travel as its counts do."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._random = Random("logs")
        self._tallies: dict[str, Tally] = {}

    def step(self, messages: Sequence[Telemetry], faults: Sequence[Injection]) -> None:
        """Adds to the messages of the hosts that are up."""
        for message in messages:
            if message.source not in self._fleet.hosts or not (reading := message.readings[0]).gpus:
                continue
            host, time_ms = message.source, reading.time_ms
            tally = self._tallies.get(host) or self._tallies.setdefault(host, Tally(max_patterns=100))
            for _, patterns in tally.take(time_ms):
                reading.log_patterns += patterns
            lines = [
                Line(f"NVRM: Xid (PCI:{event.pci_address}): {event.code}", level="error")
                for event in reading.events
                if event.kind == "xid"
            ]
            for line in (*lines, *self._lines(host, time_ms, faults)):
                tally.add(host, time_ms, line)

    def _lines(self, host: str, time_ms: int, faults: Sequence[Injection]) -> list[Line]:
        due = [(logged, "") for logged in _ROUTINE]
        for fault in faults:
            owner, _, device = fault.target.partition("/")
            if (
                owner == host
                and fault.kind in _LOGGED
                and fault.holds((time_ms - self._fleet.start_ms) / 1000)
            ):
                due.append((_LOGGED[fault.kind], device))
        lines, random = [], self._random
        for (program, level, per_minute, text), device in due:
            if count := int(per_minute * self._fleet.interval_ms / MINUTE_MS + random.random()):
                message = text.format(
                    device=device, bus=random.randrange(1, 9), n=random.randrange(1024, 65536)
                )
                lines.append(Line(message, program=program, level=level, repeats=count))
        return lines
