import socket
import threading

import pytest

from racksense.config.history import HistoryConfig
from racksense.config.loading import validate
from racksense.errors import InputError
from racksense.sinks.history import History, HistoryBusyError, HistoryUnavailableError
from tests.sinks.history.fleet import counts, counts_of, incident, message


def test_the_directory_has_one_owner_and_the_next_waits(history, data_dir):
    with pytest.raises(HistoryBusyError):
        History.open(HistoryConfig(), data_dir, wait_seconds=0)
    threading.Timer(0.2, history.close).start()
    History.open(HistoryConfig(), data_dir).close()
    with pytest.raises(HistoryUnavailableError, match="closed"):
        history.query("SELECT 1")


def test_a_server_that_is_away_is_unavailable(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(HistoryUnavailableError, match=url):
            History.open(HistoryConfig(url=url), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"password": {"env": "X"}}, "need url"),
        ({"database": "a`b"}, "database"),
        ({"url": "http://127.0.0.1:port"}, "port"),
        ({"url": "https://127.0.0.1:1", "ca_file": "absent.pem"}, "ca_file"),
    ],
)
def test_bad_settings_are_named(table, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        History.open(validate(table, HistoryConfig, "config"), tmp_path)


def test_a_server(docker_answers, tmp_path, monkeypatch):
    if not docker_answers:
        pytest.skip("a ClickHouse server needs Docker")
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import HttpWaitStrategy

    server = DockerContainer("clickhouse/clickhouse-server:latest").with_exposed_ports(8123)
    with server.with_env("CLICKHOUSE_PASSWORD", "right").waiting_for(HttpWaitStrategy(8123, "/ping")):
        url = f"http://{server.get_container_host_ip()}:{server.get_exposed_port(8123)}"
        config = HistoryConfig(url=url, password={"env": "HISTORY_PASSWORD"})
        monkeypatch.setenv("HISTORY_PASSWORD", "wrong")
        with pytest.raises(InputError, match="refused"):
            History.open(config, tmp_path)
        monkeypatch.setenv("HISTORY_PASSWORD", "right")
        for stream in "ab":
            with History.open(config, tmp_path) as history:
                history.load(stream, 0, 2, [message(0), message(1), incident(1)])
                assert counts(history) == counts_of(2)
                assert history.free_sql("SELECT since FROM incidents").rows == [("2023-03-06T00:00:00.000Z",)]
