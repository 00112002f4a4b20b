"""Hosts, GPUs and breakers: what they are, and what their samples show."""

from typing import Annotated

from fastapi import APIRouter, Query

from racksense.api.backend import Served
from racksense.queries.explorer.correlation import Correlation, CorrelationFilter, correlation_of
from racksense.queries.explorer.devices import GpuDetail, HostDetail, gpu_detail, host_detail
from racksense.queries.explorer.peers import Peers, peers_of
from racksense.queries.explorer.scope import ScopeFilter
from racksense.queries.explorer.series import Series, SeriesFilter, series_of
from racksense.queries.filter import page_of
from racksense.queries.models import AtMoment, Page, PagedAtMoment, Text
from racksense.queries.power import Bank, BankFilter, GuardedGpu, banks_at, guarded_gpus
from racksense.queries.traces import Trace, TraceFilter, trace_of

router = APIRouter()


@router.get("/hosts/{name:path}", tags=["Explorer"])
def show_host(backend: Served, name: Text, asked: Annotated[AtMoment, Query()]) -> HostDetail:
    """Its place, its GPUs' statuses, and the signals and incidents behind them."""
    return host_detail(backend, name, asked)


@router.get("/gpus/{id:path}", tags=["Explorer"])
def show_gpu(backend: Served, id: Text, asked: Annotated[AtMoment, Query()]) -> GpuDetail:
    """The same for one GPU, with its serial number, firmware and rail."""
    return gpu_detail(backend, id, asked)


@router.get("/series", tags=["Explorer"])
def show_series(backend: Served, asked: Annotated[SeriesFilter, Query()]) -> Series:
    """The metrics of a cluster, host, GPU or MIG instance, in about 360 steps or fewer."""
    return series_of(backend, asked)


@router.get("/peers", tags=["Explorer"])
def show_peers(backend: Served, asked: Annotated[ScopeFilter, Query()]) -> Peers:
    """Outliers in a cluster, and how a host's GPUs or one GPU stand among their peers."""
    return peers_of(backend, asked)


@router.get("/correlation", tags=["Explorer"])
def show_correlation(backend: Served, asked: Annotated[CorrelationFilter, Query()]) -> Correlation:
    """How two metrics of the same GPU move together, in a cluster, a host or one GPU."""
    return correlation_of(backend, asked)


@router.get("/banks", tags=["Power"])
def list_banks(backend: Served, asked: Annotated[BankFilter, Query()]) -> Page[Bank]:
    """Each PDU bank that reports or is in the inventory, with its breaker's load."""
    banks = backend.shared(("banks", asked.run, asked.at), lambda: banks_at(backend, asked))
    return page_of([bank for bank in banks if asked.rack in (None, *bank.racks)], ("feed",), asked)


@router.get("/guard", tags=["Power"])
def list_guarded_gpus(backend: Served, asked: Annotated[PagedAtMoment, Query()]) -> Page[GuardedGpu]:
    """The GPUs that are in a tier of the thermal guard, or that it spoke of in the day before."""
    return guarded_gpus(backend, asked)


@router.get("/traces", tags=["Traces"])
def show_trace(backend: Served, asked: Annotated[TraceFilter, Query()]) -> Trace:
    """One metric of each GPU, NIC, port, bank or sensor of a device, in at most 240 steps."""
    return trace_of(backend, asked)
