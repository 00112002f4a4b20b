"""A fleet with an incident of each kind whose life cycle has changed since 0.1.0.

open-incidents-0.1.0.json.xz holds the state in which 0.1.0 was left by the inputs up to the upgrade, and the
incidents that it then had open. So the inputs before the upgrade must never change.
"""

from racksense.schemas.telemetry import Tick
from tests.lives.fleets import HOUR, Hosts, boot, xid
from tests.timeline import during, ms

UPGRADE, MENDED, END = 2 * HOUR, 3 * HOUR, 5 * HOUR


def inputs():
    """Those before the upgrade, and those after it."""
    timeline, always = Hosts().clock(END), [(0, END)]
    timeline.run("fallen", always, 4).event(MENDED, boot(), "fallen")
    for index in range(4):
        timeline.event(600, xid(79, index), "fallen")
    timeline.run("worn", always)
    for start in (600, 1800, 3000):
        timeline.event(start, xid(119), "worn").event(start + 300 if start < 3000 else MENDED, boot(), "worn")
    timeline.run("memory", always, ecc_dbe_volatile=during(600, MENDED, 1, 0))
    load = during(1200, MENDED, 0, 95)
    timeline.run("idle", always, temperature_celsius=during(0, 1200, 92, 50), utilization_percent=load)
    for number in range(6):
        timeline.clusters[f"dark{number}"] = "c2"
        timeline.run(f"dark{number}", [(0, 600), (MENDED, END)])
    records = list(timeline.replay().inputs())
    split = next(
        n for n, each in enumerate(records) if isinstance(each, Tick) and each.time_ms >= ms(UPGRADE)
    )
    return records[:split], records[split:]
