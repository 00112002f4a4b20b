"""Tables with a column for each metric, as people really save them."""

import gzip
import re

import pytest

from racksense.text.decoding import MAX_LINE_CHARACTERS

HEADER = "timestamp, index, name, temperature.gpu, power.draw [W], memory.used [MiB]\n"
ROWS = [
    "2026/03/14 13:00:00.250, 0, NVIDIA L4, 61, 30.25 W, 1234 MiB\n",
    "2026/03/14 13:00:00.253, 1, NVIDIA L4, 62, 31.50 W, 12 MiB\n",
    "2026/03/14 13:00:10.250, 0, NVIDIA L4, 63, 32.75 W, 1234 MiB\n",
    "2026/03/14 13:00:10.254, 1, NVIDIA L4, 64, 33.00 W, 12 MiB\n",
]
LOG = HEADER + "".join(ROWS)
NOON_MS = 1_773_489_600_000  # 2026-03-14T12:00:00Z
MIB = 2**20


def at(*times):
    return "time;gpu;temperature\n" + "".join(f"{time};0;{50 + n % 40}\n" for n, time in enumerate(times))


def test_a_log_keeps_each_samples_time_and_states_the_interval(read):
    result = read(LOG, flags="--host n01 --cluster c1")
    assert [time - NOON_MS - 3_600_000 for time in result.times] == [250, 253, 10_250, 10_254]
    assert [(g.id, g.temperature_celsius, g.power_watts, g.memory_used_bytes) for g in result.gpus[:2]] == [
        ("n01/0", 61, 30.25, 1234 * MIB),
        ("n01/1", 62, 31.5, 12 * MIB),
    ]
    assert [gpu.info is not None for gpu in result.gpus] == [True, True, False, False]
    assert [(m.cluster, m.source, m.sequence, m.interval_ms) for m in result.messages] == [
        ("c1", "n01", sequence, 10_000) for sequence in range(4)
    ]
    assert "'power.draw [W]' as power_watts" in result.notes


SAME_LOG = {
    "byte order mark": LOG.encode("utf-8-sig"),
    "utf-16": LOG.encode("utf-16"),
    "utf-16 without a mark": LOG.encode("utf-16-be"),
    "windows-1252": LOG.replace("temperature.gpu", "GPU Temperature [°C]").encode("cp1252"),
    "crlf": LOG.replace("\n", "\r\n"),
    "cr": LOG.replace("\n", "\r"),
    "no last line end": LOG.rstrip(),
    "gzip": gzip.compress(LOG.encode("utf-16")),
    "joined gzip": gzip.compress(LOG[:99].encode()) + gzip.compress(LOG[99:].encode()),
    "decimal commas": LOG.replace(", ", ";").replace("1234", "1.234").replace(".25 W", ",25 W"),
    "tabs": LOG.replace(", ", "\t"),
    "aligned": LOG.replace(", ", "    "),
    "thousands": LOG.replace("1234 MiB", '"1,234 MiB"'),
    "titles": "GPU log, host 3\n\n# started at 13:00\n" + LOG,
    "repeated header": HEADER + HEADER.join(ROWS),
    "new header": HEADER + ROWS[0] + "".join(
        ",".join(reversed(line.rstrip().split(","))) + "\n" for line in [HEADER, *ROWS[1:]]
    ),
    "no units in cells": re.sub(" (W|MiB)", "", LOG),
    "no units in header": re.sub(r" \[\w+\]", "", LOG),
    "other units": LOG.replace("30.25 W", "30250 mW").replace(", 61,", ", 141.8 °F,"),
    "upper case": HEADER.upper() + "".join(ROWS),
    "other names": "Time,GPU ID,Model,gpuTempC,Power (W),vram_used_mb\n" + "".join(ROWS),
    "out of order": HEADER + "".join(reversed(ROWS)),
    "rows twice": LOG + "".join(ROWS),
    "blank rows": LOG.replace("\n", "\n\n,,,,,\n"),
    "trailing delimiter": LOG.replace("\n", ",\n"),
    "line break in a cell": LOG.replace("NVIDIA L4", '"NVIDIA\nL4"', 1),
    "colours": LOG.replace("61", "\x1b[31m61\x1b[0m"),
    "nul after a crash": HEADER + "\0" * 300 + "".join(ROWS),
}  # fmt: skip


@pytest.mark.parametrize("name", SAME_LOG)
def test_the_same_log_saved_another_way(read, name):
    result, plain = read(SAME_LOG[name]), read(LOG)
    assert result.records == plain.records
    assert result.recording.digest == plain.recording.digest
    assert "skipped" not in result.notes


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-14T12:00:00Z",
        "2026-03-14T13:00:00+0100",
        "2026-03-14 07:00:00.000 -05:00",
        "2026-03-14 12:00:00,000",
        "2026-03-14 12:00:00 +0000 UTC",
        "2026/3/14 12:00",
        "14.03.2026 12:00:00",
        "14/03/2026 12:00:00",
        "3/14/26 12:00:00 PM",
        "Sat Mar 14 12:00:00 UTC 2026",
        "Sat, 14 Mar 2026 12:00:00 GMT",
        "March 14th, 2026 at 12:00 pm",
        "14-Mar-26 12:00:00",
        "20260314120000",
        "20260314T120000Z",
        "1773489600",
        "1773489600,000",
        "1773489600000",
        "1.7734896e+15",
        "1773489600000000000",
    ],
)
def test_spellings_of_a_time(read, time):
    assert read(at(time)).times == [NOON_MS]


def test_day_or_month_first_is_never_guessed(read, refusal):
    message = refusal(at("03/04/2026 12:00"))
    assert "line 2" in message
    assert "--date-order dmy for 2026-04-03 or --date-order mdy for 2026-03-04" in message
    assert read(at("03/04/2026 12:00"), flags="--date-order mdy").times == read(at("2026-03-04 12:00")).times


def test_a_late_row_settles_the_order_of_dates(read):
    early = [f"12/03/2026 {minute // 60}:{minute % 60:02}" for minute in range(250)]
    result = read(at(*early, "14/03/2026 12:00"))
    assert (result.times[0], result.times[-1]) == (NOON_MS - 60 * 3_600_000, NOON_MS)
    assert len(result.times) == 251


def test_zones(read, refusal):
    berlin = "--timezone Europe/Berlin"
    assert read(at("2026-03-14 13:00:00"), flags=berlin).times == [NOON_MS]
    assert read(at("2026-03-14 12:00:00Z"), flags=berlin).times == [NOON_MS]
    assert read(at("2026-03-14 13:00:00 CET"), flags=berlin).times == [NOON_MS]
    assert "--timezone" in refusal(at("2026-03-14 13:00:00 CET"))
    assert "does not exist" in refusal(at("2026-03-29 02:30:00"), flags=berlin)


def test_the_hour_that_is_repeated_in_autumn(read):
    clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    result = read(at(*(f"2026-10-25 {time}:00" for time in clock)), flags="--timezone Europe/Berlin")
    assert [time - result.times[0] for time in result.times] == [n * 1_800_000 for n in range(6)]
    assert [gpu.temperature_celsius for gpu in result.gpus] == [50, 51, 52, 53, 54, 55]


def test_times_without_dates(read, refusal):
    start = "--start 2026-03-14T12:00"
    assert read(at("23:59:59", "00:00:01"), flags=start).times == [NOON_MS + 43_199_000, NOON_MS + 43_201_000]
    assert read("Date,Time,GPU Load\n14.03.2026,12:00:00,5").times == [NOON_MS]
    assert read("Time (ms),GPU Load\n0,5\n500,6", flags=start).times == [NOON_MS, NOON_MS + 500]
    assert "--map COLUMN=elapsed:s" in refusal(at(0, 2))
    assert read(at(0, 2), flags=f"{start} --map time=elapsed:min").times == [NOON_MS, NOON_MS + 120_000]
    assert read(at("46095,5"), flags="--map time=time:days").times == [NOON_MS]


def test_a_number_with_two_readings_is_never_guessed(read, refusal):
    log = "time;gpu;power\n2026-03-14 12:00;0;1.234\n"
    assert "may be 1.234 or 1234; pass --decimal" in refusal(log)
    assert read(log, flags="--decimal comma").gpus[0].power_watts == 1234
    assert read(log + "2026-03-14 12:01;0;2.5").gpus[0].power_watts == 1.234
    assert read(log + "2026-03-14 12:01;0;2,5").gpus[0].power_watts == 1234


def test_a_ratio_is_not_taken_for_a_percentage(read, refusal):
    log = "time,gpu_util\n2026-03-14 12:00,0.95\n2026-03-14 12:01,1\n"
    assert "may be a ratio" in refusal(log)
    assert read(log, flags="--map gpu_util=utilization_percent:ratio").gpus[0].utilization_percent == 95


def test_gpu_z(read):
    log = (
        "        Date        , GPU Clock [MHz] , CPU Temperature [°C] , GPU Temperature [°C] ,"
        " Hot Spot [°C] , Fan 1 Speed (RPM) [RPM] , Fan 1 Speed (%) [%] , System Memory Used [MB] ,"
        " Memory Used [MB] , GPU Load [%] , Memory Controller Load [%] , Power Consumption (%) [% TDP] ,"
        " Board Power Draw [W] ,\n"
        "2026-03-14 12:00:00 , 1785 , 91 , 55.5 , 70.1 , 1200 , 40 , 9000 , 700 , 3 , 80 , 20.0 , 64.2 ,\n"
    )
    (gpu,) = read(log.encode("cp1252")).gpus
    assert (gpu.temperature_celsius, gpu.fan_percent, gpu.memory_used_bytes) == (55.5, 40, 700 * MIB)
    assert (gpu.utilization_percent, gpu.memory_busy_percent, gpu.power_watts) == (3, 80, 64.2)


def test_look_alike_columns_are_left_alone(read, refusal):
    header = "timestamp, utilization.memory [%], cpu_temp, temperature.gpu.tlimit, memory_used_percent\n"
    (gpu,) = read(header + "2026/03/14 12:00:00, 95 %, 99, 20, 50").gpus
    assert (gpu.memory_busy_percent, gpu.memory_used_bytes, gpu.temperature_celsius) == (95, None, None)
    assert "speaks of a GPU" in refusal("time,temperature,humidity\n2026-03-14 12:00,20,50")


def test_map_and_columns(read, refusal):
    log = "when,die,die\n2026-03-14 12:00,212,50\n"
    assert "--map" in refusal(log)
    flags = "--map when=time --map DIE=temperature:F"
    assert "could both be temperature_celsius; leave one out" in refusal(log, flags=flags)
    assert read(log, flags=f"{flags} --map #3=ignore").gpus[0].temperature_celsius == 100
    assert "--columns" in refusal("".join(ROWS))
    assert read("".join(ROWS), flags=["--columns", HEADER]).records == read(LOG).records


def test_units_in_a_row_of_their_own(read):
    assert read("time,gpu temp\n,°F\n2026-03-14 12:00,122").gpus[0].temperature_celsius == 50


def test_a_column_for_each_gpu(read):
    gpus = read("time,temp,gpu0_temp,gpu1_temp\n2026-03-14 12:00,20,50,60").gpus
    assert [(gpu.index, gpu.temperature_celsius) for gpu in gpus] == [(0, 50), (1, 60)]


def test_reason_flags_join_into_the_mask(read):
    header = "timestamp, clocks_throttle_reasons.hw_thermal_slowdown, clocks_throttle_reasons.sw_power_cap\n"
    assert read(header + "2026/03/14 12:00:00, Active, Not Active").gpus[0].clock_event_reasons == 0x40


@pytest.mark.parametrize(
    ("cell", "note"),
    [
        *((cell, None) for cell in ("[N/A]", "N/A", "", "[Not Supported]", "[Unknown Error]", "NaN")),
        *((cell, "impossible values") for cell in ("2147483634", "0", "-1", "511", "1e999")),
        *((cell, "unreadable values") for cell in ("warm", "61 W", "6.1.1")),
    ],
)
def test_one_unknown_value_loses_no_other(read, cell, note):
    result = read(LOG.replace(", 61,", f", {cell},"))
    assert (result.gpus[0].temperature_celsius, result.gpus[0].power_watts) == (None, 30.25)
    assert re.findall(r"(\w+ values) taken as unknown: 1 \(line 2", result.notes) == ([note] if note else [])


def test_a_lost_gpu(read):
    gpus = read(LOG.replace("64, 33.00 W, 12 MiB", ", ".join(["[GPU is lost]"] * 3))).gpus
    assert [(gpu.unreadable, gpu.temperature_celsius) for gpu in gpus[2:]] == [(None, 63), ("lost", None)]


def test_torn_lines_are_counted_with_their_places(read):
    torn = [ROWS[0][:30] + "\n", ROWS[0][2:], ROWS[0][:20] + ROWS[1], 'a stray " quote\n']
    result = read(HEADER + ROWS[0] + "".join(torn) + "".join(ROWS[1:]) + ROWS[0][:41])
    assert result.records == read(LOG).records
    assert "bad lines skipped: 5 (line 3: 3 cells where the header has 6; line 4: " in result.notes


def test_torn_gzip_keeps_what_is_whole(read):
    result = read(gzip.compress(LOG.encode())[:-8])
    assert len(result.gpus) == 4
    assert "torn ends: 1" in result.notes


def sweeps(*temperatures):
    return "timestamp, temperature.gpu\n" + "".join(
        f"2026/03/14 12:00:{second:02}.{3 * turn:03}, {temperature}\n"
        for second, sweep in enumerate(temperatures)
        for turn, temperature in enumerate(sweep)
    )


def test_several_gpus_without_ids_are_never_merged(read, refusal):
    log = sweeps([40, 80], [41, 81], [82], [43, 83])
    assert "--gpus N" in refusal(log)
    assert "--gpus N" in refusal(re.sub(r"\.\d{3}", "", log))
    result = read(log, flags="--gpus 2")
    assert [(gpu.index, gpu.temperature_celsius) for gpu in result.gpus] == [
        (0, 40), (1, 80), (0, 41), (1, 81), (0, 43), (1, 83),
    ]  # fmt: skip
    assert "incomplete sweeps skipped: 1" in result.notes


def test_gpus_told_apart_by_address_alone(read):
    log = "timestamp, pci.bus_id, temperature.gpu\n2026/03/14 12:00:00, 00000000:9C:00.0, 50\n"
    gpus = read(log + "2026/03/14 12:00:00, 00000000:1A:00.0, 60").gpus
    assert [(gpu.index, gpu.info.pci_address) for gpu in gpus] == [(0, "0000:1a:00.0"), (1, "0000:9c:00.0")]


def test_row_numbers_are_not_taken_for_gpus(read, refusal):
    log = "index,time,gpu_temp\n" + "".join(f"{n},{1773489600 + n},50\n" for n in range(30))
    assert "--map 'index'=ignore" in refusal(log)
    assert {gpu.index for gpu in read(log, flags="--map index=ignore").gpus} == {0}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (HEADER, "it has no rows"),
        (HEADER + "x\n", "line 2: 1 cells where the header has 6"),
        (HEADER + "2026/03/14 12:00:00, 0, L4, N/A, N/A, N/A", "every value is missing"),
        ("index, temperature.gpu\n0, 50", "add `timestamp`"),
        (b"PK\x03\x04...", "save it as CSV"),
        (HEADER + "x\n" * 10_001 + ROWS[0], "none of its first 10,000 rows"),
        (LOG + "x" * (MAX_LINE_CHARACTERS + 1), "line 6 is longer than"),
        (gzip.compress(LOG.encode() + b"\0" * 2**25, mtime=0), "expands more than 400 times"),
        ("time,gpu,temp\n" + "".join(f"1773489600,GPU-{n},50\n" for n in range(1025)), "1,024 GPUs"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refusals_name_the_file_and_the_cause(refusal, content, cause):
    message = refusal(LOG, content)
    assert "file1: " in message
    assert cause in message


def test_nvidia_smi_dmon(read):
    result = read(
        "#Date       Time        gpu    pwr  gtemp  mtemp     sm    mem   mclk   pclk\n"
        "#YYYYMMDD   HH:MM:SS    Idx      W      C      C      %      %    MHz    MHz\n"
        " 20260301   00:00:10      3    600     91     70     99     40   2619   1980\n"
    )
    (gpu,) = result.gpus
    assert result.times == [1772323210000]
    assert (gpu.index, gpu.power_watts) == (3, 600)
    assert (gpu.temperature_celsius, gpu.memory_temperature_celsius) == (91, 70)
    assert (gpu.sm_clock_mhz, gpu.memory_used_bytes) == (None, None)  # Its sm and mem are percentages.
