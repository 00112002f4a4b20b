"""Whatever is done to a file, it is either read into sound messages or refused with a reason."""

import gzip
import os
import tempfile
from functools import cache
from io import BytesIO
from pathlib import Path
from zoneinfo import ZoneInfo

import fastavro
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.errors import InputError
from racksense.intake import objection, scrub_telemetry
from racksense.producers.files import ReadOptions, RecordingWriter, open_recording
from racksense.schemas.control import Command, Decision
from racksense.schemas.framing import encode
from racksense.schemas.telemetry import DeviceEvent, GpuInfo, GpuSample, HostSample, Reading, Telemetry

TEXTS = [
    "timestamp, index, uuid, name, temperature.gpu, memory.used [MiB], clocks_event_reasons.active\n"
    "2026/10/25 02:30:00.250, 0, GPU-a, L4, 61, 1234 MiB, 0x4\n"
    "2026/10/25 02:30:00.253, 1, GPU-b, L4, [N/A], 12 MiB, 0x0\n",
    "Title\nDate;Time;GPU Load [%];Power (W)\n;;%;W\n03/04/26;1:00:00 PM;5;1.234\n"
    "13/04/26;1:00:01 PM;6;2,5\n",
    "time,source,device,GPU_I_ID,metric,value,unit\n1773489600,n01,0,,DCGM_FI_DEV_FB_USED,61,MiB\n"
    "1773489600,n01,0,3,DCGM_FI_DEV_FB_FREE,1e3,\n1773489610.5,n01,0,,DCGM_FI_DEV_XID_ERRORS,79,\n",
    'elapsed_s\tgpu0_temp\tgpu1_temp\n0\t"50"\t122 F\n0:00:10.5\t51\t52\n',
    "time,pci.bus_id,gpu_util\nSat Mar 14 12:00:00 CET 2026,0000:01:00.0,5\n"
    "20260314T120000Z,0000:02:00.0,6\n",
    "<nvidia_smi_log><timestamp>Fri Aug  4 11:44:30 2023</timestamp>\n"
    '<gpu id="0000:01:00.0"><uuid>GPU-a</uuid>'
    "<temperature><gpu_temp>27 C</gpu_temp></temperature><mig_devices><mig_device><gpu_instance_id>3"
    "</gpu_instance_id><fb_memory_usage><used>1 MiB</used></fb_memory_usage></mig_device></mig_devices>"
    "</gpu>\n</nvidia_smi_log>\n",
]
PIECES = [
    *",;\t\n\r\"' :./-+[]()#%0159\0\x1b²٣é",
    "1e999",
    "9" * 30,
    "nan",
    "[GPU is lost]",
    "GPU-",
    "+99:99",
]
PIECES += [
    "time",
    "gpu",
    "value",
    "serial",
    "row_remap_failed",
    "0x",
    "4294967295",
    "lost",
    "PM",
    "Z",
    "days",
]
OPTIONS = [
    ReadOptions(),
    ReadOptions(timezone=ZoneInfo("Europe/Berlin"), gpus=2, decimal=",", start_ms=4_102_444_799_000),
    ReadOptions(columns="time,gpu,temp", date_order="ymd", host="n01"),
    ReadOptions(mapping={"#1": "time:days", "#3": "serial", "name": "gpu"}),
]


@cache
def recordings():
    gpu = GpuSample("GPU-a", 0, temperature_celsius=50.0, info=GpuInfo("L4"))
    reading = Reading(1_773_489_600_000, [gpu], HostSample(cpu_percent=1.0), [DeviceEvent("xid", "nvml", 79)])
    with tempfile.TemporaryDirectory() as folder:
        with RecordingWriter(path := Path(folder, "a.avro"), [Telemetry, Decision]) as writer:
            writer.write(Decision("live", 1, Command("k", 5, "op", "clear")))
            writer.write(Telemetry("live", "c1", "n01", 1, 1, [reading], 1000))
        deflated = path.read_bytes()
    reader = fastavro.reader(BytesIO(deflated))
    fastavro.writer(plain := BytesIO(), reader.writer_schema, reader, sync_marker=b"0123456789abcdef")
    return [plain.getvalue(), deflated.replace(deflated[-16:], b"0123456789abcdef")]


def damaged(data, edits):
    for from_end, length, piece in edits:
        start = len(data) - from_end % (len(data) + 1)
        data = data[:start] + piece + data[start + length :]
    return data


def check(data, options):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        try:
            recording = open_recording([Path(file.name)], options)
        except InputError as error:
            assert str(error).startswith(file.name)
            assert str(error).isprintable()
            return
    with recording:
        messages = [record for record in recording.records("fuzz") if isinstance(record, Telemetry)]
    assert all(note.isprintable() for note in recording.notes)
    times = [message.readings[0].time_ms for message in messages]
    assert times == sorted(times)
    for message in messages:
        assert (objection(message), scrub_telemetry(message)) == (None, 0)
        encode(message)


pieces = st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=4)
edits = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 8), pieces), max_size=4)
examples = settings(max_examples=int(os.environ.get("RACKSENSE_FUZZ_EXAMPLES", 300)))


@examples
@given(st.sampled_from(TEXTS), edits, st.sampled_from(OPTIONS))
def test_damaged_text(text, edits, options):
    check(damaged(text.encode(), edits), options)


@examples
@given(st.integers(0, 3), edits)
def test_damaged_binary(choice, edits):
    packed = [gzip.compress(TEXTS[0].encode(), mtime=0), TEXTS[0].encode("utf-16")]
    check(damaged([*recordings(), *packed][choice], edits), ReadOptions())
