"""What can be asked about: each analyst's measures, and what they mean."""

from typing import Literal, NamedTuple, TypeAlias

from racksense.assistant import sources as tables
from racksense.assistant.query import PERIODS, Dimension, Query, Statistic
from racksense.assistant.sources import Source
from racksense.schemas.catalog.causes import causes_in

Analyst: TypeAlias = Literal["gpus", "fabric", "power", "incidents", "jobs", "logs", "parts"]

ANALYSTS: dict[Analyst, str] = {
    "gpus": "GPUs and hosts: temperature, load, power, memory errors, Xids, status, and their incidents",
    "fabric": "the network: traffic, drops, pauses, link errors, switches, and its incidents",
    "power": "power and racks: PDUs, breakers, air, fans, cooling, NVLink racks, and their incidents",
    "incidents": "incidents and tickets, whatever their cause",
    "jobs": "Slurm jobs and Kubernetes pods: failures, GPU-hours, and what incidents did to them",
    "logs": "recurring patterns in system logs",
    "parts": "replaced parts, stock, lead times, supply risk and technicians",
}

CAUSES: dict[Analyst, tuple[str, ...]] = {
    "gpus": causes_in("gpus"),
    "fabric": causes_in("fabric"),
    "power": causes_in("power", "racks"),
    "incidents": causes_in("other"),
}

_ALL: tuple[Statistic, ...] = ("average", "max", "min")


class Measure(NamedTuple):
    analyst: Analyst
    title: str
    meaning: str
    sources: tuple[Source, ...]  # the first that has all of a query's dimensions is used
    # How `sql` becomes a value:
    #   tally: it is an aggregate that is 0 where nothing happened;  ratio: any other aggregate
    #   each: it is a row's own value, and takes a statistic;  reading: so does a sample's column
    #   load: a sample's column, added up across devices;  energy: one in watts, added up over time
    #   rise: counters, with `;` between, whose increases are added up;  report: see reports.py
    kind: Literal["tally", "ratio", "each", "reading", "load", "energy", "rise", "report"]
    sql: str = ""
    unit: str = ""
    scale: str = "1"  # {lowest} is the suffix that a column has in a rollup
    statistics: tuple[Statistic, ...] = ()

    @property
    def adds_up(self) -> bool:
        return self.kind in ("tally", "rise", "energy")

    @property
    def dimensions(self) -> list[Dimension]:
        timed = self.sources[0].time and self.kind != "report"
        return [*{name: 0 for source in self.sources for name in source.keys}, *(PERIODS if timed else ())]


def _reading(
    analyst: Analyst,
    title: str,
    source: Source,
    column: str,
    unit: str,
    scale: str = "1",
    meaning: str = "over all samples",
    statistics: tuple[Statistic, ...] = _ALL,
) -> Measure:
    return Measure(analyst, title, meaning, (source,), "reading", column, unit, scale, statistics)


def _tally(analyst: Analyst, title: str, meaning: str, source: Source, sql: str = "count()") -> Measure:
    return Measure(analyst, title, meaning, (source,), "tally", sql)


def _gpu_errors(title: str, counters: str) -> Measure:
    return Measure("gpus", title, "the rise of the counter", (tables.GPU_SAMPLES,), "rise", counters)


def _fabric(title: str, counters: str, *, on_ports: bool = True, unit: str = "", scale: str = "1") -> Measure:
    sources = (tables.NIC_SAMPLES, tables.PORT_SAMPLES)[: 1 + on_ports]
    meaning = "as NICs count them" + ("; by switch or port, as switches do" if on_ports else "")
    return Measure("fabric", title, meaning, sources, "rise", counters, unit, scale)


def _each(analyst: Analyst, title: str, meaning: str, source: Source, sql: str, unit: str) -> Measure:
    return Measure(analyst, title, meaning, (source,), "each", sql, unit, statistics=_ALL)


def _report(analyst: Analyst, title: str, meaning: str, source: Source, *filters: Dimension) -> Measure:
    narrowed = source._replace(keys={name: source.keys[name] for name in filters})
    return Measure(analyst, title, meaning, (narrowed,), "report")


def _seconds(first: str, last: str) -> str:
    return f"dateDiff('second', {first}, {last})"


_GPUS = tables.GPU_SAMPLES
_SHARE: tuple[Statistic, ...] = ("average",)

MEASURES: dict[str, Measure] = {
    "gpus": _tally("gpus", "GPUs", "as they stood at the range's end", tables.STATUSES, "uniqExact(gpu)"),
    "hot_gpus": _tally(
        "gpus",
        "GPUs above their normal temperature",
        "those with any sample at or above the rules' warning temperature",
        _GPUS,
        "if(count(temperature_celsius{highest}) = 0, NULL,"
        " uniqExactIf(gpu, temperature_celsius{highest} >= {warning_celsius:Float64}))",
    ),
    "gpu_temperature": _reading("gpus", "GPU temperature", _GPUS, "temperature_celsius", "°C"),
    "gpu_memory_temperature": _reading(
        "gpus", "GPU memory temperature", _GPUS, "memory_temperature_celsius", "°C"
    ),
    "gpu_utilization": _reading("gpus", "GPU utilisation", _GPUS, "utilization_percent", "%"),
    "gpu_memory_used": _reading(
        "gpus", "memory in use per GPU", _GPUS, "memory_used_bytes", "GiB", "exp2(-30)"
    ),
    "gpu_power": _reading("gpus", "power draw per GPU", _GPUS, "power_watts", "W"),
    "gpu_clock": _reading("gpus", "GPU SM clock", _GPUS, "sm_clock_mhz", "MHz"),
    "gpu_idle": _reading(
        "gpus", "GPU idle time", _GPUS, "idle_percent", "%", meaning="a share of samples", statistics=_SHARE
    ),
    "gpu_throttled": _reading(
        "gpus",
        "GPU throttled time",
        _GPUS,
        "throttled_percent",
        "%",
        meaning="a share of samples",
        statistics=_SHARE,
    ),
    "gpu_energy": Measure("gpus", "GPU energy", "power over time", (_GPUS,), "energy", "power_watts", "kWh"),
    "xids": _tally("gpus", "Xid errors", "of any class; `code` is the Xid's number", tables.XIDS),
    "correctable_errors": _gpu_errors(
        "new correctable ECC errors", "coalesce(ecc_sbe_aggregate{highest}, ecc_sbe_volatile{highest})"
    ),
    "uncorrectable_errors": _gpu_errors(
        "new uncorrectable ECC errors", "coalesce(ecc_dbe_aggregate{highest}, ecc_dbe_volatile{highest})"
    ),
    "remapped_rows": _gpu_errors(
        "newly remapped rows", "remapped_rows_correctable{highest};remapped_rows_uncorrectable{highest}"
    ),
    "nvlink_errors": _gpu_errors("NVLink errors", "nvlink_errors{highest}"),
    "reboots": _tally("gpus", "reboots", "of hosts", tables.BOOTS),
    "host_cpu": _reading("gpus", "host CPU use", tables.HOST_SAMPLES, "cpu_percent", "%"),
    "traffic": _fabric(
        "traffic, sent and received", "sent_bytes{highest};received_bytes{highest}", unit="GB", scale="1e-9"
    ),
    "drops": _fabric("dropped packets", "drops{highest}"),
    "pause_frames": _fabric(
        "pause frames, sent and received", "pause_frames_sent{highest};pause_frames_received{highest}"
    ),
    "ecn_marks": _fabric("ECN marks", "ecn_marks{highest}"),
    "link_errors": _fabric("link errors", "link_errors{highest}"),
    "link_flaps": _fabric("link flaps", "link_downs{highest}", on_ports=False),
    "out_of_sequence": _fabric("packets out of sequence", "out_of_sequence{highest}", on_ports=False),
    "buffer_use": _reading("fabric", "switch buffer use", tables.PORT_SAMPLES, "buffer_percent", "%"),
    "pdu_power": Measure(
        "power",
        "power at the PDUs",
        "the sum of the PDUs' hourly means",
        (tables.PDU_SAMPLES,),
        "load",
        "power_watts",
        "kW",
        "0.001",
        _ALL,
    ),
    "pdu_energy": Measure(
        "power",
        "energy at the PDUs",
        "power over time",
        (tables.PDU_SAMPLES,),
        "energy",
        "power_watts",
        "kWh",
    ),
    "breaker_load": _reading(
        "power",
        "breaker load",
        tables.BANK_SAMPLES,
        "current_amps",
        "%",
        "100 / nullIf(rated_amps{lowest}, 0)",
        "current as a share of the rating",
    ),
    "air_temperature": _reading(
        "power", "air temperature", tables.PDU_SAMPLES, "temperature_celsius", "°C", meaning="at the PDUs"
    ),
    "humidity": _reading(
        "power", "humidity", tables.PDU_SAMPLES, "humidity_percent", "%", meaning="at the PDUs"
    ),
    "nvlink_racks": _tally("power", "NVLink racks", "as they stood at the range's end", tables.RACKS),
    "incidents": _tally(
        "incidents",
        "incidents",
        "by when they began; one counts for each host and GPU that it touches",
        tables.INCIDENTS,
    ),
    "time_to_resolve": _each(
        "incidents",
        "time to resolve",
        "from an incident's onset to its last resolution",
        tables.RESOLVED_INCIDENTS,
        f"{_seconds('since', 'time')} / 60",
        "min",
    ),
    "tickets": _tally("incidents", "tickets", "incidents that got one", tables.TICKETED_INCIDENTS),
    "jobs": Measure(
        "jobs",
        "jobs",
        "those that ran in the range; by state or period, a job counts when it ended",
        (tables.JOBS_THAT_RAN, tables.JOBS),
        "tally",
        "count()",
    ),
    "failed_jobs": _tally(
        "jobs",
        "failed jobs",
        "by when they ended; time-outs and cancellations are not failures",
        tables.FAILED_JOBS,
    ),
    "job_failure_rate": Measure(
        "jobs",
        "job failure rate",
        "failed jobs as a share of those that ended",
        (tables.ENDED_JOBS,),
        "ratio",
        "100 * avg(failed)",
        "%",
    ),
    "gpu_hours": Measure(
        "jobs",
        "GPU-hours",
        "allocated to the jobs that ended in the range; a job's hosts share its own equally",
        (tables.WHOLE_JOBS, tables.JOB_SHARES),
        "tally",
        f"ifNull(sum(gpu_count * {_seconds('started', 'ended')}), 0) / 3600",
    ),
    "job_duration": _each(
        "jobs",
        "job run time",
        "of ended jobs",
        tables.ENDED_JOBS,
        f"{_seconds('started', 'ended')} / 3600",
        "h",
    ),
    "job_wait": _each(
        "jobs",
        "time in the queue",
        "from submission to start, of the jobs that started in the range",
        tables.STARTED_JOBS,
        f"{_seconds('submitted', 'started')} / 60",
        "min",
    ),
    "jobs_hit": _tally(
        "jobs",
        "jobs that incidents touched",
        "by when the incident began; `effect` is failed, slowed or unknown",
        tables.JOBS_IN_INCIDENTS,
        "uniqExact(cluster, job, submitted)",
    ),
    "job_story": _report(
        "jobs",
        "one job",
        "when and where it ran, how it ended, and the incidents that touched it; needs the filter `job`",
        tables.JOBS,
        "job",
        "cluster",
    ),
    "worst_month": _report(
        "jobs",
        "why a month had more failed jobs",
        "failed jobs by month, then the causes in the worst month (or the one month that the range covers) "
        "against the other months",
        tables.FAILED_JOBS,
        "cluster",
    ),
    "log_lines": _tally(
        "logs",
        "log lines",
        "group by `pattern` for what recurs; `text` keeps those that contain it",
        tables.LOGS,
        "sum(lines)",
    ),
    "replacements": _tally("parts", "replaced parts", "their quantity", tables.REPLACEMENTS, "sum(quantity)"),
    "stock": Measure("parts", "parts in stock", "now", (tables.PARTS,), "ratio", "sum(stock)"),
    "lead_time": _each("parts", "lead time", "of a new order", tables.PARTS, "lead_time_days", "days"),
    "supply_risk": _report(
        "parts",
        "supply risk",
        "expected replacements during a part's lead time, over its stock; `limit` keeps so many of the "
        "most replaced parts",
        tables.REPLACEMENTS,
        "part",
    ),
    "technicians": _tally(
        "parts", "technicians", "by skill and by the clusters they serve", tables.TECHNICIANS
    ),
}


def measures_of(analyst: Analyst) -> dict[str, Measure]:
    """An analyst that has causes of its own can also ask about incidents."""
    theirs = (analyst, "incidents") if analyst in CAUSES else (analyst,)
    return {name: measure for name, measure in MEASURES.items() if measure.analyst in theirs}


def analyst_of(query: Query) -> Analyst:
    analyst = MEASURES[query.measure].analyst
    if analyst != "incidents" or not (causes := set(query.filters.get("cause", ()))):
        return analyst
    return next((name for name, own in CAUSES.items() if causes <= set(own)), analyst)
