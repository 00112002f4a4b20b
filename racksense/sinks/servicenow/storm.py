"""The storm limit: which incidents get a ticket now, and which are folded into a summary until there is room.

Pure. Time comes from the incidents or from `advance`, and a release is dated to the moment that its room
came free. So the outcome is the same however seldom `advance` is called: live, in a backlog or in a replay.
"""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from racksense.config.servicenow import StormLimit
from racksense.schemas.findings import Evidence, Incident

STORM_CAUSE = "ticket_storm"
# Of the waiting and of the ended, each. More would not fit in a ticket.
MAX_LISTED = 50


class Folded(Struct):
    """What a summary keeps of an incident."""

    priority: int
    folded_ms: int
    evidence: Evidence


class Summary(Struct):
    id: str
    run: str
    since_ms: int
    changed_ms: int
    # Counts folds, releases and endings, so it does not depend on how they were batched.
    revision: int = 0
    priority: int = 4
    cluster: str = ""  # empty once its incidents are from several
    released: int = 0
    ended: int = 0
    named_ended: dict[str, Evidence] = {}
    news: list[str] = []
    told_action: str | None = None


class Storm(Struct):
    """Call `advance` up to an incident's time, then `offer` it, unless it already has a ticket."""

    now_ms: int = 0
    opened_ms: list[int] = []
    folded: dict[str, Folded] = {}
    # The last is the current one; any before it have ended and wait for `tell`.
    summaries: list[Summary] = []

    def next_release_ms(self, limit: StormLimit) -> int | None:
        return self._room_ms(limit) if self.folded else None

    def advance(self, time_ms: int, limit: StormLimit) -> dict[str, int]:
        """The incidents that are released by then, and when: highest priority first, then longest waiting."""
        released = {}
        time_ms = max(time_ms, self.now_ms)
        while self.folded and (room_ms := self._room_ms(limit)) <= time_ms:
            self._count(room_ms, limit)
            first = min(self.folded, key=lambda id: _turn(self.folded[id]))
            self.release(first)
            released[first] = room_ms
        return released

    def offer(self, incident: Incident, time_ms: int, limit: StormLimit) -> str | None:
        """The id of the summary that it is folded into, or None if it gets its ticket."""
        self.now_ms = max(self.now_ms, time_ms)
        if limit.spares(incident):
            self.release(incident.id)
            return None
        if not self.folded and self._room_ms(limit) <= self.now_ms:
            self._count(self.now_ms, limit)
            return None
        summary, before = self._summary(incident, limit), self.folded.get(incident.id)
        still_open = incident.action != "resolve"
        text = f"P{incident.priority} {incident.summary[:160]}"
        evidence = Evidence(
            incident.id, incident.cause, incident.severity, incident.since_ms, still_open, text
        )
        folded_ms = before.folded_ms if before else self.now_ms
        self.folded[incident.id] = Folded(incident.priority, folded_ms, evidence)
        summary.priority = min(summary.priority, incident.priority)
        if summary.cluster != incident.cluster:
            summary.cluster = ""
        if before is None:
            summary.named_ended.pop(incident.id, None)
            self._note(f"Folded: {text}")
        elif still_open and before.evidence.text != text:
            self._note(f"Now: {text}")
        if not still_open:
            del self.folded[incident.id]
            summary.ended += 1
            if len(summary.named_ended) < MAX_LISTED:
                summary.named_ended[incident.id] = evidence
            self._note(f"Ended without a ticket: {text}")
        return summary.id

    def release(self, incident_id: str) -> None:
        """Takes it out of the summary, if it is there, without counting it against the limit."""
        if folded := self.folded.pop(incident_id, None):
            self.summaries[-1].released += 1
            self._note(f"Released: {folded.evidence.text}")

    def tell(self) -> list[Incident]:
        """Each summary that has changed since the last call, as an incident to keep a ticket in step with."""
        told = [
            _told(summary, self.folded if summary is self.summaries[-1] else {})
            for summary in self.summaries
            if summary.news
        ]
        del self.summaries[:-1]
        return told

    def _room_ms(self, limit: StormLimit) -> int:
        if len(self.opened_ms) < limit.tickets:
            return self.now_ms
        return max(self.now_ms, self.opened_ms[-limit.tickets] + limit.window_ms)

    def _count(self, time_ms: int, limit: StormLimit) -> None:
        self.now_ms = time_ms
        self.opened_ms = [*self.opened_ms, time_ms][-limit.tickets :]

    def _summary(self, incident: Incident, limit: StormLimit) -> Summary:
        # A storm that returns at once reopens its summary. Otherwise a steady excess would get one each.
        recent = self.summaries and self.now_ms - self.summaries[-1].changed_ms < limit.window_ms
        if not (self.folded or recent):
            first = f"{incident.run} {incident.id} {incident.revision}"
            id = "storm-" + hashlib.sha256(first.encode()).hexdigest()[:16]
            self.summaries.append(Summary(id, incident.run, self.now_ms, 0, cluster=incident.cluster))
        return self.summaries[-1]

    def _note(self, words: str) -> None:
        summary = self.summaries[-1]
        summary.revision += 1
        summary.changed_ms = self.now_ms
        summary.news.append(words)


class Outcome(NamedTuple):
    # When each incident got a ticket of its own. One that is missing was only ever named in a summary.
    ticket_ms: dict[str, int]
    # When each incident that was ever folded was first named in a summary.
    folded_ms: dict[str, int]
    # The last revision of each summary ticket.
    summaries: list[Incident]


def apply_limit(revisions: Iterable[Incident], limit: StormLimit, until_ms: int) -> Outcome:
    """What a desk would do with these revisions, taken in order, by `until_ms`."""
    storms: defaultdict[str, Storm] = defaultdict(Storm)
    ticket_ms: dict[str, int] = {}
    folded_ms: dict[str, int] = {}
    for incident in revisions:
        storm = storms[incident.run]
        ticket_ms |= storm.advance(incident.time_ms, limit)
        if incident.id not in ticket_ms:
            folded = storm.offer(incident, incident.time_ms, limit)
            (folded_ms if folded else ticket_ms).setdefault(incident.id, storm.now_ms)
    for storm in storms.values():
        ticket_ms |= storm.advance(until_ms, limit)
    return Outcome(ticket_ms, folded_ms, [summary for storm in storms.values() for summary in storm.tell()])


def _turn(folded: Folded) -> tuple[int, int]:
    return folded.priority, folded.folded_ms


def _told(summary: Summary, folded: dict[str, Folded]) -> Incident:
    going_on = {None: "open", "resolve": "reopen"}.get(summary.told_action, "update")
    action = summary.told_action = going_on if folded else "resolve"
    news, summary.news = summary.news, []
    unsaid = [f"and {len(news) - 5} more changes"] if len(news) > 5 else []
    waiting = [one.evidence for one in heapq.nsmallest(MAX_LISTED, folded.values(), key=_turn)]
    return Incident(
        run=summary.run,
        id=summary.id,
        revision=summary.revision,
        time_ms=summary.changed_ms,
        action=action,
        change="; ".join(news[:5] + unsaid),
        cluster=summary.cluster,
        cause=STORM_CAUSE,
        culprit=f"storm/{summary.id}",
        host=None,
        severity="critical" if summary.priority < 4 else "warning",
        priority=summary.priority,
        summary=f"Ticket storm: {len(folded)} waiting, {summary.released} released, "
        f"{summary.ended} ended without a ticket",
        advice="Look for a cause that these incidents share. Each that stays open gets its own ticket as the "
        "storm limit allows, highest priority first. `racksense tickets --list` shows them all.",
        since_ms=summary.since_ms,
        affected_gpus=0,
        evidence=[*waiting, *summary.named_ended.values()],
        resolution=None if folded else "recovered",
    )
