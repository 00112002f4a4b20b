"""A kernel log beside samples: the Xid must reach the right host and GPU."""

import json

import pytest

from racksense.cli import main

UUIDS = [f"GPU-{index}aaaaaaa-1111-2222-3333-444444444444" for index in range(2)]
XID = "NVRM: Xid (PCI:0000:19:00): 48, pid=1, name=python, DBE\n"
DMESG = f"2026-03-01T00:01:40,000000+00:00 {XID}"


def journal(host):
    return f"2026-03-01T00:01:40+0000 {host} kernel: {XID}"


def table(host=None, *, uuids=True):
    """Two GPUs. The second, at 0000:19:00, gets a DBE."""
    rows = [["timestamp", "host", "index", "uuid", "pci.bus_id", "ecc.errors.uncorrected.volatile.total"]]
    for second in range(0, 300, 10):
        for gpu in range(2):
            errors = int(gpu and second > 100)
            rows.append([1772323200 + second, host, gpu, UUIDS[gpu], f"00000000:{18 + gpu}:00.0", errors])
    kept = [0, *[1] * bool(host), 2, *[3] * uuids, 4, 5]
    return "\n".join(",".join(str(row[place]) for place in kept) for row in rows)


@pytest.fixture
def replay(tmp_path, capsys):
    """The hosts and GPUs of the Xids, and the culprits of the incidents."""

    def replay(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        assert main(["replay", "--json", *(str(tmp_path / name) for name in files)]) == 0
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        return (
            [(line["host"], line["gpu"]) for line in lines if line.get("kind") == "xid"],
            [line["culprit"] for line in lines if line.get("action") == "open"],
        )

    return replay


@pytest.mark.parametrize(
    ("log", "samples", "host"),
    [
        (DMESG, table("n01"), "n01"),
        (DMESG, table(), "unnamed-host"),
        (journal("n01"), table(), "n01"),
        (journal("n01.example.com"), table("n01"), "n01"),
        (journal("n01"), table("n01.example.com"), "n01.example.com"),
        (f"[  100.000000] {XID}", table("n01"), "n01"),
    ],
    ids=["log without host", "neither", "table without host", "domain in log", "domain in table", "uptime"],
)
def test_a_dbe_and_its_xid_are_one_incident(replay, log, samples, host):
    assert replay({"log": log, "samples": samples}) == ([(host, UUIDS[1])], [f"gpu/{UUIDS[1]}"])


@pytest.mark.parametrize("layout", ["{host}.{kind}", "{host}/gpu.{kind}"])
def test_logs_go_to_the_hosts_that_they_are_named_after(replay, layout):
    files = {}
    for number, host in enumerate(["n01", "n02"]):
        files[layout.format(host=host, kind="csv")] = table(uuids=False) + "\n" * number
        files[layout.format(host=host, kind="dmesg")] = DMESG + "\n" * number
    assert replay(files) == ([("n01", "n01/1"), ("n02", "n02/1")], ["gpu/n01/1", "gpu/n02/1"])


@pytest.mark.parametrize(
    ("log", "hosts", "host"),
    [
        (DMESG, ["n01", "n02"], "unnamed-host"),
        (journal("n02"), ["n01"], "n02"),
        (journal("n01.east"), ["n01.west"], "n01.east"),
        (journal("n01"), ["n01.east", "n01.west"], "n01"),
    ],
    ids=["two hosts", "another host", "another domain", "two domains"],
)
def test_a_log_that_may_be_of_another_machine_stays_apart(replay, log, hosts, host):
    xids, _ = replay({"log": log} | {f"{name}.csv": table(name, uuids=False) for name in hosts})
    assert xids == [(host, f"{host}/0000:19:00.0")]


@pytest.mark.parametrize("log", [DMESG, f"[  500.000000] {XID}"], ids=["dated", "uptime"])
def test_a_scrape_without_a_time_is_not_followed_by_silence(replay, log):
    labels = f'gpu="1",UUID="{UUIDS[1]}",pci_bus_id="00000000:19:00.0",Hostname="n01"'
    scrape = f"DCGM_FI_DEV_GPU_TEMP{{{labels}}} 50\n"
    assert replay({"log": log, "scrape": scrape}) == ([("n01", UUIDS[1])], [f"gpu/{UUIDS[1]}"])
