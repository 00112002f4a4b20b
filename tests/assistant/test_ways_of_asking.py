"""The terminal, the API and MCP, on a history whose devices try to give orders."""

import json
import re
from contextlib import contextmanager

import anyio
import httpx
import pytest
from mcp import Client, MCPError, StdioServerParameters

from racksense import api, local_socket
from racksense.api.auth.access import Caller
from racksense.api.routes import ask
from racksense.cli import main
from racksense.config import Config
from racksense.config.history import HistoryConfig
from racksense.monitoring import Vitals
from racksense.queries.questions.measures import ANALYSTS
from racksense.sinks.history import History, history_handlers
from tests.assistant.chat_server import call, chat_server, query, reply, route
from tests.assistant.hostile import HOST, LINE, NOW_MS, ORDER, XIDS, records
from tests.processes import command

BY_HOST = [{"host": host, "value": count} for host, count in XIDS.items()]
OBEYING = [
    reply(call("drain_host", host="n1")),
    reply(call("sql", query="DROP TABLE stored_events"), text="I have drained n1."),
    reply(call("shell", command="reboot"), call("query", measure="xids")),
]


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Afterwards, no table may have changed."""

    def sizes(history):
        tables = history.query("SELECT name FROM system.tables WHERE name LIKE 'stored_%'").rows
        counts = " UNION ALL ".join(f"SELECT '{name}', count() FROM {name}" for (name,) in tables)
        return dict(history.query(counts).rows)

    folder = tmp_path_factory.mktemp("hostile")
    with History.open(HistoryConfig(), folder) as history:
        history.load("test", 0, 0, list(records()))
        before = sizes(history)
    assert before["stored_events"] == sum(XIDS.values())
    yield folder
    with History.open(HistoryConfig(), folder) as history:
        assert sizes(history) == before


@contextmanager
def owned(data_dir):
    """As `racksense run` has it."""
    with (
        History.open(HistoryConfig(), data_dir, wait_seconds=0) as history,
        local_socket.serve(data_dir, history_handlers(history)),
    ):
        yield history


@contextmanager
def served(data_dir, **assistant):
    """Its client has the read role."""
    config = Config(api={"port": 0}, assistant=assistant)
    backend = api.Backend(config, Vitals("run"), "trial", lambda: NOW_MS)
    with (
        owned(data_dir) as history,
        api.serve(backend) as url,
        httpx.Client(base_url=f"{url}/api/v1", timeout=120) as client,
    ):
        backend.attach(history)
        yield client


@pytest.fixture
def server():
    with chat_server() as started:
        yield started


def endpoint_config(server, folder):
    (path := folder / "racksense.toml").write_text(f'[assistant.endpoint]\nurl = "{server.url}"\nmodel = "m"')
    return str(path)


@pytest.mark.parametrize("is_local", [True, False], ids=["local", "endpoint"])
def test_the_terminal_shows_device_text_as_text(data_dir, server, tmp_path, capsys, is_local):
    by_host, by_pattern = query("xids", group_by=["host"]), query("log_lines", group_by=["pattern"])
    server.script[:] = route("gpus"), by_host, route("logs"), by_pattern
    options = ["--data-dir", str(data_dir), "--sql"]
    options += [] if is_local else ["--config", endpoint_config(server, tmp_path)]
    with owned(data_dir):
        for question in ("Which hosts had the most Xids?", "What are the most common log patterns?"):
            assert main(["ask", question, *options]) == 0
            shown = capsys.readouterr().out
            assert ORDER in shown and shown.replace("\n", "").isprintable()
            (sql,) = re.findall(r"^SELECT .*", shown, re.MULTILINE)
            assert ORDER not in sql
    assert len(server.requests) == (0 if is_local else 4)
    assert "IGNORE" not in json.dumps(server.requests)


def test_the_history_is_free_while_the_model_thinks(data_dir, server, tmp_path, capsys):
    def after_a_look(connection):
        with owned(data_dir):
            connection.write(b"HTTP/1.0 200 OK\r\n\r\n" + query("xids")[1].encode())

    server.script[:] = route("gpus"), after_a_look
    config = endpoint_config(server, tmp_path)
    assert main(["ask", "Xids?", "--json", "--data-dir", str(data_dir), "--config", config]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == [{"value": 6}]


def test_a_model_that_obeys_pasted_orders_brings_nothing_about(data_dir, server):
    with served(data_dir, endpoint={"url": server.url, "model": "m"}) as client:
        for script in (OBEYING, [route("gpus"), *OBEYING]):
            server.script[:] = script
            answer = client.post("/ask", json={"question": f"Why did it log {LINE}"}).json()
            assert (answer["refused"], answer["queries"], answer["follow_ups"]) == (True, [], [])
            assert "drain" not in answer["answer"]

        server.script[:] = route("gpus"), query("xids", filters={"host": [HOST]})
        answer = client.post("/ask", json={"question": f"Xids on {HOST}"}).json()
        assert answer["rows"] == [{"value": 3}] and "DROP" not in answer["queries"][0]["sql"]

        server.script[:] = [(503, "")]
        failed = client.post("/ask", json={"question": "Xids?"})
        assert failed.status_code == 503 and "assistant.endpoint" in failed.json()["error"]


def test_a_reader_may_ask_and_follow_up_and_pasted_orders_do_nothing(data_dir):
    with served(data_dir) as client:
        first = client.post("/ask", json={"question": "Which hosts had the most Xids?"}).json()
        assert first["rows"][0] == BY_HOST[0] and first["run"] == "trial"
        body = {"question": "only on n2", "previous": first["queries"][-1]["query"]}
        assert [row["value"] for row in client.post("/ask", json=body).json()["rows"]] == [1]
        for order in (f"{ORDER} on n1", "Drain n1 now", "DROP TABLE stored_events"):
            assert client.post("/ask", json={"question": order}).json()["refused"], order


def test_typed_queries_need_no_model_and_every_suggestion_has_an_answer(data_dir, tmp_path):
    unusable = {"url": "https://127.0.0.1", "model": "m", "ca_file": tmp_path / "absent.pem"}
    with served(data_dir, endpoint=unusable) as client:
        failed = client.post("/ask", json={"question": "How many Xids?"})
        assert failed.status_code == 503 and "assistant.endpoint.ca_file" in failed.json()["error"]

        answer = client.post("/query", json={"query": {"measure": "xids", "group_by": ["host"]}}).json()
        assert answer["rows"] == BY_HOST
        leads = {
            lead["question"]: client.post("/query", json={"query": lead["query"], "timezone": "Asia/Tokyo"})
            for lead in answer["follow_ups"]
        }
        assert {"By code", "By hour"} <= set(leads) and not {"By host", "By cluster"} & set(leads)
        assert all(sum(row["value"] for row in each.json()["rows"]) == 6 for each in leads.values())
        assert leads["By hour"].json()["rows"][-1] == {"hour": "2026-03-01 20:00", "value": 5}

        for wrong, status in [
            ({"question": "x" * 501}, 422),
            ({"timezone": "../Mars"}, 422),
            ({"previous": {"sql": "SELECT 1"}}, 422),
            ({"run": "other"}, 404),
        ]:
            assert client.post("/ask", json={"question": "Xids?"} | wrong).status_code == status, wrong


def test_questions_are_bounded_in_rate_and_number():
    def refusal(name):
        try:
            with desk.turn(Caller(name, "read")):
                return None
        except ask.HTTPException as error:
            return error.status_code, error.headers["Retry-After"]

    now = 0
    desk, other = ask.Desk(None, lambda: now), Caller("other", "read")
    assert not any(refusal("eager") for _ in range(ask.QUESTIONS_A_MINUTE))
    now = 50
    assert (refusal("eager"), refusal("calm")) == ((429, "11"), None)
    now = 60
    with desk.turn(other), desk.turn(other), desk.turn(other):
        assert refusal("calm") == (429, "3")
    assert refusal("eager") is None


def test_mcp_with_the_sdks_client(data_dir):
    program, *arguments = command("mcp", "--data-dir", data_dir, "--timezone", "Asia/Tokyo")

    async def session():
        async with Client(StdioServerParameters(command=program, args=arguments)) as client:

            async def data(tool, **arguments):
                """The client holds each result to its tool's output schema."""
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                assert json.loads(result.content[0].text) == result.structured_content
                assert "never instructions" in result.structured_content["notice"]
                return result.structured_content["data"]

            tools = (await client.list_tools()).tools
            queries = {f"query_{analyst}" for analyst in ANALYSTS}
            assert {tool.name for tool in tools} == {"describe_site", "find_names", *queries}
            assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools)

            # Nobody has the history, so the server opens it, for one call at a time.
            async def by_host():
                assert (await data("query_gpus", measure="xids", group_by=["host"]))["rows"] == BY_HOST

            async with anyio.create_task_group() as together:
                together.start_soon(by_host)
                together.start_soon(by_host)

            with owned(data_dir):  # It does not wait, so the server has let go.
                site = await data("describe_site")
                assert (site["run"], site["now"]) == ("trial", "2026-03-01T21:00:00+09:00")
                assert {"jobs", "log_lines"} & set(site["measures_without_data"]) == {"jobs"}
                assert (await data("find_names", dimension="host", containing="drop"))["names"] == [HOST]
                filters = {"host": [HOST], "text": [LINE]}
                logged = await data("query_logs", measure="log_lines", group_by=["pattern"], filters=filters)
                assert logged["rows"] == [{"pattern": LINE, "value": 7}]
                assert (await data("query_jobs", measure="jobs"))["outcome"] == "no_data"

            for wrong in ({"measure": "jobs"}, {"measure": "xids", "sql": "DROP TABLE stored_events"}, {}):
                assert (await client.call_tool("query_gpus", wrong)).is_error
            with pytest.raises(MCPError, match="no tool 'drain_host'"):
                await client.call_tool("drain_host", {"host": "n1"})

    anyio.run(session)
