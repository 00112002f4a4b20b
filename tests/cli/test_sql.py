import json
import subprocess
import sys

import pytest

from racksense import local_socket
from racksense.cli import main
from racksense.config.history import HistoryConfig
from racksense.sinks.history import History, history_handlers
from tests.sinks.history.fleet import message

QUERY = "SELECT time, host, count() AS n, max(power_watts) AS watts FROM gpu_samples GROUP BY ALL;"
ROW = {"time": "2023-03-06T00:00:00.000Z", "host": "n\x1b\n1", "n": 2, "watts": 65.1}


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's a") / ("long é " * 20)
    with History.open(HistoryConfig(), folder) as history:
        history.load("s", 0, 0, [message(0, ROW["host"], power_watts=65.1)])
    return folder


def sql(data_dir, *arguments):
    return main(["sql", "--data-dir", str(data_dir), *arguments])


def test_a_table_for_people(data_dir, capsys):
    assert sql(data_dir, QUERY) == 0
    assert capsys.readouterr().out.splitlines() == [
        "time                      host      n  watts",
        "------------------------  --------  -  -----",
        "2023-03-06T00:00:00.000Z  n\\x1b\\n1  2   65.1",
    ]


def test_json_is_the_same_directly_and_through_the_owner(data_dir, capsys):
    assert sql(data_dir, "--json", QUERY) == 0
    assert json.loads(capsys.readouterr().out) == ROW
    command = [sys.executable, "-m", "racksense", "sql", "--data-dir", data_dir, "--json"]
    with (
        History.open(HistoryConfig(), data_dir) as history,
        local_socket.serve(data_dir, history_handlers(history)),
    ):
        assert json.loads(subprocess.check_output([*command, QUERY])) == ROW
        assert subprocess.run([*command, "SELECT nothing"]).returncode == 2


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELEC 1", "Syntax error"),
        ("SELECT 1 FROM nowhere", "nowhere"),
        (" ; ", "empty"),
        ("SELECT 1 FORMAT CSV", "leave FORMAT out"),
        ("SELECT 1; SELECT 2", "one query"),
        ("SELECT * FROM numbers(2000000)", "Limit for result exceeded"),
        ("DROP TABLE ledger", "--write"),
    ],
)
def test_a_bad_query_exits_2_with_the_cause(data_dir, capfd, query, cause):
    assert sql(data_dir, query) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_write(data_dir, capsys):
    assert sql(data_dir, "--write", "CREATE VIEW mine AS SELECT 7 AS n") == 0
    assert sql(data_dir, "--json", "SELECT n FROM mine") == 0
    assert capsys.readouterr().out == '{"n":7}\n'


def test_a_folder_without_history_stays_as_it_is(tmp_path, capsys):
    assert sql(tmp_path, "SELECT 1") == sql(tmp_path / "absent", "SELECT 1") == 2
    assert "there is no history" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
