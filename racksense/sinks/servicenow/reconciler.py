"""Bringing one incident's ticket in step with its latest revision.

Each attempt starts from what ServiceNow holds now, so any attempt may be cut short and repeated.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from racksense.config.servicenow import ServiceNowConfig
from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.client import (
    Client,
    DataPolicyError,
    QueryIgnoredError,
    RejectedError,
    ServiceNowError,
)
from racksense.sinks.servicenow.entry import Entry
from racksense.sinks.servicenow.ticket import (
    CLOSED,
    FIELD_GROUPS,
    IN_PROGRESS,
    PRIORITY,
    RESOLVED,
    TITLE,
    Phase,
    Stamp,
    Ticket,
    digest,
)

log = logging.getLogger(__name__)

# A ticket that no search has shown for this long was deleted, or moved out of the account's sight.
MISSING_MS = 3_600_000
# How long an ended incident is checked for a second ticket while searches don't work.
_MAX_WATCH_MS = 86_400_000
_REFERENCES = {"assignment_group": "sys_user_group", "cmdb_ci": "cmdb_ci"}


@dataclass
class Attempt:
    """Changes `entry.delivery` as it goes. Raises ServiceNowError if the ticket is not in step after it."""

    entry: Entry
    config: ServiceNowConfig
    client: Client
    clock: Callable[[], int]
    # The tickets of the other incidents that this one names.
    numbers: Mapping[str, str]
    save: Callable[[], None]
    # Told each action, and the number of the ticket that it was done to.
    report: Callable[[str, str], None]

    def run(self) -> None:
        tickets = [ticket for ticket in self._look_up() if ticket.stamp.phase != "duplicate"]
        live = [ticket for ticket in tickets if not ticket.final]
        closed = sorted((one for one in tickets if one.final), key=lambda one: one.stamp.revision)
        if closed:
            self.entry.delivery.follows = closed[-1].number
        if live:
            self._update(self._remember(live[0]))
            for twin in live[1:]:
                self._merge(twin, live[0])
        elif self.entry.folded_into:
            return
        elif not closed or self.entry.has_news_since(closed[-1].stamp):
            self._update(self._create(closed[-1] if closed else None))
        else:
            if not self.entry.ended and self.entry.delivery.state != closed[-1].state:
                self.report("left", closed[-1].number)
            self._remember(closed[-1])

    def _look_up(self) -> list[Ticket]:
        delivery = self.entry.delivery
        correlation_id = text.correlation_id(self.entry.incident.id)
        try:
            tickets = self.client.find(correlation_id)
        except QueryIgnoredError:
            # If searches stay broken, go by the ledger: a passing duplicate is better than no ticket.
            doubted_ms = self._doubt()
            if doubted_ms < self._settle_ms or delivery.unanswered_until_ms is not None:
                raise
            if doubted_ms < _MAX_WATCH_MS:
                delivery.watch_until_ms = self.clock() + self._settle_ms
            tickets = [self.client.get(delivery.sys_id, correlation_id)] if delivery.sys_id else []
        else:
            # News can't wait for long on a ticket that may be gone. If it turns up, the two are merged.
            patience_ms = self._settle_ms if self.entry.has_news_since(delivery.stamp) else MISSING_MS
            if delivery.sys_id is None or any(ticket.sys_id == delivery.sys_id for ticket in tickets):
                delivery.doubt_since_ms = None
            elif self._doubt() < patience_ms and delivery.state != CLOSED:
                raise RejectedError(f"ServiceNow no longer shows {delivery.number} for this incident")
            else:
                tickets.append(Ticket(delivery.sys_id, delivery.number or "", CLOSED, delivery.stamp))
        # The ledger's copy of the stamp serves where the instance hides that field or ignores writes to it.
        return [
            replace(ticket, stamp=delivery.stamp)
            if ticket.sys_id == delivery.sys_id and delivery.stamp.writes > ticket.stamp.writes
            else ticket
            for ticket in tickets
        ]

    def _doubt(self) -> int:
        delivery = self.entry.delivery
        if delivery.doubt_since_ms is None:
            delivery.doubt_since_ms = self.clock()
        return self.clock() - delivery.doubt_since_ms

    def _create(self, closed: Ticket | None) -> Ticket:
        incident, delivery = self.entry.incident, self.entry.delivery
        if (wait_ms := (delivery.unanswered_until_ms or 0) - self.clock()) > 0:
            message = "a request to open the ticket went unanswered; letting it settle before another"
            raise ServiceNowError(message, retry_seconds=wait_ms / 1000)
        # An incident that is already over is opened as it last stood, and then resolved like any other.
        revision = incident.revision - self.entry.ended
        fields = text.routing(incident, self.config) | self._content()
        for name, table in _REFERENCES.items():
            if name in fields:
                fields[name] = self.client.reference(table, fields[name])
        words = self._why_again(closed.number, closed.stamp) if closed else ""
        if note := self._note(max(1, closed.stamp.revision if closed else 0), revision, words):
            fields["work_notes"] = note
        written = tuple(digest(fields, group) for group in FIELD_GROUPS)
        stamp = self._routed(Stamp(1, revision, "open", written), fields)
        self._expect_ticket(self.clock() + round(self.config.timeout_seconds * 1000))
        self.save()
        try:
            ticket = self.client.create(fields | {"correlation_display": str(stamp)})
        except ServiceNowError as error:
            self._expect_ticket(self.clock())
            if error.no_effect:
                delivery.unanswered_until_ms = None
            raise
        self.report("opened", ticket.number)
        return self._remember(replace(ticket, stamp=stamp))

    def _expect_ticket(self, given_up_ms: int) -> None:
        delivery = self.entry.delivery
        delivery.unanswered_until_ms = delivery.watch_until_ms = given_up_ms + self._settle_ms

    def _update(self, ticket: Ticket) -> None:
        entry, stamp = self.entry, ticket.stamp
        if stamp.revision > entry.incident.revision:
            return  # the ticket is ahead of a ledger that is being rebuilt
        if ticket.state == RESOLVED:
            self._update_resolved(ticket)
        elif entry.ended:
            if stamp.phase != "ended" or stamp.revision < entry.incident.revision:
                self._end(ticket)
        elif stamp.revision < entry.incident.revision:
            still_ours = ticket.state == IN_PROGRESS and not ticket.taken
            stored = self._write(ticket, "reopened" if still_ours else "open")
            self.report("updated", ticket.number)
            if stored.state == RESOLVED and entry.has_news_since(stamp):
                self._reopen(stored, stamp)  # a person resolved it between our read and our write

    def _update_resolved(self, ticket: Ticket) -> None:
        if self.entry.has_news_since(ticket.stamp):
            self._reopen(ticket, ticket.stamp)
        elif not self.entry.ended and ticket.stamp.phase != "overruled":
            self._write(ticket, "overruled", words=text.STILL_FAULTY)
            self.report("noted", ticket.number)

    def _reopen(self, ticket: Ticket, seen: Stamp) -> None:
        """People's edits were about what they had `seen`, and must not hide what has come since."""
        content, move = self._content(), {"state": IN_PROGRESS}
        words = [self._why_again(ticket.number, seen)]
        if ticket.ranks_below(content):
            move |= {name: content[name] for name in PRIORITY}
        if escalated := self.entry.escalated_revision > seen.revision:
            if digest(ticket.fields, TITLE) not in (ticket.stamp.written[0], digest(content, TITLE)):
                words.append(text.retitled(ticket.fields.get("short_description", "")))
            move |= {name: content[name] for name in TITLE}
        stored = self._write(ticket, "reopened", move, "\n".join(filter(None, words)), reroute=escalated)
        self.report("reopened", ticket.number)
        if self.entry.ended:
            self._end(stored)

    def _why_again(self, number: str, seen: Stamp) -> str:
        """Nothing where the revisions' own notes say it: of a return, and of what a summary has folded."""
        entry = self.entry
        worse = entry.worsened_revision > max(seen.revision, entry.reopened_revision)
        plain = entry.is_summary or not (worse or entry.escalated_revision > seen.revision)
        return "" if plain else text.worsened(entry.incident, number)

    def _end(self, ticket: Ticket) -> None:
        incident = self.entry.incident
        if ticket.taken:
            self._write(ticket, "ended", words=text.LEFT_OPEN)
            self.report("noted", ticket.number)
            return
        notes = text.close_notes(incident, self.numbers)
        try:
            self._resolve(incident.resolution, notes, lambda fields: self._write(ticket, "ended", fields))
        except DataPolicyError:
            # People should know that the fault is over, even while the ticket can't say so.
            if ticket.stamp.revision < incident.revision:
                self._write(ticket, ticket.stamp.phase, words=text.CODE_REFUSED)
            raise
        self.report("resolved", ticket.number)

    def _merge(self, twin: Ticket, kept: Ticket) -> None:
        note = text.duplicate_note(kept.number)
        stamp = replace(twin.stamp, writes=twin.stamp.writes + 1, phase="duplicate")
        marks = {"correlation_display": str(stamp), "work_notes": note}
        if twin.state == RESOLVED or twin.taken:
            self.client.update(twin, marks)
        else:
            self._resolve("duplicate", note, lambda fields: self.client.update(twin, marks | fields))
        self.report("merged", twin.number)

    def _resolve(self, resolution: str | None, notes: str, send: Callable[[dict[str, str]], object]) -> None:
        *codes, last_code = self.config.close_codes.to_try(resolution)
        fields = {"state": RESOLVED, "close_notes": notes}
        for code in codes:
            try:
                send(fields | {"close_code": code})
            except DataPolicyError:
                log.warning("ServiceNow refused the close code %r; see servicenow.close_codes", code)
            else:
                return
        send(fields | {"close_code": last_code})

    def _write(
        self,
        ticket: Ticket,
        phase: Phase,
        move: dict[str, str] | None = None,
        words: str = "",
        *,
        reroute: bool = False,
    ) -> Ticket:
        """In one request: a note, the fields that people have not edited, any new state, the stamp.

        With `reroute` it takes a new route even from the person who has it.
        """
        fields, content, written = dict(move or {}), self._content(), []
        for group, last_written in zip(FIELD_GROUPS, ticket.stamp.written, strict=True):
            unedited = digest(ticket.fields, group) == last_written
            if unedited and digest(content, group) != last_written:
                fields |= {name: content[name] for name in group}
            written.append(digest(content, group) if unedited or group[0] in fields else last_written)
        stamp = ticket.stamp
        unclaimed = phase in ("open", "reopened") and not (ticket.reassigned or ticket.taken)
        if (reroute or (unclaimed and not self.entry.ended)) and (route := self._new_route(ticket)):
            words = f"{words}\n{text.rerouted(route['assignment_group'])}".strip()
            route["assignment_group"] = self.client.reference("sys_user_group", route["assignment_group"])
            fields, stamp = fields | route, self._routed(stamp, route)
            group_changes = ticket.fields.get("assignment_group") != route["assignment_group"]
            if ticket.fields.get("assigned_to") and group_changes:
                fields["assigned_to"] = ""  # or the new group would take it to be in hand
        reopening = fields.get("state") == IN_PROGRESS
        # An incident that is already over is reopened as it last stood, and then resolved like any other.
        revision = self.entry.incident.revision - (reopening and self.entry.ended)
        if note := self._note(ticket.stamp.revision, revision, words):
            fields["work_notes"] = note
        stamp = replace(
            stamp,
            writes=stamp.writes + 1,
            revision=revision,
            phase=phase,
            written=tuple(written),
            assignee=digest(ticket.fields | fields, ("assigned_to",)) if reopening else stamp.assignee,
        )
        stored = self.client.update(ticket, fields | {"correlation_display": str(stamp)})
        if move and stored.state == ticket.state:
            # An ACL drops a field silently. Take back the stamp's claim, so that the move is tried again.
            stamp = replace(
                stamp, writes=stamp.writes + 1, phase="ended" if reopening else ticket.stamp.phase
            )
            self._remember(replace(stored, stamp=stamp))
            self.client.update(ticket, {"correlation_display": str(stamp)})
            raise RejectedError(f"ServiceNow ignored the change of {ticket.number}'s state; check its ACLs")
        return self._remember(replace(stored, stamp=stamp))

    def _note(self, after_revision: int, revision: int, words: str) -> str:
        changes = [one for one in self.entry.changes_after(after_revision) if one.revision <= revision]
        return text.work_note(changes, words)

    def _new_route(self, ticket: Ticket) -> dict[str, str]:
        """The fields that move it, if its incident now takes another route."""
        route = self._route()
        if "assignment_group" not in route or digest(route, tuple(route)) == ticket.stamp.route:
            return {}
        return route

    def _routed(self, stamp: Stamp, sent: dict[str, str]) -> Stamp:
        route = self._route()
        return replace(stamp, route=digest(route, tuple(route)), group=digest(sent, ("assignment_group",)))

    def _route(self) -> dict[str, str]:
        """Without the extra fields that are the same on every route: those are people's once set."""
        routed = {"assignment_group"}.union(*(route.fields for route in self.config.routes))
        fields = self.config.route(self.entry.incident)
        return {name: fields[name] for name in sorted(routed & fields.keys())}

    def _remember(self, ticket: Ticket) -> Ticket:
        delivery = self.entry.delivery
        if ticket.sys_id != delivery.sys_id:
            delivery.unanswered_until_ms = None
            delivery.watch_until_ms = max(delivery.watch_until_ms, self.clock() + self._settle_ms)
        delivery.sys_id, delivery.number = ticket.sys_id, ticket.number
        delivery.state, delivery.stamp = ticket.state, ticket.stamp
        return ticket

    def _content(self) -> dict[str, str]:
        return text.content(self.entry.incident, self.config, self.numbers, self.entry.delivery.follows)

    @property
    def _settle_ms(self) -> int:
        return round(self.config.settle_seconds * 1000)
