"""One cluster, host, GPU or MIG instance: what it is, and how it has behaved."""

from typing import Annotated

from fastapi import APIRouter, Query

from racksense.api.backend import Served
from racksense.queries.explorer.correlation import Correlation, CorrelationFilter, correlation_of
from racksense.queries.explorer.devices import GpuDetail, HostDetail, gpu_detail, host_detail
from racksense.queries.explorer.peers import Peers, peers_of
from racksense.queries.explorer.scope import ScopeFilter
from racksense.queries.explorer.series import Series, SeriesFilter, series_of
from racksense.queries.models import AtMoment, Text

router = APIRouter(tags=["Explorer"])


@router.get("/hosts/{name:path}")
def show_host(backend: Served, name: Text, asked: Annotated[AtMoment, Query()]) -> HostDetail:
    """Its place, its GPUs' statuses, and the signals and incidents behind them."""
    return host_detail(backend, name, asked)


@router.get("/gpus/{id:path}")
def show_gpu(backend: Served, id: Text, asked: Annotated[AtMoment, Query()]) -> GpuDetail:
    """The same for one GPU, with its serial number, firmware and rail."""
    return gpu_detail(backend, id, asked)


@router.get("/series")
def show_series(backend: Served, asked: Annotated[SeriesFilter, Query()]) -> Series:
    """The metrics of a cluster, host, GPU or MIG instance, in about 360 steps or fewer."""
    return series_of(backend, asked)


@router.get("/peers")
def show_peers(backend: Served, asked: Annotated[ScopeFilter, Query()]) -> Peers:
    """Outliers in a cluster, and how a host's GPUs or one GPU stand among their peers."""
    return peers_of(backend, asked)


@router.get("/correlation")
def show_correlation(backend: Served, asked: Annotated[CorrelationFilter, Query()]) -> Correlation:
    """How two metrics of the same GPU move together, in a cluster, a host or one GPU."""
    return correlation_of(backend, asked)
