"""Each query in docs/reference/history.md, run on three days of one host."""

import re
from datetime import date, timedelta

from racksense.schemas.findings import Event
from racksense.schemas.telemetry import GpuInfo, GpuSample, Reading, Telemetry
from racksense.times import iso, now_ms
from tests.conftest import ROOT
from tests.sinks.history.fleet import incident, status

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
FIRST_MS = (now_ms() // DAY_MS - 4) * DAY_MS
DAYS = [str(date.fromisoformat(iso(FIRST_MS)[:10]) + timedelta(days)) for days in range(3)]


def reading(half_hour):
    """GPU 0 works at 600 W and 60 °C with one peak; GPU 1 idles at 100 W and gathers ECC errors."""
    busy = GpuSample("GPU-n01-0", 0, None, 90.0 if half_hour == 53 else 60.0, None, 100.0, power_watts=600.0)
    busy.ecc_sbe_aggregate, busy.info = 7, GpuInfo(driver_version="570" if half_hour < 96 else "580")
    idle = GpuSample(
        "GPU-n01-1", 1, None, 30.0, None, 0.0, power_watts=100.0, ecc_sbe_aggregate=half_hour // 48
    )
    return Reading(FIRST_MS + half_hour * HOUR_MS // 2, [busy, idle])


EXPECTED = {
    "One GPU's temperature by day": [(DAYS[0], 60, 60), (DAYS[1], 60.6, 90), (DAYS[2], 60, 60)],
    "The hottest minute of each GPU": [
        ("n01", "GPU-n01-0", 90, f"{DAYS[1]}T02:30:00Z"),
        ("n01", "GPU-n01-1", 30, f"{DAYS[0]}T00:00:00Z"),
    ],
    "Energy and idle time by cluster": [("c1", 50.4, 50)],
    "GPUs that are gathering ECC errors": [("n01", "GPU-n01-1", 2)],
    "The fleet's statuses at a past moment": [("warning", 1)],
    "Driver versions of a host": [
        ("570", f"{DAYS[0]}T00:00:00.000Z"),
        ("580", f"{DAYS[2]}T00:00:00.000Z"),
    ],
    "Xids by code": [(79, 2, 1)],
    "Time to resolve by cause": [("gpu_overheat", 1, 120)],
}


def test_the_worked_queries(history):
    resolved = incident(2, "resolve", FIRST_MS + 2 * HOUR_MS)
    resolved.since_ms = FIRST_MS
    records = [
        Telemetry("live", "c1", "n01", 1, 0, [reading(half_hour) for half_hour in range(144)]),
        *(
            status(1, time_ms=FIRST_MS),
            status(2, "warning", time_ms=FIRST_MS + 1),
            status(3, time_ms=now_ms()),
        ),
        *(Event("live", FIRST_MS, "c1", "n01", "xid", revision, "GPU-n01-0", code=79) for revision in (1, 2)),
        *(incident(1), resolved),
    ]
    history.load("s", 0, len(records) - 1, records)
    manual = (ROOT / "docs/reference/history.md").read_text()
    queries = dict(re.findall(r"^### ([^\n]+)\n[^#]*?```sql\n(.*?)```", manual, re.M | re.S))
    assert len(queries) == manual.count("```sql")
    assert {title: history.free_sql(sql).rows for title, sql in queries.items()} == EXPECTED
    for (table,) in history.query("SHOW TABLES NOT LIKE 'stored%'").rows:
        assert f"`{table}`" in manual
