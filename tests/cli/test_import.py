import json
from pathlib import Path

import pytest

from racksense import local_socket
from racksense.cli import main
from racksense.config.history import HistoryConfig
from racksense.schemas.imports import HostLog
from racksense.schemas.logs import LogPattern
from racksense.sinks.history import History, history_handlers
from tests.processes import eventually, running, write_config
from tests.sinks.history.fleet import message

SHEETS = sorted((Path(__file__).parents[2] / "examples/sheets").iterdir())
TABLES = ("parts", "replacements", "technicians", "log_patterns")
XID = "NVRM: Xid (PCI:0000:9b:00): 48, pid=1, name=python, DBE"


def syslog(*seconds, host="n01"):
    return "".join(f"2026-03-01T00:00:{n:02}Z {host} slurmd[1]: job {n} failed\n" for n in seconds)


class Site:
    """A data directory, and the commands on it."""

    def __init__(self, folder):
        self.folder, self.files = folder, 0

    def command(self, name, *arguments, status=0):
        given = [self.file(each) if "\n" in str(each) else each for each in arguments]
        assert main([name, *map(str, given), "--data-dir", str(self.folder / "data")]) == status

    def file(self, text):
        self.files += 1
        (path := self.folder / f"file{self.files}").write_text(text)
        return path

    def rows(self, query):
        return local_socket.ask(self.folder / "data", "sql", {"query": query})["rows"]


class TestWhileARoleOwnsTheHistory:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, tmp_path_factory):
        site = Site(tmp_path_factory.mktemp("site"))
        with (
            History.open(HistoryConfig(), site.folder / "data") as site.history,
            local_socket.serve(site.folder / "data", history_handlers(site.history)),
        ):
            yield site

    def test_a_second_import_changes_nothing(self, site, capsys):
        seen = []
        for _ in range(2):
            site.command("import", *SHEETS, syslog(1, 2), "--run", "twice")
            seen.append(
                [site.rows(f"SELECT * FROM {name} WHERE run = 'twice' ORDER BY ALL") for name in TABLES]
            )
        assert seen[0] == seen[1]
        assert list(map(len, seen[0])) == [4, 6, 3, 1]
        assert "parts in run twice: 4 unchanged" in capsys.readouterr().err

    def test_logs_that_grow_rotate_or_overlap_count_each_line_once(self, site):
        for seconds, total in [((1, 2), 2), ((1, 2, 3), 3), ((1,), 3), ((4, 5), 5), ((4, 5), 5)]:
            site.command("import", syslog(*seconds), "--run", "logs")
            assert site.rows("SELECT sum(lines) FROM log_patterns WHERE run = 'logs'") == [[total]]

    def test_corrections_replace_and_only_replace_removes(self, site, capsys):
        def state():
            return (
                site.rows("SELECT host, quantity FROM replacements WHERE run = 'edits' ORDER BY time"),
                site.rows("SELECT part, stock FROM parts WHERE run = 'edits' ORDER BY part"),
            )

        head = "date,host,part,quantity\n"
        old = (
            f"{head}2026-01-05,a,fan,1\n2026-02-01,b,fan,1\n2026-02-02,typo,fan,1\n",
            "part,stock\nfan,5\ngpu,1\n",
        )
        new = f"{head}2026-02-01,b,fan,3\n2026-02-02,c,fan,1\n", "part,stock\nfan,4\n"
        site.command("import", *old, "--run", "edits")
        site.command("import", *new, "--run", "edits")
        assert "removes): gpu, fan on typo (2026-02-02)" in capsys.readouterr().err
        assert list(map(len, state())) == [4, 2]
        site.command("import", *new, "--run", "edits", "--replace")
        assert state() == ([["a", 1], ["b", 3], ["c", 1]], [["fan", 4]])
        site.command("import", old[1], "--run", "edits")
        assert state()[1] == [["fan", 5], ["gpu", 1]]

    def test_one_bad_file_keeps_all_out(self, site):
        site.command("import", *SHEETS, "part,stock\nfan,lots\n", "--run", "bad", status=2)
        assert site.rows("SELECT count() FROM parts WHERE run = 'bad'") == [[0]]

    def test_names_join_across_imports_and_hosts_find_their_cluster(self, site):
        sample = message(0, "n01")
        sample.run = "names"
        site.history.load("names", 0, 0, [sample])
        site.command(
            "import", "part,stock\nPower Supply,5\n", "name,skills\nTech-01,power\n", "--run", "names"
        )
        sheet = "date,host,part,technician\n2026-03-01,N01.example.org,POWERSUPPLY,tech 01\n"
        site.command("import", sheet, "--run", "names")
        assert site.rows(
            "SELECT host, cluster, stock, skills FROM replacements AS r JOIN parts AS p USING (run, part)"
            " JOIN technicians AS t ON t.technician = r.technician WHERE r.run = 'names' AND t.run = 'names'"
        ) == [["n01", sample.cluster, 5, ["power"]]]

    def test_a_rack_is_no_cluster_and_a_part_without_stock_is_named(self, site, capsys):
        sample = message(0, "n01")
        sample.run = "places"
        site.history.load("places", 0, 0, [sample])
        sheet = "date,host,part,location\n2026-03-01,n01,fan,rack 14\n2026-03-02,m01,PSU,east\n"
        site.command("import", sheet, "part,stock\nfan,1\npower supply,2\n", "--run", "places")
        assert "by that name: 'psu'\n" in capsys.readouterr().err
        clusters = site.rows("SELECT cluster FROM replacements WHERE run = 'places' ORDER BY time")
        assert clusters == [[sample.cluster], ["east"]]

    def test_two_sites_rows_without_hosts_are_both_kept(self, site):
        for cluster in ("east", "west", "west"):
            site.command(
                "import", "date,host,part\n2026-03-01,,fan\n", "--cluster", cluster, "--run", "sites"
            )
        assert site.rows("SELECT cluster FROM replacements WHERE run = 'sites' ORDER BY 1") == [
            ["east"],
            ["west"],
        ]

    def test_sacct_s_table_without_a_header(self, site):
        site.command("import", "7|FAILED|n01\n", "--columns", "JobID,State,NodeList", "--run", "bare")
        assert site.rows("SELECT job, hosts FROM jobs WHERE run = 'bare'") == [["7", ["n01"]]]

    def test_an_agents_counts_and_a_files_share_a_batch_whatever_their_values(self, site):
        sample = message(0, "n01")
        sample.run = "agent"
        sample.readings[0].log_patterns = [
            LogPattern(time_ms, "kernel", "error", "x", 2, "x")
            for time_ms in (1_772_323_260_000, 2**63 - 1, -1)
        ]
        saved = HostLog("agent", "c1", "n02", [LogPattern(1_772_323_260_000, "sshd", None, "y", 3, "y")])
        site.history.load("agent", 0, 0, [sample, saved])
        query = (
            "SELECT host, level, lines FROM log_patterns WHERE run = 'agent' AND time = '2026-03-01 00:01:00'"
        )
        assert sorted(site.rows(query)) == [["n01", "error", 2], ["n02", None, 3]]


def test_replay_takes_the_same_files_and_import_finds_its_run(tmp_path, capsys):
    site = Site(tmp_path)
    table = "time,host,cluster,gpu,temperature.gpu\n2026-03-01T00:00:00Z,n01,c7,0,50\n"
    journal = {"__REALTIME_TIMESTAMP": "1772323200000000", "_TRANSPORT": "kernel", "_HOSTNAME": "n01"}
    logs = (
        json.dumps(journal | {"MESSAGE": XID}) + "\n",
        f"<3>1 2026-03-01T00:01:00Z n01 kernel - - - {XID}\n",
    )
    site.command("replay", table, *logs, syslog(1), SHEETS[1], "--name", "march")
    site.command("import", SHEETS[0])
    site.command("replay", SHEETS[2])
    with History.open(HistoryConfig(), tmp_path / "data") as history:
        for name, rows in zip((*TABLES, "events"), (4, 6, 3, 3, 2), strict=True):
            assert history.query(f"SELECT run, count() FROM {name} GROUP BY run").rows == [("march", rows)]
        for name in ("replacements", "log_patterns"):
            assert history.query(f"SELECT DISTINCT cluster FROM {name} WHERE host = 'n01'").rows == [("c7",)]
    assert main(["replay", str(SHEETS[0])]) == 2
    assert "kept only with --data-dir" in capsys.readouterr().err


def test_a_fleet_imports_through_kafka_and_a_backup_keeps_it(tmp_path, kafka):
    site, config = Site(tmp_path), write_config(tmp_path, kafka)
    site.command("import", *SHEETS, syslog(1, 2), "--config", config)  # before there is any history
    site.command("import", SHEETS[0], "--config", config, "--replace", status=2)
    query = "SELECT " + ", ".join(f"(SELECT count() FROM {name} WHERE run = 'live')" for name in TABLES)
    with running("history", "--config", config, "--port", "0"):
        eventually(lambda: (tmp_path / "data" / local_socket.SOCKET_NAME).exists())
        eventually(lambda: site.rows(query) == [[4, 6, 3, 1]])
        site.command("import", "part,site,stock\nfan,c1,2\n", "--config", config, "--replace")
        eventually(lambda: site.rows(query) == [[1, 6, 3, 1]])
        site.command("backup", tmp_path / "backup.tar")
    assert main(["restore", str(tmp_path / "backup.tar"), "--data-dir", str(tmp_path / "restored")]) == 0
    with History.open(HistoryConfig(), tmp_path / "restored") as history:
        assert history.query(query).rows == [(1, 6, 3, 1)]
