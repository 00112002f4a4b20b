"""The reports of `nvidia-smi -q -x`: one, or many in a row as with --loop."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from racksense.errors import InputError
from racksense.producers.files.inputs import Input
from racksense.producers.files.observations import Device, Observation
from racksense.producers.files.parsing.timestamps import Clock
from racksense.producers.files.parsing.values import REASON_BITS, Cells, Numbers, is_missing, settled
from racksense.schemas.names import MAX_NAME_CHARACTERS, pci_address

MAX_REPORT_CHARACTERS = 2**23
_START, _END = "<nvidia_smi_log>", "</nvidia_smi_log>"

# Field -> where drivers of different ages put it under <gpu>; the first with a value is read.
_COUNTERS = "clocks_event_reasons_counters/clocks_event_reasons_counters"
_PATHS = {
    "temperature_celsius": "temperature/gpu_temp",
    "memory_temperature_celsius": "temperature/memory_temp",
    "utilization_percent": "utilization/gpu_util",
    "memory_busy_percent": "utilization/memory_util",
    "memory_used_bytes": "fb_memory_usage/used",
    "memory_total_bytes": "fb_memory_usage/total",
    "power_watts": "gpu_power_readings/power_draw gpu_power_readings/average_power_draw "
    "gpu_power_readings/instant_power_draw power_readings/power_draw",
    "power_limit_watts": "gpu_power_readings/current_power_limit power_readings/enforced_power_limit",
    "power_min_limit_watts": "gpu_power_readings/min_power_limit power_readings/min_power_limit",
    "power_max_limit_watts": "gpu_power_readings/max_power_limit power_readings/max_power_limit",
    "sm_clock_mhz": "clocks/sm_clock",
    "memory_clock_mhz": "clocks/mem_clock",
    "fan_percent": "fan_speed",
    "power_violation_ns": f"{_COUNTERS}_sw_power_cap",
    "thermal_violation_ns": f"{_COUNTERS}_sw_therm_slowdown",
    "hardware_thermal_violation_ns": f"{_COUNTERS}_hw_therm_slowdown",
    "power_brake_violation_ns": f"{_COUNTERS}_hw_power_brake",
    "remapped_rows_correctable": "remapped_rows/remapped_row_corr",
    "remapped_rows_uncorrectable": "remapped_rows/remapped_row_unc",
    "row_remap_pending": "remapped_rows/remapped_row_pending",
    "row_remap_failed": "remapped_rows/remapped_row_failure",
    "recovery_action": "gpu_recovery_action",
    "fabric_state": "fabric/state",
    "fabric_health": "fabric/health/summary",
    "model": "product_name",
    "serial": "serial",
    "pci_address": "pci/pci_bus_id",
    "vbios_version": "vbios_version",
    "inforom_version": "inforom_version/img_version",
    "gsp_firmware_version": "gsp_firmware_version",
    "fabric_cluster_uuid": "fabric/clusterUuid",
    "fabric_clique_id": "fabric/cliqueId",
    "chassis_serial": "platformInfo/chassis_serial_number",
    "tray_index": "platformInfo/tray_index",
    "slowdown_temperature_celsius": "temperature/gpu_temp_slow_threshold",
    "shutdown_temperature_celsius": "temperature/gpu_temp_max_threshold",
    "memory_max_temperature_celsius": "temperature/gpu_temp_max_mem_threshold",
} | {
    field: f"clocks_event_reasons/clocks_event_{field} clocks_throttle_reasons/clocks_throttle_{field}"
    for field in REASON_BITS
}
# There is no total of ECC errors: field -> its section, and the parts that add up to it.
_CORRECTED = "sram_correctable dram_correctable single_bit/total"
_UNCORRECTED = (
    "sram_uncorrectable sram_uncorrectable_parity sram_uncorrectable_secded "
    "dram_uncorrectable double_bit/total"
)
_SUMS = {
    f"ecc_{kind}_{section}": " ".join(f"ecc_errors/{section}/{part}" for part in parts.split())
    for kind, parts in (("sbe", _CORRECTED), ("dbe", _UNCORRECTED))
    for section in ("volatile", "aggregate")
}


def recognise(file: Input) -> bool:
    return _START in file.head_text


def read(file: Input) -> Iterator[Observation]:
    file.notes.say("read as nvidia-smi's XML")
    clock, numbers = Clock(file.options, file.notes), Numbers(".")
    cells = {
        field: Cells(field, field, "", numbers, file.notes) for field in (*_PATHS, *_SUMS, "driver_version")
    }

    def found(element: Element, field: str, paths: str) -> list[Any]:
        values = (cells[field][element.findtext(path, "")] for path in paths.split())
        return [value for value in values if value is not None]

    def first(element: Element, field: str) -> Any:
        return next(iter(found(element, field, _PATHS[field])), None)

    for text in _reports(file):
        try:
            report = ElementTree.fromstring(text)
            time_ms = clock.read(report.findtext("timestamp", ""))
        except (ElementTree.ParseError, ValueError) as error:
            file.notes.count("bad reports skipped", f"in the one that ends here, {error}")
            continue
        for gpu in report.iterfind("gpu"):
            uuid = gpu.findtext("uuid", "").strip()[:MAX_NAME_CHARACTERS]
            device = Device(uuid=None if is_missing(uuid) else uuid, label=pci_address(gpu.get("id", "")))
            values = {field: first(gpu, field) for field in _PATHS}
            for field, paths in _SUMS.items():
                counts = [count for count in found(gpu, field, paths) if isinstance(count, int)]
                values[field] = sum(counts) if counts else None
            values["driver_version"] = cells["driver_version"][report.findtext("driver_version", "")]
            yield time_ms, device, settled(values)
            for mig in gpu.iterfind("mig_devices/mig_device"):
                if re.fullmatch(r"[0-9]{1,4}", instance := mig.findtext("gpu_instance_id", "")):
                    memory = {
                        field: first(mig, field) for field in ("memory_used_bytes", "memory_total_bytes")
                    }
                    yield time_ms, device._replace(instance=int(instance)), settled(memory)


def _reports(file: Input) -> Iterator[str]:
    """Each root element alone. Without the DOCTYPE before it, no entity can be defined or fetched."""
    lines: list[str] = []
    size = 0
    for line in file.lines():
        if _START in line:
            if lines:
                file.notes.count("bad reports skipped", "the one before is unfinished")
            lines, size = [line := line[line.index(_START) :]], 0
        elif lines:
            lines.append(line)
        if lines and (size := size + len(line) + 1) > MAX_REPORT_CHARACTERS:
            raise InputError(f"line {file.notes.line}: a report is over {MAX_REPORT_CHARACTERS:,} characters")
        if lines and _END in line:
            yield "\n".join(lines).partition(_END)[0] + _END
            lines = []
    if lines:
        file.notes.count("bad reports skipped", "the last one is unfinished")
