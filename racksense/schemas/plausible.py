"""Which values a device can physically report. Anything else is unknown, and so null."""

from collections.abc import Callable
from typing import Any, cast

import msgspec

from racksense.schemas.catalog.device_fields import BOOT_TIMES_MS
from racksense.schemas.catalog.field import Bounds
from racksense.schemas.catalog.fields import FIELDS
from racksense.schemas.telemetry import GpuInfo

# DCGM's "blank" values for int32, int64 and double, each followed by three more reasons; then
# NVML's unsigned -1. Test a value against these before scaling it.
SENTINELS = frozenset(
    {blank + reason for blank in (0x7FFFFFF0, 0x7FFFFFFFFFFFFFF0, 2**47) for reason in range(4)}
    | {2**32 - 1, 2**64 - 1}
)

# Any time must be one at which a host could have booted.
TIME_RANGE_MS = BOOT_TIMES_MS

# For each kind of sample: numeric field -> lowest and highest possible value.
RANGES: dict[type, dict[str, Bounds]] = {
    record: {
        field.name: fields[field.name].bounds
        for field in msgspec.structs.fields(record)
        if field.type in (int | None, float | None) and field.name in fields
    }
    for record, fields in FIELDS.items()
    if record is not GpuInfo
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
