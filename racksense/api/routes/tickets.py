"""Each incident's ticket, and how far it has got."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from racksense.api.backend import Served
from racksense.queries.filter import Filter, newest_first
from racksense.queries.incidents import latest_tickets
from racksense.queries.models import InRun, Model, Page, Paged, Text, Time
from racksense.schemas.tickets import DELIVERIES

router = APIRouter(tags=["Tickets"])


class Ticket(Model):
    incident: str
    """The incident's id. That of a storm's summary starts with `storm-`, and is not among the incidents."""
    time: Time
    """When it last changed."""
    summary: str
    """May hold text from the device."""
    delivery: str
    """`shadow` (nothing is sent), `folded` (held by the storm limit), `waiting`, `rejected` (ServiceNow
    refused its last change, which is tried again) or `delivered`."""
    number: str | None
    """Null until ServiceNow has it."""
    url: str | None
    state: str | None
    """As last seen in ServiceNow: `new`, `in_progress`, `on_hold`, `resolved`, `closed`, `cancelled`, or the
    instance's own code."""
    waiting_since: Time | None
    error: str | None
    """Why the last try failed. May hold text from ServiceNow."""
    folded_into: str | None
    """The `incident` of the summary that names it."""


class TicketFilter(Paged):
    delivery: Literal[DELIVERIES] | None = None  # type: ignore[valid-type]
    number: Text | None = None
    folded_into: Text | None = None


@router.get("/tickets")
def list_tickets(backend: Served, asked: Annotated[TicketFilter, Query()]) -> Page[Ticket]:
    """Each as it last stood, the last to change first."""
    where = Filter(backend, asked).equal(delivery=asked.delivery, folded_into=asked.folded_into)
    order = newest_first("time") | {"incident": "String"}
    return where.equal(number=asked.number).page(Ticket, "tickets", order, asked)


@router.get("/tickets/{incident}")
def show_ticket(backend: Served, incident: Text, asked: Annotated[InRun, Query()]) -> Ticket:
    """By its incident's id."""
    where = Filter(backend, asked).equal(incident=incident)
    return where.rows(Ticket, latest_tickets(where.take()), "no ticket is known for that incident")[0]
