"""A stand-in for ServiceNow on loopback, for the demo and for tests. It keeps nothing once it stops."""

import math
import ssl
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

from racksense.config.servicenow import ServiceNowConfig
from racksense.errors import RacksenseError
from racksense.sinks.servicenow.standin_api import FAULT_METHODS, Api, Fault, Reply, Request, Script
from racksense.sinks.servicenow.standin_page import page
from racksense.sinks.servicenow.standin_tables import ApiError, Record, Tables
from racksense.sinks.servicenow.ticket import CLOSED, IN_PROGRESS, ON_HOLD, RESOLVED
from racksense.times import now_ms

__all__ = ["PERSON", "Fault", "StandIn"]

PERSON = "operator"
MAX_REQUEST_BYTES = 2**20


class StandIn:
    """Serves from a thread while its `with` block lasts. Port 0 picks a free one; `tls` makes it HTTPS."""

    def __init__(
        self, port: int = 0, clock: Callable[[], int] = now_ms, tls: ssl.SSLContext | None = None
    ) -> None:
        try:
            self._server = _Server(port, self._answer)
        except (OSError, OverflowError) as error:
            raise RacksenseError(f"the ServiceNow stand-in can't listen on port {port}: {error}") from None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self._lock = threading.RLock()
        self._tables = Tables(clock)
        self._api = Api(self.url, self._tables, clock)
        self._resources = ExitStack()
        self._serving = False
        self.username, self.password = self._api.username, self._api.password
        self.client_id, self.client_secret = self._api.client_id, self._api.client_secret
        # The OAuth grants that succeeded, in order, and how many API requests have come.
        self.grants = self._api.grants
        self.request_count = 0

    def __enter__(self) -> Self:
        self._folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="racksense-")))
        (self._folder / "password").write_text(self.password)
        (self._folder / "client-secret").write_text(self.client_secret)
        self._serving = True
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self._resources.callback(self._server.server_close)
        self._resources.callback(self._server.shutdown)
        return self

    def __exit__(self, *_: object) -> None:
        self._serving = False
        self._resources.close()

    def config(self, grant: str | None = None, **settings: object) -> ServiceNowConfig:
        """Settings that deliver every incident here, with basic auth or the given OAuth grant."""
        password, secret = {"file": self._folder / "password"}, {"file": self._folder / "client-secret"}
        table = {"url": self.url, "username": self.username, "password": password, "deliver": [{}]}
        oauth = grant and {"grant": grant, "client_id": self.client_id, "client_secret": secret}
        return ServiceNowConfig.model_validate({**table, "oauth": oauth, **settings})

    def tickets(self) -> list[dict[str, Any]]:
        """Oldest first. Values are strings, as ServiceNow has them; `work_notes` is the list of notes."""
        with self._lock:
            records, notes = self._tables.records["incident"], self._tables.work_notes
            return [{**record, "work_notes": list(notes[sys_id])} for sys_id, record in records.items()]

    # What people do

    def open_ticket(self, **fields: str) -> str:
        with self._lock:
            return self._tables.insert(fields, PERSON)["number"]

    def edit(self, number: str, **fields: str) -> None:
        with self._lock:
            self._tables.update(self._record(number), fields, PERSON)

    def start_work(self, number: str) -> None:
        self.edit(number, state=IN_PROGRESS, assigned_to=PERSON)

    def hold(self, number: str) -> None:
        self.edit(number, state=ON_HOLD, hold_reason="4")

    def resolve(self, number: str) -> None:
        self.edit(number, state=RESOLVED, close_code=min(self._tables.close_codes), close_notes="Done.")

    def close(self, number: str) -> None:
        with self._lock:
            self.resolve(number)
            self.edit(number, state=CLOSED)

    def delete(self, number: str) -> None:
        with self._lock:
            del self._tables.records["incident"][self._record(number)["sys_id"]]

    # What administrators do

    def add_reference(self, table: str, name: str) -> str:
        """Add a record to sys_user_group or cmdb_ci, and return its sys_id."""
        sys_id = uuid.uuid4().hex
        with self._lock:
            self._tables.records[table][sys_id] = {"sys_id": sys_id, "name": name}
        return sys_id

    def allow_close_codes(self, codes: Iterable[str]) -> None:
        self._tables.close_codes = set(codes)

    def restrict_fields(self, hidden: Iterable[str] = (), read_only: Iterable[str] = ()) -> None:
        self._api.hidden_fields, self._api.read_only_fields = set(hidden), set(read_only)

    def expire_tokens(self, *, refresh_too: bool = False) -> None:
        with self._lock:
            self._api.token_expiries_ms.clear()
            if refresh_too:
                self._api.refresh_tokens.clear()

    # What goes wrong

    def fail(
        self, fault: Fault, times: float = math.inf, method: str | None = None, containing: str = ""
    ) -> Script:
        """Strike the next Table API requests that have this method, and this text in their body.

        The script's `times` counts down as it strikes.
        """
        script = Script(fault, times, FAULT_METHODS.get(fault, method), containing)
        with self._lock:
            self._api.scripts.append(script)
        return script

    def mend(self) -> None:
        with self._lock:
            self._api.scripts.clear()

    def late_tickets(self) -> list[Record]:
        with self._lock:
            return list(self._api.late)

    def land_late_tickets(self) -> None:
        with self._lock:
            while self._api.late:
                self._tables.insert(self._api.late.pop(0), self.username)

    def _record(self, number: str) -> Record:
        (record,) = self._tables.search("incident", f"number={number}")
        return record

    def _answer(self, request: Request) -> Reply | None:
        if not self._serving:
            return None
        if (request.method, request.path) == ("GET", "/healthz"):
            return Reply.json(200, {"status": "ok"})
        if request.method == "GET" and request.path in ("/", "/incident.do"):  # The second: a ticket's link
            return Reply.html(page(self.tickets()))
        with self._lock:
            self.request_count += 1
            return self._api.answer(request)


class _Server(ThreadingHTTPServer):
    def __init__(self, port: int, answer: Callable[[Request], Reply | None]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer = answer

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no news
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def _handle(self) -> None:
        length = self.headers.get("Content-Length", "0")
        reply: Reply | None
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_REQUEST_BYTES:
            self.close_connection = True
            reply = Reply.json(413, ApiError(413, f"A request may hold {MAX_REQUEST_BYTES} bytes").body)
        else:
            path, _, query = self.path.partition("?")
            authorization, body = self.headers.get("Authorization", ""), self.rfile.read(int(length))
            if len(body) < int(length):
                raise ConnectionAbortedError
            reply = self.server.answer(
                Request(self.command, path, dict(parse_qsl(query)), authorization, body)
            )
        if reply is None:
            self.close_connection = True
            return
        content = reply.content.encode(errors="replace")
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle

    def log_message(self, format: str, *args: Any) -> None:
        pass
