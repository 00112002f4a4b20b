"""One metric over time for each part of a device."""

from typing import Annotated

from fastapi import APIRouter, Query

from racksense.api.backend import Served
from racksense.queries.traces import Trace, TraceFilter, trace_of

router = APIRouter(tags=["Traces"])


@router.get("/traces")
def show_trace(backend: Served, asked: Annotated[TraceFilter, Query()]) -> Trace:
    """One metric of each GPU, NIC, port, bank or sensor of a device, in at most 240 steps."""
    return trace_of(backend, asked)
