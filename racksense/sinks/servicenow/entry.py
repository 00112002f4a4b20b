"""The ledger's entry for one incident: its latest revision, and how far its ticket has got."""

from msgspec import Struct, field

from racksense.schemas.findings import Incident
from racksense.sinks.servicenow.storm import STORM_CAUSE, Storm
from racksense.sinks.servicenow.ticket import Stamp
from racksense.sinks.worsening import causes_with, escalates, spreads

MAX_CHANGES = 20


class TicketChange(Struct, frozen=True):
    """Something done to a ticket or, in shadow mode, that would have been."""

    incident_id: str
    number: str | None
    # `opened`, `updated`, `resolved`, `reopened`, `noted` (a person's choice stands), `merged` (a second
    # ticket was marked as a duplicate) or `left` (a person closed or removed it while the fault persists).
    action: str
    shadow: bool
    summary: str


class RevisionNote(Struct, frozen=True):
    """What is kept of an earlier revision, to word a work note."""

    revision: int
    time_ms: int
    action: str
    text: str


class Delivery(Struct):
    """The reconciler's part of an entry."""

    # The revision that the ticket is in step with, and the last one shown in shadow mode.
    revision: int = 0
    shown_revision: int = 0
    instance_url: str | None = None
    sys_id: str | None = None
    number: str | None = None
    state: str | None = None
    # The closed or deleted ticket that this one took over from.
    follows: str | None = None
    stamp: Stamp = field(default_factory=Stamp)
    # Set before each POST and cleared by its answer: until then it may yet take effect.
    unanswered_until_ms: int | None = None
    # A second ticket may appear up to this time, so look once more after it.
    watch_until_ms: int = 0
    # Since when searches have disagreed with what was asked for or with what is known.
    doubt_since_ms: int | None = None
    check_ms: int | None = None
    retry_ms: int = 0
    failures: int = 0
    error: str | None = None
    rejected: bool = False  # the error is about this ticket, and not an outage


class Lane(Struct):
    """Incidents that share a storm limit. Neither a replay nor a shadow ticket takes a live ticket's room."""

    run: str
    owed: bool
    storm: Storm = field(default_factory=Storm)
    # The latest time that its incidents have told, and the wall clock's time when they did.
    latest_ms: int = 0
    latest_seen_ms: int = 0

    @property
    def name(self) -> str:
        return f"{'owed' if self.owed else 'shadow'} {self.run}"


class Entry(Struct):
    incident: Incident
    changes: list[RevisionNote] = []
    reopened_revision: int = 0
    # The last revision that was worse in any way, and the last with a new cause or a higher priority.
    worsened_revision: int = 0
    escalated_revision: int = 0
    # Those it has had since it last opened.
    causes: list[str] = []
    # Once a revision falls in a delivery scope, the incident is followed to its end.
    owed: bool = False
    waiting_since_ms: int = 0
    lane: str | None = None
    # The summary that stands for it, for as long as the storm limit keeps it from a ticket of its own.
    folded_into: str | None = None
    delivery: Delivery = field(default_factory=Delivery)

    @property
    def ended(self) -> bool:
        return self.incident.action == "resolve"

    @property
    def is_summary(self) -> bool:
        return self.incident.cause == STORM_CAUSE

    @property
    def held(self) -> bool:
        """Folded into a storm. At its end it is looked up anyway: a lost ledger may have ticketed it."""
        return self.folded_into is not None and not (self.ended and self.owed)

    @property
    def behind(self) -> bool:
        return self.owed and not self.held and self.delivery.revision < self.incident.revision

    @property
    def progress(self) -> str:
        """One of schemas.tickets.DELIVERIES."""
        if self.folded_into:
            return "folded"
        if not self.behind:
            return "delivered" if self.owed else "shadow"
        return "rejected" if self.delivery.rejected else "waiting"

    @property
    def due_ms(self) -> int | None:
        delivery = self.delivery
        if self.held:
            return None
        if not self.owed:
            return 0 if delivery.shown_revision < self.incident.revision else None
        return delivery.retry_ms if self.behind or delivery.error else delivery.check_ms

    def advance(self, incident: Incident, now_ms: int) -> None:
        if not self.behind:
            self.waiting_since_ms = now_ms
        if incident.action == "reopen":
            self.reopened_revision = incident.revision
        # A recovery opens nothing. But a summary's last revision may be the first to name an incident.
        if incident.action != "resolve" or self.is_summary:
            if escalates(self.incident, incident, self.causes):
                self.worsened_revision = self.escalated_revision = incident.revision
            elif spreads(self.incident, incident):
                self.worsened_revision = incident.revision
        self.causes = causes_with(incident, self.causes)
        change = RevisionNote(incident.revision, incident.time_ms, incident.action, incident.change[:1000])
        self.incident, self.changes = incident, [*self.changes, change][-MAX_CHANGES:]

    def release(self, now_ms: int) -> None:
        if self.folded_into:
            self.folded_into, self.waiting_since_ms = None, now_ms

    def changes_after(self, revision: int) -> list[RevisionNote]:
        return [change for change in self.changes if change.revision > revision]

    def has_news_since(self, stamp: Stamp) -> bool:
        """It has come back or got worse, and the ticket with this stamp has not shown that."""
        if stamp.revision > self.incident.revision:
            return False  # the ticket is ahead of a ledger that is being rebuilt
        if max(self.reopened_revision, self.worsened_revision) > stamp.revision:
            return True
        return stamp.phase == "ended" and not self.ended
