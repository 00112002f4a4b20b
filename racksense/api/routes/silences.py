"""Silences and maintenance windows. The control log is their record, so they are read from its decisions."""

import hashlib
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query
from pydantic import Field

from racksense.api.backend import Served
from racksense.api.routes.commands import Accepted, Issuing, Noted
from racksense.errors import InputError
from racksense.processors.incidents.holds import parse_silence
from racksense.queries.commands import silence_commands
from racksense.queries.filter import Filter, page_of
from racksense.queries.models import InRun, Listed, Model, Moment, Page, Text, Time
from racksense.schemas import control
from racksense.times import moment_of, to_ms

_LONGEST_MS = control.MAX_SILENCE_DAYS * 86_400_000

router = APIRouter(prefix="/silences", tags=["Silences"])


class Silence(Model):
    scope: str
    id: str
    """Tells it from the scope's other silences."""
    start: Time
    until: Time
    active: bool
    """False for a maintenance window that has yet to start."""
    causes: list[str]
    """None means every cause but a leak."""
    issued_by: str
    note: str


class SilenceFilter(Listed):
    scope: Text | None = None


class Scoped(Noted):
    scope: Text = Field(
        description=f"KIND/NAME, with a kind of {', '.join(control.SCOPES)}; or host/n[01-04]."
    )


class SilenceRequest(Scoped):
    start: Moment | None = None
    """Default: now."""
    until: Moment
    causes: list[Text] = Field(default=[], max_length=100)
    """Default: every cause but a leak."""


class EndRequest(Scoped):
    id: Text | None = None
    """Default: all of the scope's, also those yet to start."""


@router.get("")
def list_silences(backend: Served, asked: Annotated[SilenceFilter, Query()]) -> Page[Silence]:
    """Those in force or yet to start, whoever made them, by scope."""
    query, now_ms = Filter(backend, InRun()).equal(target=asked.scope), backend.clock_ms()
    by_scope: dict[str, dict[str, Silence]] = {}
    for row in silence_commands(query):
        scope, value = row["target"], row["value"]
        held = by_scope.setdefault(scope, {})
        if row["verb"] == "unsilence":
            by_scope[scope] = {id: each for id, each in held.items() if value and id != value}
        elif silence := parse_silence(value):
            held[silence.id] = _shown(
                silence, scope, to_ms(row["time"]), now_ms, row["issued_by"], row["note"]
            )
    lasting = [each for held in by_scope.values() for each in held.values() if to_ms(each.until) > now_ms]
    return page_of(lasting, ("scope", "id"), asked)


@router.post("", status_code=201)
def create_silence(issuer: Issuing, request: SilenceRequest) -> Silence:
    """Faults within the scope open no incident meanwhile. Those that are open stay so."""
    now_ms, until_ms = issuer.backend.clock_ms(), to_ms(request.until)
    if not 0 < until_ms - (to_ms(request.start) if request.start else now_ms) <= _LONGEST_MS:
        raise InputError(f"until: must follow the start, by at most {control.MAX_SILENCE_DAYS} days")
    # Nothing in it may come from the clock or from chance, or a second try would be another command.
    start_ms = to_ms(request.start) if request.start else until_ms - _LONGEST_MS
    id = hashlib.sha256(issuer.key.encode()).hexdigest()[:12]
    silence = control.Silence(id, start_ms, until_ms, request.causes)
    accepted = issuer.issue("silence", request.scope, msgspec.json.encode(silence).decode(), request.note)
    return _shown(silence, request.scope, now_ms, now_ms, accepted.issued_by, request.note)


@router.post("/end")
def end_silence(issuer: Issuing, request: EndRequest) -> Accepted:
    """Faults that remain then open incidents. Ending what is not there changes nothing."""
    return issuer.issue("unsilence", request.scope, request.id or "", request.note)


def _shown(silence: control.Silence, scope: str, made_ms: int, now_ms: int, by: str, note: str) -> Silence:
    return Silence(
        scope=scope,
        id=silence.id,
        start=moment_of(max(silence.start_ms, made_ms)),
        until=moment_of(silence.until_ms),
        active=silence.start_ms <= now_ms,
        causes=silence.causes,
        issued_by=by,
        note=note,
    )
