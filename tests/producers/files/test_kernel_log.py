from datetime import UTC, datetime, timedelta

import pytest

from racksense.times import iso

XID = "NVRM: Xid (PCI:0000:9b:00): 48, pid=1, name=python, DBE"
BOOT = "Linux version 6.8.0-45-generic (buildd@lcy02)"
START = "--start 2026-03-01T00:00"


def events(result):
    return [
        (iso(message.readings[0].time_ms), message.source, event)
        for message in result.messages
        for event in message.readings[0].events
    ]


def test_every_capture_is_read_or_declined(read, refusal, samples):
    reasons = dict.fromkeys(["dmesg-iso-nccl.log", "kmsg-nvswitch.log", "kmsg-peermem.log"], "no GPU errors")
    reasons["fabricmanager.log"] = "Fabric Manager's log"
    assert {path.name for path in (samples / "kmsg").iterdir()} == {*reasons, "dmesg-xid-119.log"}
    for name, reason in reasons.items():
        assert reason in refusal(samples / "kmsg" / name)
    found = events(read(samples / "kmsg/dmesg-xid-119.log"))
    clocks = ["24:18", "24:24", "24:30", "27:12", "30:13"]
    assert [time for time, _, _ in found] == [f"2025-02-23T16:{clock}.000Z" for clock in clocks]
    assert {(it.kind, it.origin, it.code, it.pci_address, it.gpu) for _, _, it in found} == {
        ("xid", "kernel", 119, "0000:9b:00.0", "GPU-509665ad-b600-ac93-3616-d754b23d636d")
    }
    assert found[-1][2].text.endswith("(GSP_RM_CONTROL) (0x20803032 0x58c).")


@pytest.mark.parametrize(
    ("prefix", "host"),
    [
        ("[   65.000000] ", None),
        ("<4>[   65.000000] [ T1234] ", None),
        ("4,1021,65000000,-;", None),
        ("4,1021,65000000,-,caller=T12;", None),
        ("[Sun Mar  1 00:01:05 2026] ", None),
        ("[So Mar  1 00:01:05 2026] ", None),
        ("2026-03-01T01:01:05,000000+01:00 ", None),
        ("kern  :warn  : 2026-03-01T00:01:05,000000+00:00 ", None),
        ("Mar  1 00:01:05 n01 kernel: [ 9999.123456] ", "n01"),
        ("Mar 01 00:01:05.000000 n01.example.org kernel: ", "n01.example.org"),
        ("Mar  1 00:01:05 n01 kernel: message repeated 2 times: [ [ 9.1] ", "n01"),
        ("/var/log/kern.log.1:Mar  1 00:01:05 n01 kernel: ", "n01"),
        ("2026-02-28T19:01:05-0500 n01 kernel: ", "n01"),
        ("2026-03-01T00:01:05.000000+00:00 n01 kernel: ", "n01"),
        ("Sun 2026-03-01 00:01:05 UTC n01 kernel: ", "n01"),
        ("1772323265.000000 n01 kernel: ", "n01"),
        ("[   65.000000] n01 kernel: ", "n01"),
        ("n01: [Sun Mar  1 00:01:05 2026] ", "n01"),
        ("10.0.0.1: kern: warning: [2026-03-01T00:01:05.000000000Z]: ", "10.0.0.1"),
    ],
)
def test_prefixes(read, prefix, host):
    ((time, source, event),) = events(read(prefix + XID, flags=START))
    assert (time, source, event.text) == ("2026-03-01T00:01:05.000Z", host or "unnamed-host", XID)


def test_times_without_a_zone_follow_the_flag(read):
    result = read(f"[Sun Mar  1 01:00:00 2026] {XID}", flags="--timezone Europe/Berlin")
    assert events(result)[0][0] == "2026-03-01T00:00:00.000Z"


def test_uptimes_keep_their_order_through_a_reboot_and_say_what_is_assumed(read):
    result = read(f"[ 500.000000] {XID}\n[ 0.000000] {BOOT}\n[ 20.000000] {XID}\n")
    assert [(time[11:], event.kind) for time, _, event in events(result)] == [
        ("00:08:20.000Z", "xid"),
        ("00:08:20.001Z", "boot"),
        ("00:08:40.001Z", "xid"),
    ]
    assert "pass --start" in result.notes
    assert "its uptime starts again" in result.notes
    result = read(f"{XID}\n{BOOT}\n")
    assert [event.kind for _, _, event in events(result)] == ["xid", "boot"]
    assert "it has no times" in result.notes


def test_dates_without_a_year(read):
    log = f"Dec 31 23:59:59 n01 kernel: {XID}\nJan  1 00:00:01 n01 kernel: {XID}\n"
    assert [time[:10] for time, _, _ in events(read(log, flags="--start 2024-12-01"))] == [
        "2024-12-31",
        "2025-01-01",
    ]
    day = datetime.now(UTC) - timedelta(days=300)
    result = read(f"{day:%b %d} 12:00:00 n01 kernel: {XID}")
    assert events(result)[0][0].startswith(f"{day:%Y-%m-%d}")
    assert f"taken to be in {day.year}; see --start" in result.notes


def test_hosts_of_one_log_are_kept_apart(read):
    uuid = "GPU-509665ad-b600-ac93-3616-d754b23d636d"
    lines = [("a", f"NVRM: GPU at PCI:0000:9b:00: {uuid}"), ("b", XID), ("a", XID)]
    result = read("".join(f"Mar  1 00:00:00 {host} kernel: {text}\n" for host, text in lines))
    assert [(host, event.gpu) for _, host, event in events(result)] == [("a", uuid), ("b", None)]


def test_further_lines_of_a_message_have_its_time_and_host(read):
    result = read(
        "2026-03-01T00:00:07+0000 n01 kernel: NVRM: The NVIDIA GPU 0000:b3:00.0\n"
        "                NVRM: (PCI ID: 10de:26b5) installed in this system has\n"
        "                NVRM: fallen off the bus and is not responding to commands.\n"
    )
    ((time, host, event),) = events(result)
    assert (time, host, event.code, event.pci_address) == (
        "2026-03-01T00:00:07.000Z",
        "n01",
        79,
        "0000:b3:00.0",
    )


def test_a_storm_hides_no_other_code(read):
    result = read(f"[ 1.000000] {XID}\n" * 5000 + "[ 1.000000] NVRM: Xid (PCI:0000:9b:00): 79, gone\n")
    assert [event.code for _, _, event in events(result)] == [48] * 100 + [79]
    assert "skipped: 4,900" in result.notes


def test_a_quiet_log_is_good_news(read, refusal):
    quiet = "[ 1.000000] NVRM: loading NVIDIA UNIX x86_64 Kernel Module\n[ 2.000000] eth0: link is up\n"
    assert refusal(quiet).endswith(
        "it is a kernel log with no GPU errors: no Xid, SXid or fallen GPU in 2 lines"
    )
    table = "time,gpu,temperature.gpu\n2026-03-01T00:00:00Z,0,50\n"
    beside = read(table, quiet)
    assert beside.records == read(table).records
    assert "no GPU errors" in beside.notes
    assert "no GPU errors" in read(f"[ 0.000000] {BOOT}\n").notes


def test_what_could_not_be_read_is_not_good_news(refusal):
    assert "no lines of the kernel's" in refusal("Mar  1 00:00:00 n01 sshd[7]: Accepted publickey\n")
    assert "dmesg --time-format iso" in refusal(f"[  +0.000003] {XID}\n")
    for text in (f"Mar  1 00:00:00 n01 someone: {XID}", f"odd | prefix | {XID}", f"[ 1.0] {XID[:24]}"):
        assert "not in a known form" in refusal(text)
