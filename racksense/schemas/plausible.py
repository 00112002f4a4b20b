"""Which values a device can physically report. Anything else is unknown, and so null."""

from collections.abc import Callable
from typing import Any, cast

import msgspec

from racksense.schemas.fabric import NicSample, PauseSample, PortSample, QueueSample, SwitchSample
from racksense.schemas.facility import BankSample, PartSample, PduSample
from racksense.schemas.telemetry import GpuSample, HostSample, MigSample

# DCGM's "blank" values for int32, int64 and double, each followed by three more reasons; then
# NVML's unsigned -1. Test a value against these before scaling it.
SENTINELS = frozenset(
    {blank + reason for blank in (0x7FFFFFF0, 0x7FFFFFFFFFFFFFF0, 2**47) for reason in range(4)}
    | {2**32 - 1, 2**64 - 1}
)

# 2000-01-01 to 2100-01-01.
TIME_RANGE_MS = (946_684_800_000, 4_102_444_800_000)

_TEMPERATURE = (1.0, 150.0)  # Sensors that are absent read 0.
_PERCENT = (0.0, 100.0)
_MEMORY = (0, 2**46)
_COUNT = (0, 0x7FFFFFEF)
_COUNTER = (0, 2**62)

_GPU: dict[str, tuple[float, float]] = {
    "index": (0, 4095),
    "temperature_celsius": _TEMPERATURE,
    "memory_temperature_celsius": _TEMPERATURE,
    "utilization_percent": _PERCENT,
    "memory_busy_percent": _PERCENT,
    "memory_used_bytes": _MEMORY,
    "memory_total_bytes": (1, _MEMORY[1]),
    "power_watts": (0.0, 10_000.0),
    "power_limit_watts": (1.0, 10_000.0),
    "energy_millijoules": _COUNTER,
    "sm_clock_mhz": (0, 30_000),
    "memory_clock_mhz": (0, 30_000),
    "clock_event_reasons": (0, 2**24),
    "fan_percent": (0, 200),
    "ecc_sbe_volatile": _COUNT,
    "ecc_dbe_volatile": _COUNT,
    "ecc_sbe_aggregate": _COUNT,
    "ecc_dbe_aggregate": _COUNT,
    "power_violation_ns": _COUNTER,
    "thermal_violation_ns": _COUNTER,
    "reliability_violation_ns": _COUNTER,
    "hardware_thermal_violation_ns": _COUNTER,
    "power_brake_violation_ns": _COUNTER,
    "remapped_rows_correctable": (0, 65_535),
    "remapped_rows_uncorrectable": (0, 65_535),
    "recovery_action": (0, 255),
    "nvlinks": (0, 255),
    "nvlinks_up": (0, 255),
    "nvlink_errors": _COUNTER,
    "nvlink_recoveries": _COUNTER,
    "fabric_state": (1, 255),
    "fabric_health": (1, 255),
}

# Other devices' fields go by their unit. An integer with none of these is a counter.
_BY_UNIT = {
    "percent": _PERCENT,
    "celsius": (-30.0, 150.0),
    "amps": (0.0, 10_000.0),
    "volts": (0.0, 2000.0),
    "watts": (0.0, 2_000_000.0),
    "gigabits": (0.0, 100_000.0),
    "rpm": (0.0, 100_000.0),
    "minute": (0.0, 100_000.0),
}


def _by_unit(kind: type) -> dict[str, tuple[float, float]]:
    return {
        field.name: _BY_UNIT.get(field.name.rpartition("_")[2], _COUNTER)
        for field in msgspec.structs.fields(kind)
        if field.type in (int | None, float | None)
    }


# For each kind of sample: field -> lowest and highest possible value.
RANGES: dict[type, dict[str, tuple[float, float]]] = {
    GpuSample: _GPU,
    MigSample: {name: _GPU[name] for name in MigSample.__struct_fields__ if name in _GPU},
    HostSample: dict.fromkeys(HostSample.__struct_fields__, _COUNTER)
    | {"cpu_percent": _PERCENT, "boot_time_ms": TIME_RANGE_MS},
    **{kind: _by_unit(kind) for kind in (NicSample, PauseSample, SwitchSample, PortSample, QueueSample)},
    **{kind: _by_unit(kind) for kind in (PduSample, BankSample, PartSample)},
}


def scrub(sample: object) -> int:
    """Null the sample's impossible values in place, and return how many there were."""
    return _SCRUBBERS[type(sample)](sample)


def _scrubber(kind: type) -> Callable[[object], int]:
    # Unrolled, as dataclasses do it: a loop over the table took longer than all the rules together.
    lines = ["def scrub(sample):", "  impossible = 0"]
    for name, (lowest, highest) in RANGES[kind].items():
        sentinel = " or value in SENTINELS" if highest >= min(SENTINELS) else ""
        lines += [
            f"  value = sample.{name}",
            f"  if value is not None and (not {lowest} <= value <= {highest}{sentinel}):",
            f"    sample.{name} = None",
            "    impossible += 1",
        ]
    namespace: dict[str, Any] = {"SENTINELS": SENTINELS}
    exec("\n".join([*lines, "  return impossible"]), namespace)
    return cast(Callable[[object], int], namespace["scrub"])


_SCRUBBERS = {kind: _scrubber(kind) for kind in RANGES}
