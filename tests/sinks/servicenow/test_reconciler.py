"""A ticket's life, with people taking part and ServiceNow misbehaving."""

import pytest

from racksense.sinks.servicenow import text
from racksense.sinks.servicenow.standin import Fault
from tests.sinks.servicenow.world import incident, revised

FIRST = "INC0010001"


def states(world):
    return [(ticket["state"], ticket["close_code"]) for ticket in world.standin.tickets()]


def test_one_ticket_is_opened_updated_resolved_and_reopened(world):
    assert world.open() == ["opened"]
    assert (world.ticket["correlation_id"], world.ticket["priority"]) == ("i1", "4")
    assert world.revise("update", priority=2, summary="Hotter", change="Now critical.") == ["updated"]
    assert (world.ticket["short_description"], world.ticket["priority"]) == ("Hotter", "2")
    assert world.ticket["work_notes"] == ["2026-03-01 00:00:01 UTC: Now critical."]
    assert world.revise("resolve") == ["resolved"]
    assert states(world) == [("6", "Solution provided")]
    assert world.revise("reopen") == ["reopened"]
    assert world.ticket["state"] == "2"
    assert world.revise("update") == ["updated"]
    assert world.revise("resolve") == ["resolved"]
    assert world.settle() == []
    assert len(world.ticket["work_notes"]) == 5
    requests = world.standin.request_count
    world.settle()
    assert world.standin.request_count == requests


def test_a_merged_incident_resolves_as_a_duplicate_of_the_named_ticket(world):
    world.open("i1")
    world.open("i2")
    world.revise("resolve", "i2", resolution="duplicate", duplicate_of="i1")
    assert states(world) == [("1", ""), ("6", "Duplicate")]
    assert FIRST in world.standin.tickets()[1]["close_notes"]


def test_routing_comes_from_the_config(world):
    group = world.standin.add_reference("sys_user_group", "GPU ^ Ops")
    item = world.standin.add_reference("cmdb_ci", "n01.c1")
    world.restart(assignment_group="GPU ^ Ops", cmdb_item="{host}.{cluster}", fields={"u_site": "east"})
    world.open("i1")
    world.open("i2", host=None)
    world.open("i3", host="n02^ORname=n01.c1")
    assert [(t["assignment_group"], t["cmdb_ci"], t["u_site"]) for t in world.standin.tickets()] == [
        (group, item, "east"),
        (group, "", "east"),
        (group, "n02^ORname=n01.c1.c1", "east"),
    ]


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_peoples_edits_are_kept_and_the_other_fields_still_follow(world, lose_ledger):
    world.restart(assignment_group="GPU Ops")
    world.open()
    resaved = world.ticket["description"].replace("\n", "\r\n")
    world.standin.edit(
        FIRST, short_description="Mine", urgency="1", assignment_group="DC", description=resaved
    )
    world.restart(lose_ledger)
    for advice in ("Reseat it.", "Replace it."):
        world.revise("update", summary="Hotter", priority=3, advice=advice)
    kept = [world.ticket[name] for name in ("short_description", "impact", "urgency", "assignment_group")]
    assert kept == ["Mine", "3", "1", "DC"]
    assert "Replace it." in world.ticket["description"]


@pytest.mark.parametrize(("act", "state"), [("start_work", "2"), ("hold", "3")])
@pytest.mark.parametrize("reopened_first", [False, True])
def test_a_ticket_being_worked_on_gets_a_recovery_note_and_stays_open(world, act, state, reopened_first):
    world.open()
    if reopened_first:
        world.revise("resolve")
        world.revise("reopen")
    getattr(world.standin, act)(FIRST)
    assert world.revise("resolve") + world.settle() == ["noted"]
    assert world.ticket["state"] == state
    assert world.ticket["work_notes"][-1].endswith(text.LEFT_OPEN)


def test_a_ticket_resolved_while_the_fault_persists_gets_one_note(world):
    world.open()
    world.standin.resolve(FIRST)
    assert world.settle() == ["noted"]
    world.restart(lose_ledger=True)
    assert world.revise("update") + world.revise("resolve") + world.settle() == []
    assert (world.ticket["state"], world.ticket["work_notes"]) == ("6", [text.STILL_FAULTY])
    assert world.revise("reopen") == ["reopened"]


def test_a_ticket_that_a_person_reopens_is_not_resolved_again(world):
    world.open()
    world.revise("resolve")
    world.standin.edit(FIRST, state="1")
    world.restart(lose_ledger=True)
    assert world.settle() == []


@pytest.mark.parametrize("closed_early", [False, True])
def test_a_recurrence_after_closing_gets_a_new_ticket_that_names_the_old(world, closed_early):
    world.open()
    if closed_early:
        world.standin.close(FIRST)
        assert world.revise("update") + world.settle() == ["left"]
    world.revise("resolve")
    if not closed_early:
        world.standin.close(FIRST)
    assert world.revise("reopen") == ["opened"]
    world.revise("update", advice="Replace it.")
    world.restart(lose_ledger=True)
    assert world.settle() == []
    _, new = world.standin.tickets()
    assert f"Recurrence of: {FIRST}" in new["description"]


def test_a_deleted_ticket_is_reported_and_replaced_only_on_recurrence(world):
    world.open()
    world.standin.delete(FIRST)
    world.revise("update")
    assert f"no longer shows {FIRST}" in world.desk.backlog().last_error
    assert world.wait(3600) == ["left"]
    assert world.revise("resolve") + world.revise("reopen") + world.revise("update") == ["opened", "updated"]
    assert world.desk.backlog() == (0, 0, None)


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH"])
@pytest.mark.parametrize("fault", list(Fault))
def test_a_fault_at_any_step_changes_nothing_in_the_end(world, fault, method):
    world.standin.open_ticket(short_description="Printer", correlation_id="theirs")
    (foreign,) = world.standin.tickets()
    world.standin.fail(fault, 2, method)
    world.open()
    world.revise("update")
    world.revise("resolve")
    world.settle()
    untouched, ours = world.standin.tickets()
    assert untouched == foreign
    assert ours["state"] == "6"
    assert [line[25:] for note in ours["work_notes"] for line in note.split("\n")] == [
        "<update 2>",
        "<resolve 3>",
    ]
    assert world.desk.backlog() == (0, 0, None)


def test_an_unanswered_post_is_given_time_to_settle_even_across_a_restart(world):
    world.standin.fail(Fault.STORE_LATE, 1)
    world.open()
    world.restart()
    assert world.wait(59) == []
    world.standin.land_late_tickets()
    world.settle()
    assert states(world) == [("1", "")]


def test_the_intent_is_on_disk_before_the_post(world, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("racksense.sinks.servicenow.client.Client.create", die)
        world.open()
    world.restart()
    assert world.wait(89) == []
    assert world.wait(1) == ["opened"]


@pytest.mark.parametrize("over", [False, True])
def test_of_two_tickets_the_oldest_stays(world, over):
    world.standin.fail(Fault.STORE_LATE, 1)
    world.open()
    assert world.wait(60) == ["opened"]
    if over:
        world.revise("resolve")
    world.standin.land_late_tickets()
    assert world.settle() == ["merged"]
    assert states(world) == [("6", "Solution provided") if over else ("1", ""), ("6", "Duplicate")]
    assert FIRST in world.standin.tickets()[1]["close_notes"]


def test_tickets_still_flow_when_every_search_is_ignored(world):
    world.standin.open_ticket(short_description="Printer")
    (foreign,) = world.standin.tickets()
    world.standin.fail(Fault.IGNORE_QUERY)
    assert world.open() == []
    assert "may read and query that field" in world.desk.backlog().last_error
    assert world.wait(60) + world.revise("resolve") == ["opened", "resolved"]
    assert world.standin.tickets()[0] == foreign


def test_an_incident_that_came_and_went_during_an_outage_gets_its_ticket(world):
    world.standin.fail(Fault.HIBERNATE)
    world.open()
    world.revise("resolve")
    world.wait(300)
    count, oldest_seconds, error = world.desk.backlog()
    assert (count, oldest_seconds) == (1, 300)
    assert "hibernating" in error
    world.restart()
    world.standin.mend()
    assert world.wait() == ["opened", "resolved"]


def test_retry_after_pauses_every_ticket(world):
    world.standin.fail(Fault.RATE_LIMIT, 1)
    world.open("i1")
    world.open("i2")
    world.wait(1.9)
    assert world.standin.request_count == 1
    assert world.wait(0.1) == ["opened", "opened"]


@pytest.mark.parametrize("fault", [Fault.REJECT, Fault.SERVER_ERROR])
def test_one_rejected_ticket_does_not_hold_up_the_others(world, fault):
    world.standin.fail(fault, containing="poison")
    world.desk.accept([incident("bad", summary="poison", priority=1), incident("i2"), incident("i3")])
    assert world.wait() + world.wait(1) == ["opened", "opened"]
    assert world.desk.backlog().incidents == 1
    world.standin.mend()
    assert world.settle() == ["opened"]


def test_an_unknown_close_code_falls_back(world):
    world.standin.allow_close_codes(["Solved (Permanently)"])
    world.open()
    assert world.revise("resolve") == ["resolved"]
    assert states(world) == [("6", "Solved (Permanently)")]


def test_with_every_close_code_refused_people_are_told_once_and_the_fix_resolves_it(world):
    world.standin.allow_close_codes(["Fixed"])
    world.open()
    assert world.revise("resolve") + world.settle() == []
    assert "Data Policy Exception" in world.desk.backlog().last_error
    world.restart(close_codes={"recovered": "Fixed"})
    assert world.wait() == ["resolved"]
    (note,) = world.ticket["work_notes"]
    assert note.endswith(text.CODE_REFUSED)


def test_a_state_change_that_is_silently_dropped_is_tried_again(world):
    world.open()
    for action, done in (("resolve", "resolved"), ("reopen", "reopened")):
        world.standin.restrict_fields(read_only=["state"])
        assert world.revise(action) + world.settle() == []
        assert "check its ACLs" in world.desk.backlog().last_error
        world.standin.restrict_fields()
        assert world.settle() == [done]
    assert len(world.ticket["work_notes"]) == 2


@pytest.mark.parametrize("restriction", ["hidden", "read_only"])
def test_the_ledger_stands_in_for_a_stamp_that_the_instance_withholds(world, restriction):
    world.standin.restrict_fields(**{restriction: ["correlation_display"]})
    done = world.open() + world.revise("resolve") + world.revise("reopen") + world.settle()
    assert done + world.revise("resolve") == ["opened", "resolved", "reopened", "resolved"]


def test_a_ledger_being_rebuilt_does_not_wind_a_ticket_back(world):
    world.open()
    world.revise("resolve")
    before, log, world.log = world.ticket, world.log, []
    world.restart(lose_ledger=True)
    for revision in log:
        world.accept(revision)
        assert world.wait() == []
    assert world.ticket == before


def test_a_long_outage_keeps_a_reopening_that_has_left_the_notes(world):
    world.open()
    world.standin.resolve(FIRST)
    for action in ["resolve", "reopen", *["update"] * 40]:
        world.accept(revised(world.latest("i1"), action))
    assert world.wait() == ["reopened"]
