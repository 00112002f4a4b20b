"""Whatever happens, each incident ends with one live ticket in the right state, or in a summary."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.listing import list_tickets
from racksense.sinks.servicenow.standin import Fault
from racksense.sinks.servicenow.standin_tables import CLOSE_CODES
from tests.sinks.servicenow.world import World, incident, revised

IDS = ("i1", "i2", "i3")
ids = st.sampled_from(IDS)
faults = st.tuples(st.sampled_from(Fault), st.integers(1, 3), st.sampled_from([None, "POST", "PATCH"]))


class OneTicket(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(Path(self.folder.name))
        self.standin = self.world.standin
        self.standin.open_ticket(correlation_id="i1-theirs", short_description="Printer")
        (self.foreign,) = self.standin.tickets()
        # By ticket number, what people have done.
        self.taken, self.ended, self.retitled = {}, set(), set()
        # By incident: its last worsening, and its revision when a person last ended a ticket.
        self.worsened, self.ended_at = {}, {}
        self.blind = self.lost_ledger = False

    @initialize(
        grant=st.sampled_from([None, "client_credentials", "password"]), room=st.sampled_from([1, 10])
    )
    def sign_in(self, grant, room):
        self.world.restart(grant=grant, storm={"tickets": room})

    @rule(id=ids, ends=st.booleans(), fault=st.none() | faults, at_once=st.booleans())
    def revise(self, id, ends, fault, at_once):
        if fault:
            self.standin.fail(*fault)
            self.blind |= fault[0] in (Fault.STORE_LATE, Fault.IGNORE_QUERY)
        if (latest := self.world.latest(id)) is None:
            self.world.accept(incident(id, faults=1))
        else:
            action = "reopen" if latest.action == "resolve" else "resolve" if ends else "update"
            self.world.accept(revised(latest, action, summary=f"Summary {latest.revision + 1}"))
        if at_once:
            self.world.wait()

    @rule(id=ids, at_once=st.booleans())
    def worsen(self, id, at_once):
        if (latest := self.world.latest(id)) and latest.action != "resolve":
            self.worsened[id] = revision = latest.revision + 1
            self.world.accept(
                revised(latest, "update", faults=latest.faults + 1, change=f"<worse {revision}>")
            )
            if at_once:
                self.world.wait()

    @rule(seconds=st.sampled_from([0, 2, 31, 100, 700]), land=st.booleans())
    def wait(self, seconds, land):
        # ServiceNow may store a request late, but not later than the next routine check.
        if land or seconds > 31:
            self.standin.land_late_tickets()
        self.world.wait(seconds)

    @rule(id=ids, ends=st.booleans())
    def outlast_the_settling(self, id, ends):
        """Any POST lands only after it was given up on and sent again."""
        self.revise(id, ends, (Fault.STORE_LATE, 1, None), at_once=True)
        self.world.wait(61)
        self.standin.land_late_tickets()

    @rule(id=ids, act=st.sampled_from(["start_work", "hold", "resolve", "close", "retitle"]))
    def person(self, id, act):
        if not (live := self.live(id)):
            return
        number, resolved = live[0]["number"], live[0]["state"] == "6"
        if act == "retitle":
            self.standin.edit(number, short_description="Mine")
            self.retitled.add(number)
        elif act == "close" or not resolved:
            if act == "start_work":
                self.standin.edit(number, state="2", assigned_to=f"person {live[0]['sys_mod_count']}")
            else:
                getattr(self.standin, act)(number)
            self.taken.pop(number, None)
            if act in ("resolve", "close"):
                self.ended.add(number)
                self.ended_at[id] = self.world.latest(id).revision
            else:
                self.taken[number] = "2" if act == "start_work" else "3"

    @rule(lose_ledger=st.booleans(), repeat=st.booleans())
    def restart(self, lose_ledger, repeat):
        self.lost_ledger |= lose_ledger
        self.world.restart(lose_ledger)
        if repeat:
            self.world.desk.accept(self.world.log)

    @rule(codes=st.sampled_from([CLOSE_CODES, ["Solved (Permanently)"], ["Their own"]]), expire=st.booleans())
    def administer(self, codes, expire):
        self.standin.allow_close_codes(codes)
        self.standin.expire_tokens(refresh_too=expire)

    @invariant()
    def people_win(self):
        foreign, *ours = self.standin.tickets()
        assert foreign == self.foreign
        for ticket in ours:
            assert ticket["state"] == self.taken.get(ticket["number"], ticket["state"])
            assert (ticket["short_description"] == "Mine") == (ticket["number"] in self.retitled)

    @invariant()
    def nothing_is_said_twice(self):
        for ticket in self.standin.tickets():
            notes = "\n".join(ticket["work_notes"])
            assert max(Counter(re.findall(r"<\w+ \d+>", notes)).values(), default=1) == 1
            assert notes.count(text.STILL_FAULTY) <= 1 + notes.count("<reopen") + notes.count("<worse")

    @invariant()
    def duplicates_need_a_late_request_or_a_broken_search(self):
        assert self.blind or all(len(self.live(id)) <= 1 for id in IDS)

    def live(self, id):
        return [
            ticket
            for ticket in self.standin.tickets()
            if ticket["correlation_id"] == id
            and ticket["state"] != "7"
            and "duplicate" not in ticket["correlation_display"]
        ]

    def teardown(self):
        with self.folder, self.world:
            self.standin.mend()
            self.standin.allow_close_codes(CLOSE_CODES)
            self.standin.land_late_tickets()
            self.world.settle()
            assert self.world.desk.backlog() == (0, 0, None)
            self.people_win()
            self.nothing_is_said_twice()
            listing = list_tickets(self.world.config, self.world.path)
            folded = {one.incident: one.folded_into for one in listing if one.folded_into}
            self.check_summaries(folded)
            for id in sorted({revision.id for revision in self.world.log}):
                self.check(id, id in folded)

    def check_summaries(self, folded):
        for id, summary_id in folded.items():
            assert self.world.latest(id).action == "resolve"
            # A ledger that is rebuilt may see the storm otherwise, since its incidents then come on time.
            (summary,) = self.live(summary_id)
            assert self.lost_ledger or f"({id})" in summary["description"]
        summaries = [one for one in self.standin.tickets() if one["correlation_id"].startswith("storm-")]
        assert self.lost_ledger or all(one["state"] == "6" for one in summaries)

    def check(self, id, ended_folded):
        latest = self.world.latest(id)
        tickets = [ticket for ticket in self.standin.tickets() if ticket["correlation_id"] == id]
        for twin in (ticket for ticket in tickets if "duplicate" in ticket["correlation_display"]):
            assert twin["state"] in ("6", "7") or twin["number"] in self.taken
        live = self.live(id)
        closed_by_a_person = any(ticket["number"] in self.ended for ticket in tickets)
        assert len(live) == 1 or (not live and (closed_by_a_person or ended_folded))
        if latest.action != "resolve" and self.worsened.get(id, 0) > self.ended_at.get(id, 0):
            assert [ticket["state"] in "123" for ticket in live] == [True]
        for ticket in live:
            if latest.action == "resolve":
                assert ticket["state"] == self.taken.get(ticket["number"], "6")
            elif ticket["state"] == "6":
                assert ticket["number"] in self.ended
                assert any(text.STILL_FAULTY in note for note in ticket["work_notes"])
            if ticket["number"] not in self.ended | self.retitled:
                assert ticket["short_description"] == latest.summary
        # Whatever people did before, a recurrence always reaches them.
        if latest.action != "resolve":
            self.world.revise("resolve", id)
        self.world.revise("reopen", id)
        if ended_folded:
            self.world.wait(601)
        assert [ticket["state"] in "123" for ticket in self.live(id)] == [True]


TestOneTicket = OneTicket.TestCase
TestOneTicket.settings = settings(max_examples=60, stateful_step_count=50)
