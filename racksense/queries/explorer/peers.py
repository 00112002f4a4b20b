"""GPUs that differ from their like."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from racksense.queries.explorer.scope import Scope, ScopeFilter
from racksense.queries.filter import Filter
from racksense.queries.metrics import GPU_GAUGES
from racksense.queries.models import Model
from racksense.queries.reader import Reader
from racksense.schemas.catalog.fields import shown_in
from racksense.schemas.telemetry import GpuSample

NEIGHBOURS = 64  # hosts
MIN_PEERS = 5
MAX_OUTLIERS = 100
OUTLYING_DEVIATIONS = 3.5

# Each metric's least deviation, so that among nearly equal GPUs a trifle makes no outlier.
_LEAST_DEVIATIONS = {
    shown.name: least for shown in shown_in("explorer", GpuSample) if (least := shown.metric.least_deviation)
}
_LOAD = list(_LEAST_DEVIATIONS).index("utilization_percent")
_WORKING_PERCENT = 10
_MAD_TO_DEVIATION = 1.4826


class PeerStanding(Model):
    host: str
    gpu: str
    index: int | None
    metric: str
    value: float
    """Its mean over the range."""
    peers: int
    """GPUs of its cluster and model, itself included, that like it were working or idle."""
    median: float
    deviations: float
    """From that median, in robust standard deviations."""
    outlier: bool
    """Beyond 3.5 deviations, among at least 5 peers."""


class Peers(Model):
    compared: int
    """GPUs: the whole cluster's, or for a host or GPU those of the 64 hosts nearest by name."""
    outliers: list[PeerStanding]
    """The 100 furthest."""
    own: list[PeerStanding]
    """Every metric of the GPU, or of the host's. Empty for a cluster."""


class _Gpu(NamedTuple):
    host: str
    id: str
    number: int | None
    model: str | None
    means: Sequence[float | None]  # in the order of _LEAST_DEVIATIONS


def peers_of(reader: Reader, asked: ScopeFilter) -> Peers:
    gpus = _read(Scope.of(reader, asked, gpus=8 * NEIGHBOURS))
    own = {gpu.id for gpu in gpus if gpu.host == asked.host or gpu.id == asked.gpu}
    groups = defaultdict(list)
    for gpu in gpus:
        groups[gpu.model, (gpu.means[_LOAD] or 0) >= _WORKING_PERCENT].append(gpu)
    standings = [standing for group in groups.values() for standing in _standings(group, own)]
    outliers = sorted((each for each in standings if each.outlier), key=lambda each: -abs(each.deviations))
    return Peers(
        compared=len(gpus),
        outliers=outliers[:MAX_OUTLIERS],
        own=[each for each in standings if each.gpu in own],
    )


def _read(scope: Scope) -> list[_Gpu]:
    query = replace(scope, host=None).query(whole_host=True)
    info = Filter(scope.reader, scope.asked)
    if scope.host:
        hosts = _neighbours(scope, scope.host)
        query.among("host", hosts)
        info.among("host", hosts)
    means = ", ".join(GPU_GAUGES[name].mean(scope.grain) for name in _LEAST_DEVIATIONS)
    columns = query.columns(f"""
        SELECT host, gpu, anyLast(`index`), {means} FROM {scope.table("gpu")} WHERE {query.take()}
        GROUP BY host, gpu ORDER BY host, 3, gpu""")
    info.equal(cluster=scope.asked.cluster)
    named = info.columns(f"SELECT gpu, any(model) FROM stored_gpu_info WHERE {info.take()} GROUP BY gpu")
    models = dict(zip(*named, strict=True))
    return [
        _Gpu(host, gpu, index, models.get(gpu), rest)
        for host, gpu, index, *rest in zip(*columns, strict=True)
    ]


def _neighbours(scope: Scope, host: str) -> list[str]:
    """They lie together in the tables, and mostly in the hall too."""
    clusters = {name: cluster for name, cluster, _ in scope.roster().by_host()}
    if host not in clusters:
        return [host]
    hosts = [name for name, cluster in clusters.items() if cluster == clusters[host]]
    first = max(0, min(hosts.index(host) - NEIGHBOURS // 2, len(hosts) - NEIGHBOURS))
    return hosts[first : first + NEIGHBOURS]


def _standings(peers: list[_Gpu], own: set[str]) -> Iterator[PeerStanding]:
    """Of the outliers, and of the GPUs in `own`."""
    for place, (metric, least) in enumerate(_LEAST_DEVIATIONS.items()):
        known = [(gpu, value) for gpu in peers if (value := gpu.means[place]) is not None]
        if not known:
            continue
        middle = median(value for _, value in known)
        deviation = max(least, _MAD_TO_DEVIATION * median(abs(value - middle) for _, value in known))
        for gpu, value in known:
            outlier = len(known) >= MIN_PEERS and abs(value - middle) > OUTLYING_DEVIATIONS * deviation
            if outlier or gpu.id in own:
                yield PeerStanding(
                    host=gpu.host,
                    gpu=gpu.id,
                    index=gpu.number,
                    metric=metric,
                    value=round(value, 2),
                    peers=len(known),
                    median=round(middle, 2),
                    deviations=round((value - middle) / deviation, 2),
                    outlier=outlier,
                )
