"""Public captures, each checked against a plain reading of the file."""

import csv
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest

MIB = 2**20
QUERIES = [f"query-{name}-load.csv" for name in ("h100-mig", "h200", "l40s", "rtx4080")]
REPORTS = {"qx-a100-sxm4-v12.xml": 1, "qx-gb200.xml": 4, "qx-gb300.xml": 4, "qx-h100.xml": 8}


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines(), skipinitialspace=True))


def number(text, scale=1):
    return None if "N/A" in text else float(text.split()[0]) * scale


def ms(text):
    return round(datetime.fromisoformat(text.replace("/", "-")).replace(tzinfo=UTC).timestamp() * 1000)


def test_rtx3070_training(read, samples):
    rows = rows_of(path := samples / "traces/smi_rtx3070_training.csv")
    result = read(path)
    assert len(result.gpus) == 6355
    assert result.times == [ms(row["timestamp"]) for row in rows]
    for gpu, row in zip(result.gpus, rows, strict=True):
        assert gpu.temperature_celsius == number(row["temperature.gpu"])
        assert gpu.utilization_percent == number(row["utilization.gpu [%]"])
        assert gpu.memory_busy_percent == number(row["utilization.memory [%]"])
        assert gpu.memory_used_bytes == number(row["memory.used [MiB]"], MIB)
        assert gpu.memory_total_bytes == number(row["memory.total [MiB]"], MIB)
        assert (gpu.power_watts, gpu.power_limit_watts) == (number(row["power.draw [W]"]), None)
    assert [gpu.info.model for gpu in result.gpus if gpu.info] == ["NVIDIA GeForce RTX 3070"]
    assert 1000 <= result.messages[0].interval_ms <= 1005


def test_eight_gpus_training(read, samples):
    rows = rows_of(path := samples / "traces/smi_8gpu_training.csv")
    result = read(path, flags="--host n01")
    assert result.times == sorted({ms(row["timestamp"]) for row in rows})
    assert [(g.id, g.temperature_celsius, g.utilization_percent, g.power_watts) for g in result.gpus] == [
        (f"n01/{index}", *map(float, values)) for _, index, *values in map(dict.values, rows)
    ]


def test_gb10_with_elapsed_seconds(read, samples):
    rows = rows_of(path := samples / "traces/gb10_near_miss.csv")
    result = read(path, flags="--start 2026-03-01T08:00")
    assert result.times == [ms("2026-03-01T08:00") + 1000 * int(row["elapsed_s"]) for row in rows]
    assert [
        (
            g.power_watts,
            g.temperature_celsius,
            g.sm_clock_mhz,
            g.utilization_percent,
            g.memory_used_bytes / MIB,
        )
        for g in result.gpus
    ] == [tuple(map(float, values)) for _, *values in map(dict.values, rows)]
    assert "count from 2000-01-01" in read(path).notes


def test_rtx4060_with_minus_one_for_unsupported(read, samples):
    rows = rows_of(path := samples / "traces/nvml_rtx4060_minus1.csv")
    result = read(path)
    assert result.times == [ms(row["timestamp_ns"]) for row in rows]
    for gpu, row in zip(result.gpus, rows, strict=True):
        assert (gpu.fan_percent, gpu.ecc_dbe_volatile, gpu.ecc_sbe_aggregate) == (None, None, None)
        assert gpu.temperature_celsius == number(row["temperature_C"])
        assert gpu.utilization_percent == number(row["util_gpu_percent"])
        assert gpu.memory_used_bytes == number(row["mem_used_MB"], MIB)
        assert gpu.power_watts == number(row["power_draw_W"])
        assert gpu.energy_millijoules == int(row["total_energy_mJ"])
    assert f"impossible values taken as unknown: {5 * len(rows):,}" in result.notes


def test_the_fault_trace_is_declined(refusal, samples):
    message = refusal(samples / "traces/infinitehbd_fault_trace.json")
    assert "fault_trace.json: it is JSON, but not in a form that holds GPU telemetry" in message


@pytest.mark.parametrize("name", QUERIES)
def test_queries_of_every_field(read, samples, name):
    (row,) = rows_of(path := samples / "nvidia-smi" / name)
    result = read(path)
    (gpu,) = result.gpus
    assert result.times == [ms(row["timestamp"])]
    assert (gpu.id, gpu.index, gpu.info.model) == (row["uuid"], 0, row["name"])
    for field, column, scale in [
        ("temperature_celsius", "temperature.gpu", 1),
        ("memory_temperature_celsius", "temperature.memory", 1),
        ("utilization_percent", "utilization.gpu [%]", 1),
        ("memory_used_bytes", "memory.used [MiB]", MIB),
        ("memory_total_bytes", "memory.total [MiB]", MIB),
        ("power_watts", "power.draw [W]", 1),
        ("power_limit_watts", "enforced.power.limit [W]", 1),
        ("sm_clock_mhz", "clocks.current.sm [MHz]", 1),
        ("fan_percent", "fan.speed [%]", 1),
        ("ecc_dbe_volatile", "ecc.errors.uncorrected.volatile.total", 1),
        ("power_violation_ns", "clocks_event_reasons_counters.sw_power_cap [us]", 1000),
    ]:
        assert getattr(gpu, field) == number(row[column], scale), field
    assert gpu.clock_event_reasons == int(row["clocks_event_reasons.active"], 16)
    assert gpu.recovery_action == 0
    assert "taken as unknown" not in result.notes


@pytest.mark.parametrize(("name", "count"), REPORTS.items())
def test_xml_reports(read, samples, name, count):
    report = ElementTree.parse(path := samples / "nvidia-smi" / name).getroot()
    result = read(path)
    moment = datetime.strptime(report.findtext("timestamp") + " +0000", "%a %b %d %H:%M:%S %Y %z")
    assert result.times == [moment.timestamp() * 1000]
    gpus = {gpu.id: gpu for gpu in result.gpus}
    assert len(gpus) == count
    for element in report.iterfind("gpu"):
        gpu = gpus[element.findtext("uuid")]
        assert gpu.temperature_celsius == number(element.findtext(".//gpu_temp"))
        assert gpu.utilization_percent == number(element.findtext(".//gpu_util"))
        assert gpu.memory_total_bytes == number(element.findtext("fb_memory_usage/total"), MIB)
        draw = next(part for part in element.find("gpu_power_readings") if part.tag.endswith("power_draw"))
        assert gpu.power_watts == number(draw.text)
        assert gpu.ecc_dbe_volatile == 0
        assert gpu.info.pci_address == element.get("id")[4:].lower()
        assert [mig.instance for mig in gpu.instances or ()] == [
            int(mig.text) for mig in element.iterfind("mig_devices/*/gpu_instance_id")
        ]
    assert "taken as unknown" not in result.notes


def test_xml_reports_in_a_loop_with_a_torn_end(read, samples):
    first = (samples / "nvidia-smi/qx-gb200.xml").read_text()
    second = first.replace("11:01:42", "11:01:52")
    second = re.sub("(<sram_uncorrectable_parity>|<dram_uncorrectable>)0", r"\g<1>2", second, count=2)
    result = read(first + second + first[:5000])
    assert result.times[1] - result.times[0] == 10_000
    assert [gpu.ecc_dbe_volatile for gpu in result.gpus] == [0, 0, 0, 0, 4, 0, 0, 0]
    assert "bad reports skipped: 1" in result.notes
