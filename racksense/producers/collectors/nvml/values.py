"""Which NVML call gives which field, newest call first, and in what unit."""

import uuid
from ctypes import byref
from typing import Any, NamedTuple

import pynvml as nvml

from racksense.producers.collectors.nvml.device import Device, Query
from racksense.schemas.names import pci_address
from racksense.schemas.plausible import RANGES, SENTINELS
from racksense.schemas.telemetry import GpuInfo, GpuSample, MigSample

_CORRECTED, _UNCORRECTED = nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
_MAX_FANS = 16


def _violation_ns(device: Device, policy: int) -> Any:
    return nvml.nvmlDeviceGetViolationStatus(device, policy).violationTime


def _fastest_fan(device: Device) -> Any:
    if not (fans := min(nvml.nvmlDeviceGetNumFans(device), _MAX_FANS)):
        raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)
    return max(nvml.nvmlDeviceGetFanSpeed_v2(device, fan) for fan in range(fans))


TEMPERATURE: list[Query] = [
    (nvml.nvmlDeviceGetTemperatureV, nvml.NVML_TEMPERATURE_GPU),
    (nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
]

# The fields of GpuSample that NVML gives as they are.
_PLAIN: dict[str, list[Query]] = {
    "temperature_celsius": TEMPERATURE,
    "memory_temperature_celsius": [(Device.field, nvml.NVML_FI_DEV_MEMORY_TEMP)],
    "energy_millijoules": [(nvml.nvmlDeviceGetTotalEnergyConsumption,)],
    "sm_clock_mhz": [(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM)],
    "memory_clock_mhz": [(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM)],
    "clock_event_reasons": [
        (nvml.nvmlDeviceGetCurrentClocksEventReasons,),
        (nvml.nvmlDeviceGetCurrentClocksThrottleReasons,),
    ],
    "fan_percent": [(_fastest_fan,), (nvml.nvmlDeviceGetFanSpeed,)],
    "ecc_sbe_volatile": [(nvml.nvmlDeviceGetTotalEccErrors, _CORRECTED, nvml.NVML_VOLATILE_ECC)],
    "ecc_dbe_volatile": [(nvml.nvmlDeviceGetTotalEccErrors, _UNCORRECTED, nvml.NVML_VOLATILE_ECC)],
    "ecc_sbe_aggregate": [(nvml.nvmlDeviceGetTotalEccErrors, _CORRECTED, nvml.NVML_AGGREGATE_ECC)],
    "ecc_dbe_aggregate": [(nvml.nvmlDeviceGetTotalEccErrors, _UNCORRECTED, nvml.NVML_AGGREGATE_ECC)],
    "power_violation_ns": [
        (Device.field, nvml.NVML_FI_DEV_PERF_POLICY_POWER),
        (_violation_ns, nvml.NVML_PERF_POLICY_POWER),
    ],
    "thermal_violation_ns": [
        (Device.field, nvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN),
        (Device.field, nvml.NVML_FI_DEV_PERF_POLICY_THERMAL),
        (_violation_ns, nvml.NVML_PERF_POLICY_THERMAL),
    ],
    "reliability_violation_ns": [
        (Device.field, nvml.NVML_FI_DEV_PERF_POLICY_RELIABILITY),
        (_violation_ns, nvml.NVML_PERF_POLICY_RELIABILITY),
    ],
    "hardware_thermal_violation_ns": [(Device.field, nvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN)],
    "power_brake_violation_ns": [
        (Device.field, nvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN)
    ],
    "recovery_action": [(Device.field, nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)],
}


class Fabric(NamedTuple):
    state: int | None = None
    health: int | None = None
    cluster_uuid: str | None = None
    clique_id: int | None = None


def read_values(device: Device, sample: GpuSample) -> None:
    for name, queries in _PLAIN.items():
        setattr(sample, name, device.first(*queries))
    read_memory(device, sample)
    sample.power_watts = to_watts(device.ask(nvml.nvmlDeviceGetPowerUsage))
    sample.power_limit_watts = to_watts(
        device.first((nvml.nvmlDeviceGetEnforcedPowerLimit,), (nvml.nvmlDeviceGetPowerManagementLimit,))
    )
    if (rates := device.ask(nvml.nvmlDeviceGetUtilizationRates)) is not None:
        sample.utilization_percent, sample.memory_busy_percent = rates.gpu, rates.memory
    if rows := device.ask(nvml.nvmlDeviceGetRemappedRows):
        sample.remapped_rows_correctable, sample.remapped_rows_uncorrectable = rows[:2]
        sample.row_remap_pending, sample.row_remap_failed = (_flag(value) for value in rows[2:])


def read_memory(device: Device, sample: GpuSample | MigSample) -> None:
    memory = device.first((nvml.nvmlDeviceGetMemoryInfo, nvml.nvmlMemory_v2), (nvml.nvmlDeviceGetMemoryInfo,))
    if memory is not None:
        sample.memory_used_bytes, sample.memory_total_bytes = memory.used, memory.total


def read_fabric(device: Device) -> Fabric:
    fabric = device.first(
        (_fabric, nvml.nvmlDeviceGetGpuFabricInfoV, nvml.c_nvmlGpuFabricInfo_v3_t),
        (_fabric, nvml.nvmlDeviceGetGpuFabricInfoV, nvml.c_nvmlGpuFabricInfo_v2_t),
        (_fabric, nvml.nvmlDeviceGetGpuFabricInfo, nvml.c_nvmlGpuFabricInfo_t),
    )
    if fabric is None or not fabric.state:
        return Fabric()
    state = Fabric(fabric.state, getattr(fabric, "healthSummary", 0) or None)
    registered = fabric.state == nvml.NVML_GPU_FABRIC_STATE_COMPLETED and fabric.status == nvml.NVML_SUCCESS
    # Hosts outside any cluster all report the zero UUID.
    if not registered or not any(fabric.clusterUuid):
        return state
    cluster_uuid = str(uuid.UUID(bytes=bytes(fabric.clusterUuid)))
    return state._replace(cluster_uuid=cluster_uuid, clique_id=fabric.cliqueId)


def read_info(device: Device) -> GpuInfo:
    """All but the fabric's part, which can change at any time."""
    info = GpuInfo(
        model=_text(device.ask(nvml.nvmlDeviceGetName)),
        serial=_text(device.ask(nvml.nvmlDeviceGetSerial)),
        pci_address=device.ask(_pci_address),
        driver_version=_text(device.ask(_driver_version)),
        vbios_version=_text(device.ask(nvml.nvmlDeviceGetVbiosVersion)),
        inforom_version=_text(device.ask(nvml.nvmlDeviceGetInforomImageVersion)),
        gsp_firmware_version=_text(device.ask(nvml.nvmlDeviceGetGspFirmwareVersion)),
        slowdown_temperature_celsius=_threshold(device, nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN),
        shutdown_temperature_celsius=_threshold(device, nvml.NVML_TEMPERATURE_THRESHOLD_SHUTDOWN),
        memory_max_temperature_celsius=_threshold(device, nvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
    )
    if limits := device.ask(nvml.nvmlDeviceGetPowerManagementLimitConstraints):
        lowest, highest = (possible(to_watts(limit), "power_limit_watts") for limit in limits)
        info.power_min_limit_watts, info.power_max_limit_watts = lowest, highest
    info.chassis_serial, info.tray_index = device.ask(_chassis_and_tray) or (None, None)
    return info


def _fabric(device: Device, function: Any, structure: Any) -> Any:
    fabric = structure()
    function(device, byref(fabric))
    return fabric


def _chassis_and_tray(device: Device) -> tuple[str, int] | None:
    platform = nvml.c_nvmlPlatformInfo_v2_t()
    nvml.nvmlDeviceGetPlatformInfo(device, byref(platform))
    serial = _text(platform.chassisSerialNumber)
    return (serial, bytes(platform)[type(platform).trayIndex.offset]) if serial else None


def _pci_address(device: Device) -> str | None:
    return pci_address(nvml.nvmlDeviceGetPciInfo(device).busId)


def _driver_version(device: Device) -> Any:
    return nvml.nvmlSystemGetDriverVersion()


def _threshold(device: Device, kind: int) -> float | None:
    return possible(device.ask(nvml.nvmlDeviceGetTemperatureThreshold, kind), "temperature_celsius")


def possible(value: float | None, like: str) -> float | None:
    lowest, highest = RANGES[GpuSample][like]
    return value if value is not None and lowest <= value <= highest else None


def to_watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None or milliwatts in SENTINELS else milliwatts / 1000


def _flag(value: int) -> bool | None:
    return None if value in SENTINELS else bool(value)


def _text(value: str | bytes | None) -> str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value or ""
    return text.strip() or None
