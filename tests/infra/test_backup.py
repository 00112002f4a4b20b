import io
import json
import sqlite3
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from racksense import local_socket
from racksense.audit import AuditLog
from racksense.cli import main
from racksense.config import Config
from racksense.config.history import HistoryConfig
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.telemetry import LIVE, Tick
from racksense.services.standalone import open_machine
from racksense.sinks.history import History, history_handlers
from racksense.storage.journal import JOURNAL_FILE, Journal
from racksense.storage.snapshot import staging
from racksense.times import now_ms
from tests.infra.dashboards import fleet_records
from tests.processes import command
from tests.sample_actions import action


def succeeds(*arguments):
    assert main(list(map(str, arguments))) == 0


def contents(history):
    """Each table's and view's definition, and the number and checksum of its rows."""
    digest = "SELECT count(), sum(cityHash64(formatRow('TSV', *))) FROM {}"
    listed = "SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase()"
    return {
        name: (definition, history.query(digest.format(name)).rows[0])
        if not name.startswith(("stored_", "ledger"))  # Their rows change as parts merge.
        else definition
        for name, definition in history.query(listed).rows
    }


def write_audit_log(folder):
    with closing(AuditLog(folder, None, lambda _: None)) as log:
        log.append(1000, "revision", action(state="advised", mode="advise"))


def test_a_history_in_use_comes_back_the_same_and_loads_on(tmp_path):
    data, backup, records = tmp_path / "it's data", tmp_path / "backup.tar", fleet_records()
    with History.open(HistoryConfig(), data) as history, local_socket.serve(data, history_handlers(history)):
        history.load("fleet", 0, 99, records)
        longer = "ALTER TABLE stored_gpu_samples MODIFY TTL toDate(loaded) + INTERVAL 61 DAY"
        history.free_sql(longer + " SETTINGS materialize_ttl_after_modify = 0", write=True)
        history.flush()
        succeeds("backup", "--data-dir", data, backup)
        before = contents(history)
    assert before["gpu_samples"][1][0] == 175 * 16
    assert backup.stat().st_mode & 0o077 == 0
    assert [*data.glob("history/shadow/*/"), *data.glob("backup*")] == []

    succeeds("restore", "--data-dir", tmp_path / "once", backup)
    succeeds("backup", "--data-dir", tmp_path / "once", tmp_path / "idle.tar")  # with no owner
    succeeds("restore", "--data-dir", tmp_path / "twice", tmp_path / "idle.tar")
    with History.open(HistoryConfig(), tmp_path / "twice") as history:
        assert contents(history) == before
        assert history.position("fleet").next_offset == 100
        history.load("fleet", 100, 199, records)  # It remembers what it has had.
        assert history.query("SELECT count() FROM gpu_samples").rows == [(175 * 16,)]


def test_a_machine_backed_up_at_work_goes_on_from_there(tmp_path, capsys):
    fleet = Fleet(1, now_ms() - 3_000_000, [Injection("double_bit_error", "n01/2", 20, 9999)])
    steps = [[Tick(LIVE, fleet.next_ms), *fleet.step()] for _ in range(250)]
    data, restored, backup = tmp_path / "data", tmp_path / "restored", tmp_path / "backup.tar"
    write_audit_log(data / "audit")

    def machine_in(folder):
        config = Config(data_dir=folder, history={"batch_seconds": 0.1})
        return open_machine(config, threading.Event(), lambda _: None)

    def output(folder, *arguments):
        capsys.readouterr()
        succeeds(*arguments, "--data-dir", folder)
        return capsys.readouterr().out

    with machine_in(data) as machine, ThreadPoolExecutor(1) as pool:
        for step in steps[:30]:
            machine.feed(step)
        taking, fed = pool.submit(succeeds, "backup", "--data-dir", data, backup), 30
        while not wait([taking], 0.02).done and fed < len(steps) - 5:
            machine.feed(steps[fed])
            fed += 1
        taking.result()
        tickets, audit = output(data, "tickets", "--list", "--json"), output(data, "audit", "verify")

    succeeds("restore", "--data-dir", restored, backup)
    (before,), (after,) = (
        list(map(json.loads, text.splitlines()))
        for text in (tickets, output(restored, "tickets", "--list", "--json"))
    )
    assert (after["incident"], after["summary"]) == (before["incident"], before["summary"])
    assert output(restored, "audit", "verify") == audit
    with machine_in(restored) as machine:
        for _, telemetry in steps[fed : fed + 5]:
            machine.feed([telemetry])
    query = f"""SELECT (SELECT groupArray(id) FROM incidents) AS incidents,
        arraySort(groupArray(intDiv(toUnixTimestamp64Milli(time) - {fleet.start_ms}, 10000))) AS steps
        FROM gpu_samples WHERE index = 0"""
    found = json.loads(output(restored, "sql", query, "--json"))
    assert found["incidents"] == [before["incident"]]
    # Each step once, up to some moment of the backup; and then the new ones.
    kept = len(found["steps"]) - 5
    assert kept >= 30
    assert found["steps"] == [*range(kept), *range(fed, fed + 5)]


@pytest.fixture
def backup(tmp_path):
    """Of a machine whose history is on a server, with a ledger that is in use."""
    data = tmp_path / "data"
    write_audit_log(data / "audit")
    Journal(data / JOURNAL_FILE).close()
    with closing(sqlite3.connect(data / "tickets.sqlite", isolation_level=None)) as ledger:
        ledger.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA user_version = 7; CREATE TABLE t AS SELECT 'kept';"
            "BEGIN; INSERT INTO t VALUES ('unfinished')"
        )
        return subprocess.check_output(command("backup", "--data-dir", data, "-"))


def test_through_a_pipe_and_a_journal_without_its_history_is_read_again(backup, tmp_path):
    subprocess.run(command("restore", "--data-dir", tmp_path / "new", "-"), input=backup, check=True)
    with closing(sqlite3.connect(tmp_path / "new/tickets.sqlite")) as ledger:
        assert ledger.execute("SELECT * FROM t, pragma_user_version").fetchall() == [("kept", 7)]
    old, new = (Journal(tmp_path / name / JOURNAL_FILE) for name in ("data", "new"))
    with closing(old), closing(new):
        assert old.id != new.id


def tar_of(name):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    return content.getvalue()


def test_a_bad_backup_or_place_is_refused_and_changes_nothing(backup, tmp_path, capsys):
    def refusal(*arguments, status=2):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr().err

    file, data, new = tmp_path / "backup.tar", tmp_path / "data", tmp_path / "new"
    for content, cause in [
        (b"", "not racksense's"),
        (backup[: len(backup) // 2], "cut short"),
        (backup.replace(b"kept", b"lost"), "'tickets.sqlite' is not as it was written"),
        (backup.replace(b'{"version":1,"racksense"', b'{"version":2,"racksense"'), "newer racksense"),
        (tar_of("notes.txt"), "has no backup.json"),
        (tar_of("../outside"), "not a racksense backup"),
    ]:
        file.write_bytes(content)
        assert cause in refusal("restore", "--data-dir", new, file)
        assert list(new.iterdir()) == []
    file.write_bytes(backup)
    assert "already has audit" in refusal("restore", "--data-dir", data, file)
    assert "can't read" in refusal("restore", "--data-dir", new, tmp_path / "absent")
    assert "overwrites nothing" in refusal("backup", "--data-dir", data, file)
    assert "has no history" in refusal("backup", "--data-dir", new, tmp_path / "b")
    assert "no data directory" in refusal("backup", "--data-dir", tmp_path / "absent", tmp_path / "b")
    with staging(data):
        assert "under way" in refusal("backup", "--data-dir", data, tmp_path / "b", status=1)
    assert not (tmp_path / "b").exists()
