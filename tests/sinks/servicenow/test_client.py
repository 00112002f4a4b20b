import json
import logging
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from racksense.config.servicenow import ServiceNowConfig
from racksense.errors import InputError
from racksense.sinks.servicenow.client import Client, OutageError, QueryIgnoredError, ServiceNowError
from racksense.times import now_ms


@contextmanager
def answering(*bodies, status=200, headers=()):
    """The URL of a server that gives these answers in turn."""
    queue = list(bodies)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(queue.pop(0))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def find(url, **settings):
    with closing(Client(ServiceNowConfig(url=url, **settings), url, now_ms)) as client:
        return client.find("i1")


@pytest.mark.parametrize(
    ("grant", "grants"),
    [
        ("client_credentials", ["client_credentials"] * 4),
        ("password", ["password", "refresh_token", "refresh_token", "password"]),
    ],
)
def test_tokens_are_renewed_without_delaying_a_ticket(world, grant, grants):
    world.restart(grant=grant)
    assert world.open() == ["opened"]
    world.now_ms += 1_800_000
    assert world.revise("update") == ["updated"]
    for refresh_too in (False, True):
        world.standin.expire_tokens(refresh_too=refresh_too)
        assert world.revise("update") == ["updated"]
    assert world.standin.grants == grants


@pytest.mark.parametrize("grant", [None, "password"])
def test_a_wrong_password_is_visible_never_logged_and_can_be_rotated(world, tmp_path, caplog, grant):
    caplog.set_level(logging.DEBUG)
    (secret := tmp_path / "secret").write_text("hunter2")
    world.restart(grant=grant, password={"file": secret})
    assert world.open() == []
    assert "401" in world.desk.backlog().last_error
    secret.write_text(world.standin.password)
    assert world.wait(1) == ["opened"]
    for hidden in ("hunter2", world.standin.password, world.standin.client_secret):
        assert hidden not in caplog.text


def test_a_missing_secret_or_ca_file_stops_the_start(tmp_path):
    with pytest.raises(InputError, match="RACKSENSE_UNSET"):
        find("http://127.0.0.1:1", password={"env": "RACKSENSE_UNSET"})
    with pytest.raises(InputError, match="ca_file"):
        find("https://127.0.0.1:1", ca_file=tmp_path / "absent")


def test_a_private_authority_is_trusted_only_through_ca_file(https):
    standin, certificate = https
    with pytest.raises(OutageError, match="CERTIFICATE_VERIFY_FAILED"):
        find(standin.url)
    with closing(Client(standin.config(ca_file=certificate), standin.url, now_ms)) as client:
        assert client.find("i1") == []


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff",
        b"[" * 100_000,
        b'{"result":{}}',
        b'{"result":[7]}',
        b'{"result":[{"correlation_id":"i1","sys_id":"../sys_user","number":"1","state":"1"}]}',
        b'{"result":[]}' + b" " * 5_000_000,
    ],
    ids=lambda body: repr(body[:16]),
)
def test_a_malformed_answer_is_never_taken_for_no_ticket(body):
    with answering(body) as url, pytest.raises(ServiceNowError):
        find(url)


def test_a_page_emptied_by_acls_is_not_the_end():
    record = {"correlation_id": "i1", "sys_id": "a" * 32, "number": "INC1", "state": "1"}
    pages = [json.dumps({"result": records}).encode() for records in ([], [record])]
    with answering(*pages, headers=[("X-Total-Count", "101")]) as url:
        assert [ticket.number for ticket in find(url)] == ["INC1"]


def test_servicenows_documented_answers(samples):
    listing, limited = ((samples / f"servicenow/docs-{name}.json").read_bytes() for name in ("list", "429"))
    with answering(listing) as url, pytest.raises(QueryIgnoredError, match="PRB0000050"):
        find(url)
    with (
        answering(limited, status=429, headers=[("Retry-After", "1800")]) as url,
        pytest.raises(OutageError, match="100 requests per hour") as raised,
    ):
        find(url)
    assert raised.value.retry_seconds == 1800
