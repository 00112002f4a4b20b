"""Jobs from files: replayed beside telemetry, or imported after it."""

from racksense.cli import main
from tests.processes import json_lines, racksense

SACCT = """JobID|JobName|State|Start|End|NodeList
4711|\x1b[2Jtrain|FAILED|2026-02-28T20:00:00|2026-03-01T01:05:00|n[01-02]
4712|next|RUNNING|2026-03-01T01:07:00|Unknown|n01
4713|next week|FAILED|2026-03-08T01:00:00|2026-03-08T02:00:00|n01
"""
VERDICTS = "SELECT job, effect FROM incident_jobs ORDER BY job"


def files(folder, minutes, hot_minutes):
    lines = [
        f'DCGM_FI_DEV_GPU_TEMP{{gpu="{gpu}",UUID="GPU-{gpu}",Hostname="n01.lan",'
        f'namespace="ml",pod="pod-{gpu}"}} '
        f"{95 if gpu == 0 and minute < hot_minutes else 60} {1772323200000 + minute * 60_000}"
        for minute in range(minutes)
        for gpu in range(2)
    ]
    (folder / "gpus.prom").write_text("\n".join(lines))
    (folder / "sacct.txt").write_text(SACCT)
    return folder / "sacct.txt", folder / "gpus.prom"


def test_a_replay_names_jobs_only_as_far_as_its_telemetry_goes(tmp_path):
    data = ("--data-dir", tmp_path / "data")
    (inventory := tmp_path / "fleet.csv").write_text("host,gpu\nn01.lan,0\nn01.lan,1\n")
    options = ("--timezone", "Europe/Berlin", "--inventory", inventory, *data)
    lines = json_lines("replay", *files(tmp_path, 10, 10), *options)
    assert "agent_missing" not in {line.get("status") for line in lines}
    incidents = [line for line in lines if line["type"] == "incident"]
    assert {line["cause"] for line in incidents} == {"gpu_overheat"}
    expected = [("4711", "failed"), ("4712", "unknown"), ("ml/pod-0", "unknown")]
    assert sorted((job["job"], job["effect"]) for job in incidents[-1]["jobs"]) == expected
    assert [tuple(row.values()) for row in json_lines("sql", *data, VERDICTS)] == expected


def test_jobs_that_are_imported_later_are_joined_as_far_as_the_telemetry_went(tmp_path):
    data, (sacct, gpus) = ("--data-dir", tmp_path / "data"), files(tmp_path, 10, 10)
    assert "Jobs: ml/pod-0 (effect unknown)" in racksense("replay", gpus, *data).stdout
    assert "3 read" in racksense("import", sacct, "--timezone", "Europe/Berlin", *data).stderr
    verdicts = [tuple(row.values()) for row in json_lines("sql", *data, VERDICTS)]
    assert verdicts == [("4711", "failed"), ("4712", "unknown"), ("ml/pod-0", "unknown")]


def test_jobs_that_come_before_the_telemetry_are_said_to_be_apart_and_can_be_joined(tmp_path, capsys):
    data, (sacct, gpus) = ["--data-dir", str(tmp_path / "data")], map(str, files(tmp_path, 10, 10))
    jobs_alone = ["replay", sacct, "--timezone", "Europe/Berlin", *data]
    for command, said in [
        (jobs_alone, "jobs in run live: 3 read"),
        (["replay", gpus, "--name", "march", *data], "import those files again with --run march"),
        (jobs_alone, "jobs in run march: 3 read"),
    ]:
        assert main(command) == 0
        assert said in capsys.readouterr().err
    verdicts = [tuple(row.values()) for row in json_lines("sql", *data, VERDICTS)]
    assert verdicts == [("4711", "failed"), ("4712", "unknown"), ("ml/pod-0", "unknown")]
