"""The fleet in a few numbers."""

from typing import get_args

from racksense.queries.filter import Filter
from racksense.queries.incidents import latest_incidents
from racksense.queries.models import AtMoment, Model, Time
from racksense.queries.reader import Reader
from racksense.queries.runs import last_sample
from racksense.queries.statuses import StatusName, current_statuses


class Summary(Model):
    run: str
    last_sample: Time | None
    """The newest GPU sample. If it is old, so is everything else here."""
    clusters: int
    hosts: int
    gpus: int
    """Physical ones."""
    statuses: dict[StatusName, int]
    """How many GPUs and MIG instances have each."""
    open_incidents: int


def summary_of(reader: Reader, asked: AtMoment) -> Summary:
    query = Filter(reader, asked).between("time", None, asked.at)
    where = query.take()
    (row,) = query.select(f"""
        SELECT uniqExact(cluster) AS clusters, uniqExact(host) AS hosts, uniqExact(host, gpu) AS gpus,
            sumMap(map(toString(status), toInt64(1))) AS statuses,
            (SELECT countIf(open) FROM {latest_incidents(where)}) AS open_incidents,
            {last_sample(where)} AS last_sample
        FROM {current_statuses(where)}""")
    row["statuses"] = dict.fromkeys(get_args(StatusName), 0) | row["statuses"]
    return Summary(run=asked.run or reader.run, **row)
