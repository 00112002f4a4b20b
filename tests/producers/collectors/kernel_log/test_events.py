import pytest

from racksense.producers.collectors.kernel_log.events import Messages, Repeats
from racksense.schemas.telemetry import DeviceEvent

XID = "NVRM: Xid (PCI:0000:9b:00): "
SXID = "nvidia-nvswitch1: SXid (PCI:0000:06:00.0): "
FALLEN = "NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus."
UUID = "GPU-509665ad-b600-ac93-3616-d754b23d636d"


def events(*texts, gap_ms=1):
    messages = Messages()
    return list(filter(None, (messages.read(n * gap_ms, text) for n, text in enumerate(texts))))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NVRM: Xid (0000:03:00): 14, Channel 00000001", {"code": 14, "pci_address": "0000:03:00.0"}),
        (XID + "13, pid='<unknown>', name=<unknown>, fatal Warp Exception", {"code": 13}),
        ("NVRM: Xid (PCI:0000:9b:00 GPU-I:11 GPU-CI:00): 94, pid=7, Contained", {"code": 94, "instance": 11}),
        (XID + "149, NETIR_LINK_EVT Fatal   XC0 i0 Link 00 (0x026001c6)", {"code": 149, "fatal": True}),
        (XID + "145, RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2)", {"code": 145, "fatal": False}),
        (XID + "145, pid=1, name=a, Fatal, b, RLW Nonfatal XC0 i0 Link 1", {"code": 145, "fatal": False}),
        (
            XID + "74, pid=1, name=python, NVLink: fatal error detected on link 6(0x0, 0x0)",
            {"code": 74, "fatal": True},
        ),
        (XID + "74, NVLink: non-fatal error detected on link 6", {"code": 74, "fatal": False}),
        (XID + "74, NVLink: failed to train link 0", {"code": 74}),
        (
            XID + "154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
            {"code": 154, "recovery_action": 2},
        ),
        (
            XID + "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
            {"code": 154, "recovery_action": 0},
        ),
        (FALLEN, {"code": 79}),
        ("NVRM: GPU at 0000:9b:00.0 has fallen off the bus.", {"code": 79}),
        (
            SXID + "20034, Fatal, Link 48 LTSSM Fault Up",
            {"kind": "sxid", "code": 20034, "pci_address": "0000:06:00.0", "fatal": True},
        ),
        (
            SXID + "12028, Non-fatal, Link 32 egress",
            {"kind": "sxid", "code": 12028, "pci_address": "0000:06:00.0", "fatal": False},
        ),
        ("Linux version 6.8.0", {"kind": "boot", "pci_address": None}),
    ],
)
def test_messages(text, expected):
    usual = {"kind": "xid", "origin": "kernel", "pci_address": "0000:9b:00.0", "text": text}
    assert events(text) == [DeviceEvent(**usual | expected)]


def test_details_of_an_sxid_are_no_events():
    details = ["Severity 1 Engine instance 30 Sub-engine instance 00", "Data {0x10000000, 0x0}"]
    assert len(events(*(f"{SXID}20034, {text}" for text in ["Fatal, Link 30", *details]))) == 1


def test_a_fall_that_is_told_twice_is_one_event():
    xid = XID + "79, pid=1, GPU has fallen off the bus."
    assert [len(events(*texts)) for texts in ([xid, FALLEN], [FALLEN, xid], [xid, FALLEN, xid])] == [1, 1, 2]
    assert len(events(xid, FALLEN.replace("9b", "9c"))) == len(events(xid, FALLEN, gap_ms=60_000)) == 2


@pytest.mark.parametrize("line_end", ["\n", "\\x0a", "#012"])
def test_the_fall_that_spans_lines(line_end):
    parts = [
        "The NVIDIA GPU 0000:9b:00.0",
        "(PCI ID: 10de:26b5) installed in this system has",
        "fallen off the bus.",
    ]
    (event,) = events(*line_end.join(f"NVRM: {part}" for part in parts).split("\n"))
    assert (event.code, event.pci_address, event.text) == (79, "0000:9b:00.0", f"NVRM: {' '.join(parts)}")
    assert not events(
        f"NVRM: {parts[0]}", "NVRM: is not supported", "NVRM: by this driver", f"NVRM: {parts[2]}"
    )


def test_a_uuid_holds_for_its_address_until_a_boot():
    told = events(
        f"NVRM: GPU at PCI:0000:9b:00: {UUID}",
        FALLEN,
        XID.replace("9b", "9c") + "31, x",
        "Linux version 6",
        FALLEN,
    )
    assert [event.gpu for event in told] == [UUID, None, None, None]


def test_text_is_short_and_printable():
    (event,) = events(XID + "31, name=\x1b[2J" + "x" * 5000)
    assert (len(event.text), event.text.isprintable()) == (1000, True)


def test_repeats_are_thinned_but_no_new_code_or_verdict():
    repeats = Repeats(per_second=1)
    told = [
        (0, 13, None),
        (1, 13, None),
        (2, 48, None),
        (3, 154, 1),
        (4, 154, 0),
        (5, 154, 1),
        (6, 154, 1),
        (1000, 13, None),
    ]
    passed = [
        at
        for at, code, action in told
        if repeats.admit(at, DeviceEvent("xid", "kernel", code, recovery_action=action))
    ]
    assert passed == [0, 2, 3, 4, 5, 1000]
