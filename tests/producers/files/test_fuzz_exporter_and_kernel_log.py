"""As test_fuzz, for dcgm-exporter's metrics and kernel logs, and for a live scrape."""

import json
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from racksense.errors import InputError
from racksense.intake import objection, scrub_telemetry
from racksense.producers.collectors.dcgm.scrapes import Scrapes
from racksense.producers.files import ReadOptions
from racksense.schemas.framing import encode
from racksense.schemas.telemetry import Telemetry
from tests.producers.files.test_fuzz import OPTIONS, PIECES, check, damaged, examples

LABELS = {"gpu": "0", "UUID": "GPU-a", "Hostname": "dcgm-exporter-x", "modelName": "L4"}
SCRAPES = [
    '# TYPE a gauge\nDCGM_FI_DEV_GPU_TEMP{gpu="0",UUID="GPU-a",Hostname="n01",pod="a\\"b"} 61 1773489600000\n'
    'DCGM_FI_DEV_XID_ERRORS{gpu="0",UUID="GPU-a",Hostname="n01",err_code="79"} 79 1773489630.5 # {a="b"} 1\n',
    'Sat Mar 14 12:00:00 UTC 2026\nDCGM_FI_DEV_FB_USED{gpu="0",GPU_I_ID="3",GPU_I_PROFILE="1g"} 5\n'
    'DCGM_FI_DEV_FB_FREE{gpu="0",GPU_I_ID="3",pci_bus_id="00000000:03:00.0"} 1e3\n',
    'dcgm_gpu_temp{uuid="GPU-a",instance="n:1"} 5\n{__name__="dcgm_xid_errors", gpu="0"} 0\n'
    'dcgm_xid_errors{gpu="0"} 4\ndcgm_gpu_temp{uuid="GPU-a",instance="n:1"} 6\n',
]
TEXTS = [
    *SCRAPES,
    json.dumps(
        [
            {"metric": {"__name__": "dcgm_gpu_temp"} | LABELS, "values": [[1773489600.5, "61"]]},
            {"metric": {"__name__": "dcgm_xid_errors"} | LABELS, "value": [1773489630, "79"]},
        ]
    ),
    "4,1,5000,-;NVRM: GPU at PCI:0000:9b:00: GPU-509665ad-b600-ac93-3616-d754b23d636d\n"
    "[ 99.5] NVRM: Xid (PCI:0000:9b:00 GPU-I:01): 154, GPU recovery action changed from 0x0 (None) to 0x2\n"
    "<5>[ 0.0] Linux version 6\n",
    "Feb 29 10:30:06 n01 kernel: NVRM: The NVIDIA GPU 0000:b3:00.0\n  NVRM: fallen off the bus\n"
    "2026-03-01T00:00:00,000000+01:00 nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 4\n"
    "n02: [Sun Feb 23 16:24:18 2025] NVRM: Xid (PCI:0000:9b:00): 74, pid=1, name=a, NVLink: fatal\n",
]
MORE = [
    *"{}=\\",
    "\\ud800",
    "\\u0000",
    "\\n",
    "null",
    "[]",
    "+Inf",
    "-1",
    "GPU is lost",
    "<<<NULL>>>",
    "kernel: ",
    "#012",
]
pieces = st.sampled_from(PIECES + MORE).map(str.encode) | st.binary(max_size=4)
edits = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 8), pieces), max_size=4)
mapped = ReadOptions(mapping={"modelName": "host", "dcgm_gpu_temp": "serial", "value": "last_xid"})


@examples
@given(st.sampled_from(TEXTS), edits, st.sampled_from([*OPTIONS, mapped]))
def test_damaged_files(text, edits, options):
    check(damaged(text.encode(), edits), options)


@examples
@given(st.lists(st.tuples(st.sampled_from(SCRAPES), edits), max_size=3))
def test_damaged_scrapes(answers):
    scrapes = Scrapes(None, "n01")
    for number, (text, edits) in enumerate(answers):
        with suppress(InputError):
            answer = damaged(text.encode(), edits).decode(errors="replace")
            for host, reading in scrapes.read(10**12 + number, answer).items():
                message = Telemetry("live", "c1", host, 0, 0, [reading])
                assert scrub_telemetry(message) == 0
                assert objection(message) is None
                encode(message)


@pytest.mark.parametrize(
    "run", [" ", "\n", "a", "9", '"', "\\", "{", "[", 'a="",', "#012", "pid=", "log", '{"']
)
def test_long_runs_take_no_long_time(run):
    began = time.process_time()
    for start in (
        "",
        SCRAPES[0] + "dcgm_gpu_temp{",
        TEXTS[3][:40],
        "[ 1.0] NVRM: Xid (PCI:0000:9b:00): 74, ",
    ):
        check((start + run * (70_000 // len(run))).encode(), ReadOptions())
    assert time.process_time() - began < 10
