"""The storm limit: which incidents get a ticket now, and which are folded into a summary until there is room.

Each cause has an allowance for its warnings and one for its critical incidents, so that a storm holds up only
its own kind. All share the summary, or many kinds at once would make a storm of summaries.

Pure. Time comes from the incidents or from `advance`, and a release is dated to the moment that its room
came free. So the outcome is the same however seldom `advance` is called: live, in a backlog or in a replay.
"""

import hashlib
import heapq
from collections import Counter, defaultdict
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

    @property
    def kind(self) -> str:
        return _kind(self.evidence.rule, self.evidence.severity)


class Allowance(Struct):
    """For one cause and severity: when the last tickets were opened, and how many incidents are folded."""

    opened_ms: list[int] = []
    waiting: int = 0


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
    # Tickets of no known kind, in a stored storm that has no allowances yet.
    opened_ms: list[int] = []
    allowances: dict[str, Allowance] = {}
    folded: dict[str, Folded] = {}
    # The last is the current one; any before it have ended and wait for `tell`.
    summaries: list[Summary] = []

    def __post_init__(self) -> None:
        if self.opened_ms:
            # They are put down to the kind that has most waiting, which is the storm's.
            for kind, waiting in Counter(one.kind for one in self.folded.values()).most_common():
                self.allowances[kind], self.opened_ms = Allowance(self.opened_ms, waiting), []
            self.opened_ms = []

    def next_release_ms(self, limit: StormLimit) -> int | None:
        return min(
            (self._room_ms(one, limit) for one in self.allowances.values() if one.waiting), default=None
        )

    def advance(self, time_ms: int, limit: StormLimit) -> dict[str, int]:
        """The incidents that are released by then, and when: highest priority first, then longest waiting."""
        released = {}
        time_ms = max(time_ms, self.now_ms)
        while (room_ms := self.next_release_ms(limit)) is not None and room_ms <= time_ms:
            kinds = {kind for kind, one in self.allowances.items() if self._room_ms(one, limit) <= room_ms}
            ready = (id for id, one in self.folded.items() if one.kind in kinds)
            first = min(ready, key=lambda id: _turn(self.folded[id]))
            self._count(self.allowances[self.folded[first].kind], room_ms, limit)
            self.release(first)
            released[first] = room_ms
        return released

    def offer(self, incident: Incident, time_ms: int, limit: StormLimit) -> str | None:
        """The id of the summary that it is folded into, or None if it gets its ticket."""
        self.now_ms = max(self.now_ms, time_ms)
        if limit.spares(incident):
            self.release(incident.id)
            return None
        allowance = self.allowances.setdefault(_kind(incident.cause, incident.severity), Allowance())
        if not allowance.waiting and self._room_ms(allowance, limit) <= self.now_ms:
            self._count(allowance, self.now_ms, limit)
            self.release(incident.id)  # it may have waited as another kind
            return None
        summary, before = self._summary(incident, limit), self.folded.get(incident.id)
        still_open = incident.action != "resolve"
        text = f"P{incident.priority} {incident.summary[:160]}"
        evidence = Evidence(
            incident.id, incident.cause, incident.severity, incident.since_ms, still_open, text
        )
        folded_ms = before.folded_ms if before else self.now_ms
        self.folded[incident.id] = Folded(incident.priority, folded_ms, evidence)
        if before:
            self.allowances[before.kind].waiting -= 1
        allowance.waiting += still_open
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
            self.allowances[folded.kind].waiting -= 1
            self.summaries[-1].released += 1
            self._note(f"Released: {folded.evidence.text}")

    def changed_summaries(self) -> list[Incident]:
        """Each summary that has changed since the last call, as an incident to keep a ticket in step with."""
        changed = [
            _told(summary, self.folded if summary is self.summaries[-1] else {})
            for summary in self.summaries
            if summary.news
        ]
        del self.summaries[:-1]
        return changed

    def _room_ms(self, allowance: Allowance, limit: StormLimit) -> int:
        if len(allowance.opened_ms) < limit.tickets:
            return self.now_ms
        return max(self.now_ms, allowance.opened_ms[-limit.tickets] + limit.window_ms)

    def _count(self, allowance: Allowance, time_ms: int, limit: StormLimit) -> None:
        self.now_ms = time_ms
        allowance.opened_ms = [*allowance.opened_ms, time_ms][-limit.tickets :]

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
    return Outcome(
        ticket_ms, folded_ms, [summary for storm in storms.values() for summary in storm.changed_summaries()]
    )


def _kind(cause: str, severity: str) -> str:
    return f"{cause} {severity}"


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
        # Rises with each fold, which is news to a person who has ended the summary's ticket.
        faults=len(folded) + summary.released + summary.ended,
    )
