"""Reports from operators, rebuilt as the files that they would have had, and replayed."""

from datetime import UTC, datetime, timedelta

import pytest

import racksense

START = datetime(2026, 3, 1, tzinfo=UTC)
BOOT = "Linux version 6.8.0-50-generic"


def moment(seconds):
    return START + timedelta(seconds=seconds)


def uuid(index):
    return f"GPU-0000000{index}-aaaa-4bbb-8ccc-0123456789ab"


@pytest.fixture
def replay(tmp_path):
    def replay(**files):
        for name, lines in files.items():
            (tmp_path / name).write_text("\n".join(lines) + "\n")
        changes = list(racksense.replay([tmp_path / name for name in files]))
        return [each for each in changes if each["type"] == "incident"], changes

    return replay


def long_table(rows):
    cells = (f"{moment(at).isoformat()},n01,{device},{metric},{value}" for at, device, metric, value in rows)
    return ["time,source,device,metric,value", *cells]


def kernel_log(*lines):
    return [f"{moment(at):%Y-%m-%dT%H:%M:%S%z} n01 kernel: {text}" for at, text in lines]


def smi_log(rows, more=""):
    header = f"timestamp, index, uuid, pci.bus_id, temperature.gpu, utilization.gpu [%]{more}"
    return [header] + [
        f"{moment(at):%Y/%m/%d %H:%M:%S}.000, {index}, {uuid(index)}, 00000000:0{index + 1}:00.0, {cells}"
        for at, index, cells in rows
    ]


def story(incidents):
    return [(each["time"][11:19], each["action"]) for each in incidents if each["action"] != "update"]


def test_a_reboot_after_all_gpus_fell_resolves_their_one_incident_and_opens_nothing(replay):
    incidents, _ = replay(
        table=long_table(
            (at, index, f"DCGM_FI_DEV_{metric}", value)
            for at in range(0, 900, 10)
            for index in range(8)
            for metric, value in (
                ("GPU_TEMP", 40),
                ("GPU_UTIL", 50),
                ("XID_ERRORS", 79 * (120 <= at < 600)),
                ("TOTAL_ENERGY_CONSUMPTION", (at - 590 if at >= 600 else at + 9000) * 300_000),
            )
        )
    )
    assert story(incidents) == [("00:02:15", "open"), ("00:10:00", "resolve")]
    assert {(each["cause"], each["culprit"]) for each in incidents} == {("gpu_lost", "host/n01")}
    assert "suspect the host and not a GPU" in incidents[0]["advice"]


@pytest.mark.parametrize("with_samples", [True, False])
@pytest.mark.parametrize(("fallen", "culprit"), [([2], f"gpu/{uuid(2)}"), ([2, 5], "host/n01")])
def test_a_fall_the_verdict_on_all_gpus_and_the_loss_are_one_incident(replay, fallen, culprit, with_samples):
    verdict = "154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"
    files = {
        "log": kernel_log(
            *((100, f"NVRM: GPU at PCI:0000:0{index + 1}:00: {uuid(index)}") for index in fallen),
            *(
                (100, f"NVRM: Xid (PCI:0000:0{index + 1}:00): 79, GPU has fallen off the bus.")
                for index in fallen
            ),
            *((101, f"NVRM: Xid (PCI:0000:0{index + 1}:00): {verdict}") for index in range(8)),
            (900, BOOT),
        )
    }
    if with_samples:
        times = [*range(0, 690, 30), *range(930, 1500, 30)]
        files["table"] = smi_log(
            (at, index, "60, 97 %")
            for at in times
            for index in range(8)
            if not (index in fallen and 100 < at < 900)
        )
    incidents, changes = replay(**files)
    assert [action for _, action in story(incidents)] == ["open", "resolve"]
    assert {(each["cause"], each["culprit"]) for each in incidents} == {("gpu_lost", culprit)}
    names = map(str if with_samples else uuid, fallen)
    assert incidents[0]["summary"].endswith(" and ".join(names))
    lost = {(each["time"][11:19], each["gpu"]) for each in changes if "lost" in each.get("reasons", ())}
    assert lost == {("00:01:40", uuid(index)) for index in fallen}


@pytest.mark.parametrize(
    ("later", "resolved_at"),
    [("32, 0 %, 69000", None), ("60, 97 %, 69000", "01:45:00"), ("32, 0 %, 0", "01:45:00")],
    ids=["idle", "clean under load", "reset"],
)
def test_errors_that_stop_with_the_job_are_no_recovery(replay, later, resolved_at):
    def cells(at):
        return f"60, 97 %, {at * 77}"[:20] if at < 900 else "32, 0 %, 69000" if at < 6000 else later

    rows = ((at, 0, cells(at)) for at in range(0, 7200, 60))
    incidents, _ = replay(table=smi_log(rows, ", ecc.errors.corrected.volatile.total"))
    assert story(incidents) == [("00:01:00", "open")] + [(resolved_at, "resolve")] * bool(resolved_at)
    assert "until the GPU has run clean under load, or is reset or replaced" in incidents[1]["change"]
    assert not any("uncorrectable" in each["advice"] for each in incidents)


def test_a_nic_that_nothing_identifies_is_said_to_seem_renamed(replay):
    def nic(at):
        name, state = (
            ("mlx5_3", "1: DOWN" if at >= 240 else "4: ACTIVE") if at < 660 else ("ibp154s0", "4: ACTIVE")
        )
        return [(at, name, "state", state), (at, name, "port_xmit_packets", at * 10**6)]

    times = [*range(0, 660, 60), *range(780, 3600, 60)]
    rows = (row for at in times for row in [(at, 0, "DCGM_FI_DEV_GPU_TEMP", 60), *nic(at)])
    incidents, _ = replay(table=long_table(rows), log=kernel_log((720, BOOT)))
    assert story(incidents) == [("00:05:15", "open")]
    assert "seems to have been renamed: ibp154s0" in incidents[-1]["advice"]
    assert any("`racksense retire nic/n01/mlx5_3`" in each["change"] for each in incidents)
