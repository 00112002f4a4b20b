"""The dashboards' queries, expanded as Grafana and its ClickHouse plugin do, and a fleet for them to show."""

import json
import re
from urllib.parse import quote

from racksense.processors.pipeline import Pipeline
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.telemetry import LIVE, Telemetry, Tick
from racksense.times import now_ms
from tests.infra.shipped import INFRA

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in INFRA.glob("grafana/dashboards/*.json")}
CLUSTER = "o'hare \\ $1"  # A name must stay text in a query.
CHOSEN = {"run": LIVE, "cluster": CLUSTER, "host": "n01"}


def fleet_records():
    """The last half hour of two hosts. On n01 one fault came and went, and one lasts."""
    faults = [
        Injection("clogged_heat_sink", "n01/5", 20, 320),
        Injection("double_bit_error", "n01/2", 1500, 9999),
    ]
    fleet, pipeline = (
        Fleet(2, now_ms() - 1_800_000, faults, cluster=CLUSTER, kernel_log=True),
        Pipeline(None, LIVE),
    )
    records = []
    for _ in range(175):
        for record in (Tick(LIVE, fleet.next_ms), *fleet.step()):
            records += [record] * isinstance(record, Telemetry) + pipeline.feed(record)
    return records


def with_variables(sql):
    return re.sub(r"\$\{(\w+):percentencode\}", lambda match: quote(CHOSEN[match[1]], safe=""), sql)


def with_macros(sql):
    end = now_ms() // 1000
    first, last = f"toDateTime({end - 10_800})", f"toDateTime({end})"
    sql = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 >= {first} AND \1 <= {last}", sql)
    sql = re.sub(r"\$__timeInterval\((\w+)\)", r"toStartOfInterval(toDateTime(\1), INTERVAL 60 second)", sql)
    return sql.replace("$__fromTime", first).replace("$__toTime", last)
