"""A desk, a stand-in and a clock that the test moves."""

import json
import sqlite3
from contextlib import ExitStack, closing

from msgspec.structs import replace

from racksense.schemas.findings import Evidence, GpuSlot, Incident
from racksense.sinks.servicenow import TicketDesk
from racksense.sinks.servicenow.standin import StandIn

START_MS = 1_772_323_200_000  # 2026-03-01


def incident(id="i1", **fields):
    first = Incident(
        run="live",
        id=id,
        revision=1,
        time_ms=START_MS,
        action="open",
        change="Opened.",
        cluster="c1",
        cause="gpu_overheat",
        culprit="gpu/GPU-1",
        host="n01",
        severity="warning",
        priority=4,
        summary="GPU 3 on n01 is overheating",
        advice="Check its airflow.",
        since_ms=START_MS - 180_000,
        affected_gpus=1,
        gpus=[GpuSlot("GPU-1", "n01", 3, "0000:9c:00.0", "1650123", "H100")],
        evidence=[Evidence("gpu/GPU-1", "temperature", "warning", START_MS - 180_000, True, "87 °C")],
    )
    return replace(first, **fields)


def revised(before, action, **fields):
    revision = before.revision + 1
    usual = {"change": f"<{action} {revision}>", "resolution": "recovered" if action == "resolve" else None}
    return replace(before, revision=revision, action=action, time_ms=before.time_ms + 1000, **usual | fields)


class World(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.now_ms = START_MS
        self.path = folder / "tickets.sqlite"
        self.log = []
        self.standin = self.enter_context(StandIn(clock=self.clock))
        self.config = self.standin.config()
        self.desk = TicketDesk(self.config, self.path, self.clock)
        self.callback(lambda: self.desk.close())

    def clock(self):
        return self.now_ms

    def restart(self, lose_ledger=False, **settings):
        self.desk.close()
        if settings:
            self.config = self.standin.config(**settings)
        if lose_ledger:
            self.path.unlink()
        self.desk = TicketDesk(self.config, self.path, self.clock)
        if lose_ledger:
            self.desk.accept(self.log)

    def rewrite(self, table, column, edit):
        """Restarts on a ledger whose JSON `edit` has changed."""
        self.desk.close()
        with closing(sqlite3.connect(self.path)) as db, db:
            for rowid, blob in db.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                edit(stored := json.loads(blob))
                db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (json.dumps(stored), rowid))
        self.desk = TicketDesk(self.config, self.path, self.clock)

    def accept(self, revision):
        self.log.append(revision)
        self.desk.accept([revision])

    def open(self, id="i1", **fields):
        self.accept(incident(id, **fields))
        return self.wait()

    def revise(self, action, id="i1", **fields):
        self.accept(revised(self.latest(id), action, **fields))
        return self.wait()

    def latest(self, id):
        return next((one for one in reversed(self.log) if one.id == id), None)

    def wait(self, seconds=0):
        """What one pass does after that long."""
        self.now_ms += round(seconds * 1000)
        return [change.action for change in self.desk.reconcile()]

    def settle(self):
        return [action for _ in range(4) for action in self.wait(601)]

    @property
    def ticket(self):
        (only,) = self.standin.tickets()
        return only
