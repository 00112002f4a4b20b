"""DCGM's field names, old and new, and what each one measures."""

from typing import NamedTuple

from racksense.schemas.catalog.fields import REPORTED_OF_GPUS


class DcgmField(NamedTuple):
    name: str  # a field of GpuSample, or one of the catalogue's INGREDIENTS
    unit: str  # as DCGM reports it
    scale: float  # from that unit to the field's


# From each unit that is not a field's own.
_SCALES = {"MiB": 2**20, "ratio": 100, "Hz": 1e-6, "s": 10**9, "J": 1000}

FIELDS = {
    name: DcgmField(field.name, unit.removeprefix("°"), 1 if unit == field.unit else _SCALES[unit])
    for field in REPORTED_OF_GPUS.values()
    for name, unit in field.dcgm_names.items()
}
_BY_LOWER_CASE = {name.lower(): field for name, field in FIELDS.items()}


def dcgm_field(name: str) -> DcgmField | None:
    """In any letter case. Test a value against plausible.SENTINELS before scaling it."""
    return _BY_LOWER_CASE.get(name.lower())
