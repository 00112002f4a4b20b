"""The stand-in's answers: the Table API, sign-in, and the faults that were scripted for them."""

import base64
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from racksense.sinks.servicenow.standin_tables import REFERENCES, STATE_NAMES, ApiError, Record, Tables

TOKEN_SECONDS = 1800
RETRY_AFTER_SECONDS = 2

_ROUTE = re.compile(r"/api/now(?:/v2)?/table/(\w+)(?:/(\w+))?")
_HIBERNATING = "<html><head><title>Instance Hibernating page</title></head><body>Asleep.</body></html>"


class Fault(Enum):
    AWAY = auto()  # drops the connection, having done nothing
    STORE_THEN_DROP = auto()  # does what was asked, then drops the connection
    STORE_THEN_ERROR = auto()  # does what was asked, then answers 500
    STORE_LATE = auto()  # drops a POST's connection, and stores it at `land_late_tickets`
    RATE_LIMIT = auto()
    SERVER_ERROR = auto()
    HIBERNATE = auto()  # 200 with an HTML page
    IGNORE_QUERY = auto()  # a search returns every record
    REJECT = auto()  # 403, as from a business rule


# The only method that these can strike.
FAULT_METHODS = {Fault.STORE_LATE: "POST", Fault.IGNORE_QUERY: "GET"}


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, str]
    authorization: str
    body: bytes


class Reply(NamedTuple):
    status: int
    content: str
    headers: dict[str, str]

    @classmethod
    def json(cls, status: int, body: object, headers: dict[str, str] | None = None) -> "Reply":
        return cls(status, json.dumps(body), {"Content-Type": "application/json"} | (headers or {}))

    @classmethod
    def html(cls, page: str) -> "Reply":
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return cls(200, page, {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy})


@dataclass
class Script:
    fault: Fault
    times: float
    method: str | None
    containing: str


@dataclass
class Api:
    url: str
    tables: Tables
    clock: Callable[[], int]
    username: str = "racksense"
    password: str = field(default_factory=secrets.token_hex, repr=False)
    client_id: str = "racksense-client"
    client_secret: str = field(default_factory=secrets.token_hex, repr=False)
    token_expiries_ms: dict[str, int] = field(default_factory=dict, repr=False)
    refresh_tokens: set[str] = field(default_factory=set, repr=False)
    grants: list[str] = field(default_factory=list)
    scripts: list[Script] = field(default_factory=list)
    late: list[Record] = field(default_factory=list)
    hidden_fields: set[str] = field(default_factory=set)
    read_only_fields: set[str] = field(default_factory=set)

    def answer(self, request: Request) -> Reply | None:
        """None: drop the connection."""
        if request.path == "/oauth_token.do" and request.method == "POST":
            return self._grant(dict(parse_qsl(request.body.decode(errors="replace"))))
        fault = self._next_fault(request)
        if fault is Fault.AWAY:
            return None
        if fault is Fault.HIBERNATE:
            return Reply.html(_HIBERNATING)
        if fault is Fault.RATE_LIMIT:
            return self._rate_limited()
        try:
            self._authenticate(request.authorization)
            if fault is Fault.REJECT:
                raise ApiError(403, "Operation Failed", "Operation was aborted by a Business Rule")
            if fault is Fault.STORE_LATE:
                self.late.append(self._values(request))
                return None
            reply = None if fault is Fault.SERVER_ERROR else self._serve(request, fault)
            if fault in (Fault.SERVER_ERROR, Fault.STORE_THEN_ERROR):
                raise ApiError(500, "Internal Server Error", "The transaction failed")
        except ApiError as error:
            reply = Reply.json(error.status, error.body)
        return None if fault is Fault.STORE_THEN_DROP else reply

    def _next_fault(self, request: Request) -> Fault | None:
        for script in self.scripts:
            fits = script.method in (None, request.method) and script.containing.encode() in request.body
            if fits and script.times > 0:
                script.times -= 1
                return script.fault
        return None

    def _rate_limited(self) -> Reply:
        detail = "Rate limit of 100 requests per hour for Table API exceeded"
        headers = {
            "Retry-After": str(RETRY_AFTER_SECONDS),
            "X-RateLimit-Limit": "100",
            "X-RateLimit-Reset": str(self.clock() // 1000 + RETRY_AFTER_SECONDS),
            "X-RateLimit-Rule": "0" * 32,
        }
        return Reply.json(429, ApiError(429, "Rate limit exceeded", detail).body, headers)

    def _grant(self, form: dict[str, str]) -> Reply:
        grant = form.get("grant_type", "")
        allowed = {
            "client_credentials": True,
            "password": (form.get("username"), form.get("password")) == (self.username, self.password),
            "refresh_token": form.get("refresh_token") in self.refresh_tokens,
        }
        known = (form.get("client_id"), form.get("client_secret")) == (self.client_id, self.client_secret)
        if not (known and allowed.get(grant)):
            return Reply.json(401, {"error_description": "access_denied", "error": "server_error"})
        self.grants.append(grant)
        token = secrets.token_urlsafe()
        self.token_expiries_ms[token] = self.clock() + TOKEN_SECONDS * 1000
        body = {"access_token": token, "token_type": "Bearer", "expires_in": TOKEN_SECONDS - 1}
        if grant != "client_credentials":
            body["refresh_token"] = refresh_token = form.get("refresh_token") or secrets.token_urlsafe()
            self.refresh_tokens.add(refresh_token)
        return Reply.json(200, body)

    def _authenticate(self, authorization: str) -> None:
        scheme, _, proof = authorization.partition(" ")
        pair = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        fresh = scheme == "Bearer" and self.clock() < self.token_expiries_ms.get(proof, 0)
        if not fresh and (scheme, proof) != ("Basic", pair):
            raise ApiError(401, "User Not Authenticated", "Required to provide Auth information")

    def _serve(self, request: Request, fault: Fault | None) -> Reply:
        if (route := _ROUTE.fullmatch(request.path)) is None:
            raise ApiError(400, "Requested URI does not represent any resource")
        table, sys_id = route.groups()
        if table not in self.tables.records:
            raise ApiError(400, f"Invalid table {table}")
        if request.method == "GET" and not sys_id:
            query = "" if fault is Fault.IGNORE_QUERY else request.query.get("sysparm_query", "")
            return self._page(request, self.tables.search(table, query))
        if request.method == "GET":
            record = self.tables.get(table, sys_id)
        elif (request.method, table, sys_id) == ("POST", "incident", None):
            record = self.tables.insert(self._values(request), self.username)
            location = {"Location": f"{self.url}{request.path}/{record['sys_id']}"}
            return Reply.json(201, {"result": self._shown(record, request.query)}, location)
        elif request.method in ("PATCH", "PUT") and table == "incident" and sys_id:
            record = self.tables.update(self.tables.get(table, sys_id), self._values(request), self.username)
        else:
            raise ApiError(405, "Method not Supported", f"{request.method} is not supported here")
        return Reply.json(200, {"result": self._shown(record, request.query)})

    def _page(self, request: Request, records: list[Record]) -> Reply:
        query = request.query
        try:
            offset, limit = int(query.get("sysparm_offset", 0)), int(query.get("sysparm_limit", 10_000))
        except ValueError:
            raise ApiError(400, "Invalid sysparm_offset or sysparm_limit") from None
        headers = {"X-Total-Count": str(len(records))}
        if offset + limit < len(records) and query.get("sysparm_suppress_pagination_header") != "true":
            following = urlencode(query | {"sysparm_offset": offset + limit})
            headers["Link"] = f'<{self.url}{request.path}?{following}>;rel="next"'
        shown = [self._shown(record, query) for record in records[offset : offset + limit]]
        return Reply.json(200, {"result": shown}, headers)

    def _values(self, request: Request) -> Record:
        try:
            values = json.loads(request.body)
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            raise ApiError(400, "Exception while reading request", "The payload is not valid JSON.")
        writable = values.keys() - self.read_only_fields
        return {name: "" if values[name] is None else str(values[name]) for name in writable}

    def _shown(self, record: Record, query: dict[str, str]) -> dict[str, object]:
        asked = query["sysparm_fields"].split(",") if query.get("sysparm_fields") else record
        names = [name for name in asked if name in record and name not in self.hidden_fields]
        return {name: self._field(name, record[name], query) for name in names}

    def _field(self, name: str, value: str, query: dict[str, str]) -> object:
        display, link = STATE_NAMES[value] if name == "state" else value, {}
        if value and (table := REFERENCES.get(name)):
            display = self.tables.records[table].get(value, {}).get("name", "")
            if query.get("sysparm_exclude_reference_link") != "true":
                link = {"link": f"{self.url}/api/now/table/{table}/{value}"}
        match query.get("sysparm_display_value"):
            case "all":
                return link | {"display_value": display, "value": value}
            case "true":
                return link | {"display_value": display} if link else display
            case _:
                return link | {"value": value} if link else value
