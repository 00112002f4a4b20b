"""DCGM's field names, old and new, and what each one measures."""

from typing import NamedTuple


class DcgmField(NamedTuple):
    name: str  # a field of GpuSample, or one of INGREDIENTS
    unit: str  # as DCGM reports it
    scale: float  # from that unit to the field's


# Reported by devices but not stored: fields of GpuSample, or events, are derived from them.
INGREDIENTS = ("memory_free_bytes", "memory_reserved_bytes", "engine_active_percent", "last_xid")

_SAME = ("", 1)
_MIB = ("MiB", 2**20)
_RATIO = ("ratio", 100)
_HERTZ = ("Hz", 1e-6)
_SECONDS = ("s", 10**9)

# Names are without DCGM_FI_. Those that end in a unit came with dcgm-exporter 4.9, and the lower-case
# ones are from its first releases. Violation times are in nanoseconds, whatever a HELP line says.
_TABLE: list[tuple[str, tuple[str, float], str]] = [
    ("temperature_celsius", ("C", 1), "DEV_GPU_TEMP DEV_GPU_TEMP_CELSIUS dcgm_gpu_temp"),
    ("memory_temperature_celsius", ("C", 1), "DEV_MEMORY_TEMP DEV_MEMORY_TEMP_CELSIUS dcgm_memory_temp"),
    ("utilization_percent", ("%", 1), "DEV_GPU_UTIL dcgm_gpu_utilization"),
    ("utilization_percent", _RATIO, "DEV_GPU_UTIL_RATIO"),
    ("engine_active_percent", _RATIO, "PROF_GR_ENGINE_ACTIVE PROF_GR_ENGINE_UTIL_RATIO"),
    ("memory_busy_percent", ("%", 1), "DEV_MEM_COPY_UTIL dcgm_mem_copy_utilization"),
    ("memory_busy_percent", _RATIO, "DEV_MEMORY_UTIL_RATIO"),
    ("memory_used_bytes", _MIB, "DEV_FB_USED dcgm_fb_used"),
    ("memory_used_bytes", ("B", 1), "DEV_FB_USED_BYTES"),
    ("memory_free_bytes", _MIB, "DEV_FB_FREE dcgm_fb_free"),
    ("memory_free_bytes", ("B", 1), "DEV_FB_FREE_BYTES"),
    ("memory_reserved_bytes", _MIB, "DEV_FB_RESERVED"),
    ("memory_reserved_bytes", ("B", 1), "DEV_FB_RESERVED_BYTES"),
    ("memory_total_bytes", _MIB, "DEV_FB_TOTAL dcgm_fb_total"),
    ("memory_total_bytes", ("B", 1), "DEV_FB_CAPACITY_BYTES"),
    ("power_watts", ("W", 1), "DEV_POWER_USAGE DEV_BOARD_POWER_WATTS dcgm_power_usage"),
    ("power_limit_watts", ("W", 1), "DEV_ENFORCED_POWER_LIMIT DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS"),
    ("power_limit_watts", ("W", 1), "DEV_POWER_MGMT_LIMIT"),
    ("energy_millijoules", ("mJ", 1), "DEV_TOTAL_ENERGY_CONSUMPTION dcgm_total_energy_consumption"),
    ("energy_millijoules", ("J", 1000), "DEV_GPU_ENERGY_JOULES_TOTAL"),
    ("sm_clock_mhz", ("MHz", 1), "DEV_SM_CLOCK dcgm_sm_clock"),
    ("sm_clock_mhz", _HERTZ, "DEV_SM_CLOCK_HERTZ"),
    ("memory_clock_mhz", ("MHz", 1), "DEV_MEM_CLOCK dcgm_memory_clock"),
    ("memory_clock_mhz", _HERTZ, "DEV_MEMORY_CLOCK_HERTZ"),
    ("clock_event_reasons", _SAME, "DEV_CLOCKS_EVENT_REASONS DEV_CLOCK_THROTTLE_REASONS"),
    ("fan_percent", ("%", 1), "DEV_FAN_SPEED"),
    ("ecc_sbe_volatile", _SAME, "DEV_ECC_SBE_VOL_TOTAL dcgm_ecc_sbe_volatile_total"),
    ("ecc_dbe_volatile", _SAME, "DEV_ECC_DBE_VOL_TOTAL dcgm_ecc_dbe_volatile_total"),
    ("ecc_sbe_aggregate", _SAME, "DEV_ECC_SBE_AGG_TOTAL dcgm_ecc_sbe_aggregate_total"),
    ("ecc_dbe_aggregate", _SAME, "DEV_ECC_DBE_AGG_TOTAL dcgm_ecc_dbe_aggregate_total"),
    ("power_violation_ns", ("ns", 1), "DEV_POWER_VIOLATION dcgm_power_violation"),
    ("power_violation_ns", _SECONDS, "DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL"),
    ("thermal_violation_ns", ("ns", 1), "DEV_THERMAL_VIOLATION dcgm_thermal_violation"),
    ("thermal_violation_ns", _SECONDS, "DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL"),
    ("reliability_violation_ns", ("ns", 1), "DEV_RELIABILITY_VIOLATION dcgm_reliability_violation"),
    ("reliability_violation_ns", _SECONDS, "DEV_GPU_RELIABILITY_THROTTLE_SECONDS_TOTAL"),
    ("hardware_thermal_violation_ns", ("ns", 1), "DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_NS"),
    ("power_brake_violation_ns", ("ns", 1), "DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS"),
    ("remapped_rows_correctable", _SAME, "DEV_CORRECTABLE_REMAPPED_ROWS DEV_ROW_REMAP_CORRECTABLE_TOTAL"),
    ("remapped_rows_uncorrectable", _SAME, "DEV_UNCORRECTABLE_REMAPPED_ROWS"),
    ("remapped_rows_uncorrectable", _SAME, "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"),
    ("row_remap_pending", _SAME, "DEV_ROW_REMAP_PENDING"),
    ("row_remap_failed", _SAME, "DEV_ROW_REMAP_FAILURE DEV_ROW_REMAP_FAILED"),
    ("recovery_action", _SAME, "DEV_GET_GPU_RECOVERY_ACTION DEV_GPU_RECOVERY_ACTION"),
    ("nvlink_recoveries", _SAME, "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL"),
    ("last_xid", _SAME, "DEV_XID_ERRORS DEV_XID_ERROR dcgm_xid_errors"),
]

FIELDS = {
    name if name.islower() else f"DCGM_FI_{name}": DcgmField(field, unit, scale)
    for field, (unit, scale), names in _TABLE
    for name in names.split()
}
_BY_LOWER_CASE = {name.lower(): field for name, field in FIELDS.items()}


def dcgm_field(name: str) -> DcgmField | None:
    """In any letter case. Test a value against plausible.SENTINELS before scaling it."""
    return _BY_LOWER_CASE.get(name.lower())
