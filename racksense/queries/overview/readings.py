"""What each GPU read at one moment."""

from datetime import datetime, timedelta

from racksense.queries.clocks import present
from racksense.queries.filter import Filter
from racksense.queries.metrics import HOURS, MINUTES, Gauge, Grain
from racksense.queries.models import FleetFilter
from racksense.queries.reader import Reader
from racksense.times import moment_of

LOOK_BACK = timedelta(minutes=6)

# The second is for NICs that are read too slowly for the first.
_RATE_WINDOWS = (timedelta(seconds=75), timedelta(minutes=15))


def latest(reader: Reader, asked: FleetFilter, table: str, gauges: dict[str, Gauge]) -> tuple[Filter, str]:
    """A subquery with each device's `last_NAME`: a mean from the last minute in which it reported.

    Samples are sorted by the hour and then by device, so one moment's would cost the fleet's whole hour.
    """
    at = asked.at or present(reader, asked)
    grain = _grain(reader, asked, at)
    query = _recent(reader, asked, at, LOOK_BACK if grain is MINUTES else timedelta(hours=1))
    device = "gpu, instance" if table == "mig" else "gpu"
    lasts = ", ".join(f"argMax({gauge.of_row(grain)}, time) AS last_{name}" for name, gauge in gauges.items())
    source = f"stored_{table}_samples{grain.suffix}"
    return query, f"(SELECT {device}, {lasts} FROM {source} WHERE {query.take()} GROUP BY {device})"


def nic_gigabits(reader: Reader, asked: FleetFilter) -> dict[tuple[str, str], float]:
    """By host and NIC: the mean of both directions. Rollups don't tell when a counter was read."""
    at = asked.at or present(reader, asked)
    for window in _RATE_WINDOWS:
        query = _recent(reader, asked, at, window)
        hosts, nics, rates = query.columns(f"""
            WITH sent_bytes + received_bytes AS bytes, toUnixTimestamp64Milli(time) AS time_ms
            SELECT host, nic, if(argMin(bytes, time) = min(bytes) AND argMax(bytes, time) = max(bytes),
                (max(bytes) - min(bytes)) / 2 * 8 / nullIf(max(time_ms) - min(time_ms), 0) / 1e6, NULL)
            FROM stored_nic_samples WHERE {query.take()} AND bytes IS NOT NULL GROUP BY host, nic""")
        if rates.count(None) * 2 < len(rates):
            break
    return {(host, nic): rate for host, nic, rate in zip(hosts, nics, rates, strict=True) if rate is not None}


def _recent(reader: Reader, asked: FleetFilter, at: datetime, length: timedelta) -> Filter:
    return Filter(reader, asked).equal(cluster=asked.cluster).between("time", at - length, at)


def _grain(reader: Reader, asked: FleetFilter, at: datetime) -> Grain:
    """Hours, where the minutes have expired."""
    if moment_of(reader.clock_ms()) - at < MINUTES.kept:
        return MINUTES
    return (
        MINUTES if _recent(reader, asked, at, timedelta(hours=1)).exists("stored_gpu_samples_1m") else HOURS
    )
