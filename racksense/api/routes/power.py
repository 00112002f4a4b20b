"""Breakers, and the thermal guard."""

from typing import Annotated

from fastapi import APIRouter, Query

from racksense.api.backend import Served
from racksense.queries.filter import page_of
from racksense.queries.models import Page
from racksense.queries.power import Bank, BankFilter, GuardedGpu, GuardFilter, banks_at, guarded_gpus

router = APIRouter(tags=["Power"])


@router.get("/banks")
def list_banks(backend: Served, asked: Annotated[BankFilter, Query()]) -> Page[Bank]:
    """Each PDU bank that reports or is in the inventory, with its breaker's load."""
    banks = backend.shared(("banks", asked.run, asked.at), lambda: banks_at(backend, asked))
    return page_of([bank for bank in banks if asked.rack in (None, *bank.racks)], ("feed",), asked)


@router.get("/guard")
def list_guarded_gpus(backend: Served, asked: Annotated[GuardFilter, Query()]) -> Page[GuardedGpu]:
    """The GPUs that are in a tier of the thermal guard, or that it spoke of in the day before."""
    return guarded_gpus(backend, asked)
