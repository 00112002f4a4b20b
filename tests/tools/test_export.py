import pytest

from racksense import local_socket
from racksense.config.history import HistoryConfig
from racksense.producers.files import ReadOptions, open_recording
from racksense.schemas.control import Decision
from racksense.sinks.history import History, history_handlers
from racksense.times import iso
from tests.timeline import ms


def story(lines, culprit):
    return [
        (line["time"], line["action"], line["cause"], line["severity"])
        for line in lines
        if line.get("culprit") == culprit
    ]


def contents(path):
    with open_recording([path], ReadOptions()) as recording:
        records = list(recording.records("x"))
    commands = [record.command for record in records if isinstance(record, Decision)]
    return commands, [record for record in records if not isinstance(record, Decision)]


@pytest.mark.parametrize(
    ("culprit", "sources"),
    [("gpu/A", {"hot"}), ("host/bare", {"bare"}), ("host/gone", {"gone", "bare"})],
)
def test_a_replay_of_an_exported_incident_gives_the_same_incident(cli, stored, tmp_path, culprit, sources):
    path = tmp_path / "incident.avro"
    exported = cli("export", path, "--data-dir", stored.folder, "--incident", stored.ids[culprit])
    assert "gives the same incident." in exported.err
    assert story(cli("replay", path, "--json").objects, culprit) == [
        (iso(each.time_ms), each.action, each.cause, each.severity)
        for each in stored.revisions
        if each.culprit == culprit
    ]
    assert {message.source for message in contents(path)[1]} == sources
    assert list(tmp_path.iterdir()) == [path]


def test_a_range_brings_what_was_in_force_but_no_leave_to_deliver_through_the_owners_socket(
    cli, stored_copy, tmp_path
):
    path = tmp_path / "range.avro"
    times = ["--from", iso(ms(500)), "--to", iso(ms(600)), "--host", "hot", "--host", "planned"]
    with (
        History.open(HistoryConfig(), stored_copy) as history,
        local_socket.serve(stored_copy, history_handlers(history)),
    ):
        cli("export", path, "--data-dir", stored_copy, *times)
    commands, messages = contents(path)
    assert [(command.verb, command.value) for command in commands] == [
        ("rules", '{"temperature_warning_celsius": 80}'),
        ("lifecycle", "rebooting"),
    ]
    assert len(messages) == 22
    assert messages[0].readings[0].gpus[0].info.serial == "S1"


def test_it_says_so_when_a_replay_does_not_give_the_incident(cli, stored_copy, tmp_path, stored):
    with History.open(HistoryConfig(), stored_copy) as history:
        history.free_sql("TRUNCATE TABLE stored_decisions", write=True)
    done = cli("export", tmp_path / "a.avro", "--data-dir", stored_copy, "--incident", stored.ids["gpu/A"])
    assert "does NOT give the incident" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give --incident"),
        (["--incident", "rs-'%s\\"], "no incident rs-"),
        (["--from", iso(ms(0))], "several runs have samples"),
        (["--from", iso(ms(500)), "--run", "other"], "these do: night"),
        (["--from", iso(ms(9000))], "no samples"),
        (["--from", iso(ms(9)), "--to", iso(ms(0))], "later than"),
    ],
)
def test_a_request_that_cannot_be_met_leaves_no_file(cli, stored, tmp_path, arguments, cause):
    assert cause in cli("export", tmp_path / "a.avro", "--data-dir", stored.folder, *arguments, status=2).err
    assert list(tmp_path.iterdir()) == []


def test_it_overwrites_nothing(cli, stored, tmp_path):
    (path := tmp_path / "a.avro").write_text("mine")
    cli("export", path, "--data-dir", stored.folder, "--incident", stored.ids["gpu/A"], status=2)
    assert path.read_text() == "mine"
