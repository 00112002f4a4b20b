"""The storm limit, applied to the ledger's entries."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from racksense.config.servicenow import StormLimit
from racksense.schemas.telemetry import LIVE
from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.entry import Entry, Lane
from racksense.sinks.servicenow.ledger import Ledger

log = logging.getLogger(__name__)

# While incidents keep coming, they may be a backlog, and only they can tell the time.
_CAUGHT_UP_MS = 30_000


class Admission:
    """Good for one transaction: see `admitting`."""

    def __init__(self, ledger: Ledger, limit: StormLimit, now_ms: int) -> None:
        self._ledger, self._limit, self._now_ms = ledger, limit, now_ms
        self._lanes: dict[str, Lane] = {}

    def admit(self, entry: Entry, time_ms: int) -> None:
        """Stores an entry that has a new revision or is newly owed, folded or not."""
        incident, lane = entry.incident, self._lane(entry.incident.run, entry.owed)
        if time_ms >= lane.latest_ms:
            lane.latest_ms, lane.latest_seen_ms = time_ms, self._now_ms
        if entry.lane != lane.name and entry.folded_into:
            self._lane(incident.run, not entry.owed).storm.release(incident.id)
        if incident.id in self._advance(lane, time_ms):
            entry.release(self._now_ms)
        elif entry.lane != lane.name or entry.folded_into:
            if summary_id := lane.storm.offer(incident, time_ms, self._limit):
                if not entry.folded_into:
                    log.info("folded by the storm limit: %s", text.headline(incident))
                entry.folded_into = _summary_id(lane, summary_id)
            else:
                entry.release(self._now_ms)
        entry.lane = lane.name
        self._ledger.put(entry, self._now_ms)

    def pass_time(self, time_ms: int | None = None) -> None:
        """Releases what is due though no incident has come to tell the time."""
        for stored in self._ledger.lanes_due(self._now_ms if time_ms is None else None):
            lane = self._lanes.setdefault(stored.name, stored)
            quiet_ms = self._now_ms - lane.latest_seen_ms
            wall_ms = self._now_ms if lane.run == LIVE and quiet_ms >= _CAUGHT_UP_MS else 0
            self._advance(lane, max(lane.latest_ms + quiet_ms, wall_ms) if time_ms is None else time_ms)

    def save(self) -> None:
        for lane in self._lanes.values():
            for summary in lane.storm.changed_summaries():
                summary = replace(summary, id=_summary_id(lane, summary.id))
                entry = self._ledger.get(summary.id) or Entry(summary, owed=lane.owed, lane=lane.name)
                entry.advance(summary, self._now_ms)
                self._ledger.put(entry, self._now_ms)
            self._ledger.put_lane(lane, self._due_ms(lane))

    def _due_ms(self, lane: Lane) -> int | None:
        """When, by the wall clock, `pass_time` will have something to release."""
        if (release_ms := lane.storm.next_release_ms(self._limit)) is None:
            return None
        at_its_pace_ms = lane.latest_seen_ms + release_ms - lane.latest_ms
        if lane.run != LIVE:
            return at_its_pace_ms
        return min(at_its_pace_ms, max(release_ms, lane.latest_seen_ms + _CAUGHT_UP_MS))

    def review(self) -> None:
        """After a restart, when the limit may be another."""
        for stored in self._ledger.lanes_due(None):
            self._lanes.setdefault(stored.name, stored)

    def _advance(self, lane: Lane, time_ms: int) -> dict[str, int]:
        released = lane.storm.advance(time_ms, self._limit)
        for entry in filter(None, map(self._ledger.get, released)):
            entry.release(self._now_ms)
            self._ledger.put(entry, self._now_ms)
        return released

    def _lane(self, run: str, owed: bool) -> Lane:
        new = Lane(run, owed)
        if new.name not in self._lanes:
            self._lanes[new.name] = self._ledger.lane(new.name) or new
        return self._lanes[new.name]


@contextmanager
def admitting(ledger: Ledger, limit: StormLimit, now_ms: int) -> Iterator[Admission]:
    """A transaction in which entries and their storms change together."""
    with ledger.transaction():
        admission = Admission(ledger, limit, now_ms)
        yield admission
        admission.save()


def _summary_id(lane: Lane, id: str) -> str:
    """A storm that began in shadow may begin again, with the same incident, once delivery is on."""
    return id if lane.owed else f"{id}-shadow"
