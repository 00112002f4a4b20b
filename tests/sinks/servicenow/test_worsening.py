"""A ticket that a person ended covers only what they saw."""

import pytest
from msgspec.structs import replace

from racksense.schemas.findings import Evidence
from racksense.sinks.servicenow.client import Client
from racksense.sinks.servicenow.standin import Fault
from tests.sinks.servicenow.world import START_MS, revised

FIRST = "INC0010001"
LEAK = {"cause": "leak", "priority": 1, "severity": "critical", "summary": "Coolant leak: n01"}
worsenings = pytest.mark.parametrize("worse", [{"cause": "gpu_lost"}, {"priority": 3}, {"faults": 2}])


def states(world):
    return [ticket["state"] for ticket in world.standin.tickets()]


def stays_so_without_its_ledger(world):
    before = world.standin.tickets()
    world.restart(lose_ledger=True)
    # "left" only says that a closed ticket was found.
    return set(world.settle()) <= {"left"} and world.standin.tickets() == before


@worsenings
@pytest.mark.parametrize("noticed", [False, True])
@pytest.mark.parametrize("lose_ledger", [False, True])
def test_a_worsening_reopens_a_resolved_ticket(world, worse, noticed, lose_ledger):
    world.open(faults=1)
    world.standin.resolve(FIRST)
    if noticed:
        assert world.settle() == ["noted"]
    world.accept(revised(world.latest("i1"), "update", **worse))
    world.restart(lose_ledger)
    assert world.settle() == ["reopened"]
    assert world.ticket["state"] == "2"
    assert "got worse" in world.ticket["work_notes"][-1]
    assert stays_so_without_its_ledger(world)


@worsenings
@pytest.mark.parametrize("ending", ["close", "cancel", "delete"])
def test_a_worsening_gets_a_new_ticket_that_names_the_one_that_is_gone(world, worse, ending):
    world.open(faults=1)
    world.standin.edit(FIRST, state="8") if ending == "cancel" else getattr(world.standin, ending)(FIRST)
    assert world.revise("update", **worse) + world.wait(60) == ["opened"]
    assert world.revise("update", advice="Replace it.") == ["updated"]
    new = world.standin.tickets()[-1]
    assert (new["state"], FIRST in new["description"], FIRST in new["work_notes"][0]) == ("1", True, True)
    assert stays_so_without_its_ledger(world)


@pytest.mark.parametrize("ending", ["resolve", "close"])
def test_what_they_saw_or_less_is_no_news(world, ending):
    world.open(faults=1)
    world.revise("update", faults=2, **LEAK)
    getattr(world.standin, ending)(FIRST)
    world.settle()
    assert world.revise("update", cause="gpu_overheat", priority=4) == []
    assert world.revise("update", summary="Another title", acknowledged_by="ann") == []
    assert world.revise("resolve", faults=3) == []
    assert stays_so_without_its_ledger(world)


def test_a_cause_of_an_earlier_opening_is_news(world):
    world.open(cause="gpu_lost")
    world.revise("resolve")
    world.revise("reopen", cause="gpu_overheat")
    world.standin.resolve(FIRST)
    assert world.revise("update", cause="gpu_lost") == ["reopened"]


def test_each_worsening_outlasts_the_ending_before_it(world):
    world.open(faults=1)
    for faults in (2, 3):
        world.standin.resolve(FIRST)
        assert world.settle() + world.revise("update", faults=faults) == ["noted", "reopened"]
    world.standin.close(FIRST)
    assert world.revise("update") + world.revise("update", faults=4) == ["left", "opened"]
    assert world.revise("resolve") == ["resolved"]
    assert stays_so_without_its_ledger(world)


@pytest.mark.parametrize(("ending", "action"), [("resolve", "reopened"), ("close", "opened")])
@pytest.mark.parametrize("mishap", [None, Fault.STORE_THEN_DROP])
def test_a_worsening_that_came_and_went_during_an_outage_is_told(world, ending, action, mishap):
    world.open()
    getattr(world.standin, ending)(FIRST)
    world.standin.fail(Fault.AWAY)
    world.revise("update", **LEAK)
    world.revise("resolve")
    world.standin.mend()
    if mishap:
        world.standin.fail(mishap, 1, "PATCH" if ending == "resolve" else "POST")
    assert world.settle() == ([] if mishap else [action]) + ["resolved"]
    ticket = world.standin.tickets()[-1]
    assert (ticket["state"], ticket["priority"], ticket["close_code"]) == ("6", "1", "Solution provided")
    assert [note.count("<") for note in ticket["work_notes"]] == [1, 1]
    assert stays_so_without_its_ledger(world)


def test_a_ticket_resolved_between_the_read_and_the_write_is_reopened(world, monkeypatch):
    def resolve_first(*arguments):
        monkeypatch.undo()
        world.standin.resolve(FIRST)
        return Client.update(*arguments)

    world.open()
    monkeypatch.setattr(Client, "update", resolve_first)
    assert world.revise("update", **LEAK) == ["updated", "reopened"]


def test_a_leak_shows_as_one_whatever_people_made_of_the_warning(world):
    routes = [{"causes": ["leak"], "assignment_group": "Facilities"}]
    world.restart(assignment_group="GPU Ops", routes=routes)
    world.open()
    mine = {"short_description": "Noise", "description": "My notes", "impact": "3", "urgency": "3"}
    world.standin.edit(FIRST, assignment_group="Theirs", assigned_to="ann", **mine)
    world.standin.resolve(FIRST)
    assert world.settle() + world.revise("update", advice="Shut the valve.", **LEAK) == ["noted", "reopened"]
    names = ("priority", "short_description", "assignment_group", "assigned_to", "description")
    assert [world.ticket[name] for name in names] == ["1", LEAK["summary"], "Facilities", "", "My notes"]
    assert all(
        words in world.ticket["work_notes"][-1] for words in ("Noise", "Shut the valve.", "Facilities")
    )
    world.revise("update", priority=2, summary="Dripping")
    assert (world.ticket["priority"], world.ticket["short_description"]) == ("2", "Dripping")
    assert world.revise("resolve") == ["resolved"]


def test_another_fault_of_the_same_kind_keeps_a_title_an_assignee_and_a_raised_priority(world):
    world.restart(assignment_group="GPU Ops")
    world.open(faults=1)
    world.standin.edit(FIRST, short_description="Mine", impact="1", urgency="1", assigned_to="ann")
    world.standin.resolve(FIRST)
    assert world.revise("update", faults=2) == ["reopened"]
    assert [world.ticket[name] for name in ("short_description", "priority", "assigned_to")] == [
        "Mine",
        "1",
        "ann",
    ]


@pytest.mark.parametrize("ending", ["resolve", "close", "delete"])
def test_a_duplicate_is_resolved_only_once_the_ticket_that_goes_on_is_active(world, ending):
    world.open("i1", faults=1)
    world.open("i2", faults=1, priority=2)
    getattr(world.standin, ending)(FIRST)
    world.accept(revised(world.latest("i1"), "update", faults=2))
    world.revise("resolve", "i2", resolution="duplicate", duplicate_of="i1")
    assert set(states(world)) & {"1", "2"}
    world.settle()
    (active,) = (ticket for ticket in world.standin.tickets() if ticket["state"] in "12")
    (duplicate,) = (ticket for ticket in world.standin.tickets() if ticket["correlation_id"] == "i2")
    assert (active["correlation_id"], active["number"] in duplicate["close_notes"]) == ("i1", True)


@pytest.mark.parametrize("another_fault", [False, True])
def test_a_first_count_of_faults_is_news_only_with_new_evidence(world, another_fault):
    world.open()
    world.standin.resolve(FIRST)
    world.settle()
    more = [Evidence("gpu/GPU-2", "temperature", "warning", START_MS, True, "88 °C")] * another_fault
    done = world.revise("update", faults=2, evidence=world.latest("i1").evidence + more)
    assert done == ["reopened"] * another_fault


@pytest.mark.parametrize(("ending", "action"), [("resolve", "reopened"), ("close", "opened")])
@pytest.mark.parametrize("hidden", [{}, LEAK, {"cause": "gpu_lost", "summary": "GPU lost"}])
def test_a_released_ledger_gives_up_what_it_hid_and_nothing_else(world, ending, action, hidden):
    def as_released(entry):
        for name in ("worsened_revision", "escalated_revision", "causes"):
            del entry[name]
        entry["incident"] |= hidden

    world.open()
    getattr(world.standin, ending)(FIRST)
    world.settle()
    world.revise("update")
    world.log[-1] = replace(world.log[-1], **hidden)
    world.rewrite("entries", "entry", as_released)
    assert world.settle() == [action] * bool(hidden)
    assert world.revise("update") == ["updated"] * bool(hidden)
    assert world.standin.tickets()[-1]["priority"] == str(world.latest("i1").priority)
    assert stays_so_without_its_ledger(world)


def test_a_removed_rule_is_never_called_a_recovery(world):
    world.open()
    evidence = [replace(one, raised=False) for one in world.latest("i1").evidence]
    world.revise("resolve", resolution="rule_removed", evidence=evidence)
    assert (world.ticket["state"], world.ticket["close_code"]) == ("6", "No resolution provided")
    assert "rule removed" in world.ticket["close_notes"]
    said = (world.ticket["close_notes"] + world.ticket["description"]).lower()
    assert "healthy" not in said and "cleared" not in said
