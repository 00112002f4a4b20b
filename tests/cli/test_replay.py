import time

import pytest

import racksense as library
from racksense.cli import main
from racksense.schemas.findings import Status
from racksense.schemas.framing import encode
from racksense.sinks.servicenow.standin import StandIn
from racksense.times import iso
from tests.processes import json_lines, racksense, write_config
from tests.scenarios import troubled_fleet, write_recording
from tests.timeline import Timeline, during, ms


@pytest.fixture
def hot_log(tmp_path):
    rows = [
        f"{iso(ms(second))},n01,0,DCGM_FI_DEV_GPU_TEMP,{86 if second < 300 else 60}"
        for second in range(0, 700, 10)
    ]
    path = tmp_path / "hot.csv"
    path.write_text("\n".join(["time,source,device,metric,value", *rows]))
    return path


def test_json_lines_follow_the_interface(hot_log):
    lines = json_lines("replay", hot_log)
    assert [(line["type"], line["time"][11:], line.get("status") or line["action"]) for line in lines] == [
        ("status", "00:00:00.000Z", "active"),
        ("status", "00:03:00.000Z", "warning"),
        ("incident", "00:03:00.000Z", "open"),
        ("status", "00:05:00.000Z", "active"),
        ("incident", "00:10:00.000Z", "resolve"),
    ]
    assert (
        lines[1].items()
        >= {"host": "n01", "gpu": "n01/0", "instance": None, "reasons": ["temperature"]}.items()
    )
    expected = {"severity": "warning", "cause": "gpu_overheat", "culprit": "gpu/n01/0", "affected_gpus": 1}
    assert lines[2].items() >= expected.items()
    assert list(library.replay([hot_log])) == lines


def test_a_whole_fleets_lines_come_in_time_order(tmp_path):
    times = [
        line["time"] for line in library.replay([write_recording(troubled_fleet(2), tmp_path / "f.avro")])
    ]
    assert len(times) > 100
    assert times == sorted(times)


def test_without_flags_a_person_gets_a_summary_and_nothing_is_kept(hot_log, tmp_path):
    output = racksense("replay", hot_log, cwd=tmp_path).stdout
    assert "1 GPU on 1 host" in output
    assert "GPU overheating: n01 GPU 0" in output
    assert list(tmp_path.iterdir()) == [hot_log]


def test_a_second_replay_adds_no_history_and_no_ticket(hot_log, tmp_path):
    with StandIn() as standin:
        config = write_config(tmp_path, standin=standin)
        racksense("replay", hot_log, "--config", config)
        assert standin.tickets() == []
        for _ in range(2):
            racksense("replay", hot_log, "--config", config, "--deliver", "--data-dir", tmp_path / "kept")
        assert [ticket["state"] for ticket in standin.tickets()] == ["6"]
    assert json_lines("sql", "--data-dir", tmp_path / "kept", "SELECT count() AS n FROM gpu_samples") == [
        {"n": 70}
    ]


def test_recorded_rules_apply_unless_the_config_has_its_own(tmp_path):
    timeline = Timeline().gpu(0, 300, temperature_celsius=during(0, 300, 70, 0))
    path = write_recording(
        timeline.command(-900, "rules", "", '{"temperature_warning_celsius": 65}'), tmp_path / "r.avro"
    )
    assert [line["status"] for line in library.replay([path]) if "status" in line] == ["active", "warning"]
    config = write_config(tmp_path, more="[rules]\ntemperature_warning_celsius = 80")
    assert [line["status"] for line in library.replay([path], config)] == ["active"]


def test_a_paced_replay_takes_its_time_and_gives_the_same_lines(hot_log):
    started = time.monotonic()
    lines = json_lines("replay", hot_log, "--speed", 230)
    assert time.monotonic() - started >= 3
    assert lines == list(library.replay([hot_log]))


def test_bad_input_exits_2_and_names_the_cause(hot_log, tmp_path):
    (tmp_path / "empty.csv").touch()
    assert "empty" in racksense("replay", tmp_path / "empty.csv", status=2).stderr
    assert "[[servicenow.deliver]]" in racksense("replay", hot_log, "--deliver", status=2).stderr
    config = write_config(tmp_path, more="[rules]\ntemperature_warning = 65")
    assert "temperature_warning_celsius" in racksense("replay", hot_log, "--config", config, status=2).stderr


def test_the_library_decodes_a_message():
    status = Status("live", 5, "c1", "n01", "GPU-1", 0, None, "idle", [], 5)
    assert (
        library.decode(encode(status)).items() >= {"type": "Status", "gpu": "GPU-1", "status": "idle"}.items()
    )
    with pytest.raises(library.InputError, match="neither Avro"):
        library.decode(b"text")


def test_the_summary_counts_sources_that_have_no_gpus(tmp_path, capsys):
    path = tmp_path / "pdu.csv"
    path.write_text("time,source,device,metric,value\n2026-03-01T00:00:00Z,pdu-r1a,1,current_amps,9\n")
    assert main(["replay", str(path)]) == 0
    assert ["Fleet", "1", "PDU"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_samples_are_kept_under_the_inventorys_cluster(hot_log, tmp_path, capsys):
    (inventory := tmp_path / "inventory.csv").write_text("cluster,host,gpu\nc1,n01,0\n")
    data_dir = ["--data-dir", str(tmp_path / "data")]
    assert main(["replay", str(hot_log), "--inventory", str(inventory), *data_dir]) == 0
    capsys.readouterr()
    assert main(["sql", "--json", "SELECT DISTINCT cluster FROM gpu_samples", *data_dir]) == 0
    assert capsys.readouterr().out == '{"cluster":"c1"}\n'


def test_a_kernel_log_that_outlasts_the_samples_makes_no_host_silent(hot_log, tmp_path):
    log = tmp_path / "kern.log"
    log.write_text("2026-03-01T02:00:00+00:00 n01 kernel: NVRM: Xid (PCI:0000:9b:00): 13, pid=1, Graphics\n")
    lines = list(library.replay([hot_log, log]))
    assert [line["type"] for line in lines[-1:]] == ["event"]
    assert {line.get("status") or line.get("cause") for line in lines[:-1]} == {
        "active",
        "warning",
        "gpu_overheat",
    }
