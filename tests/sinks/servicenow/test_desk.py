import sqlite3
import threading
from contextlib import closing

import pytest

from racksense.config.servicenow import ServiceNowConfig
from racksense.errors import InputError, RacksenseError
from racksense.sinks import outbox
from racksense.sinks.servicenow import TicketChange, TicketDesk
from racksense.sinks.servicenow.listing import list_tickets
from racksense.sinks.servicenow.standin import Fault, StandIn
from tests.sinks.servicenow.world import incident, revised


def ticketed(standin):
    return [ticket["correlation_id"] for ticket in standin.tickets()]


def test_shadow_mode_needs_no_url_and_shows_each_change_once():
    first = incident()
    with TicketDesk(ServiceNowConfig(), None) as desk:
        desk.accept([first, revised(first, "resolve"), first])
        assert desk.reconcile() == [
            TicketChange("i1", None, action, True, first.summary) for action in ("opened", "resolved")
        ]
        assert desk.reconcile() == []
        assert desk.backlog() == (0, 0, None)


def test_switching_on_sends_what_is_still_open_and_in_scope(world):
    world.restart(deliver=[])
    world.open("over")
    world.revise("resolve", "over")
    world.open("open")
    world.open("replay", deliverable=False)
    world.open("other-host", host="m01")
    world.open("other-cause", cause="host_silent")
    assert world.standin.request_count == 0
    world.restart(deliver=[{"hosts": ["n*"], "causes": ["gpu_*"]}])
    world.open("later-replay", deliverable=False)
    assert ticketed(world.standin) == ["open"]
    world.revise("reopen", "over")
    assert ticketed(world.standin) == ["open", "over"]


def test_a_ticket_is_followed_when_its_incident_leaves_the_scope(world):
    world.restart(deliver=[{"hosts": ["n01"]}])
    world.open()
    assert world.revise("update", host=None) + world.revise("resolve") == ["updated", "resolved"]


def test_switching_off_sends_nothing_and_forgets_nothing(world):
    world.open()
    world.restart(deliver=[])
    assert world.revise("resolve") == []
    assert world.desk.backlog() == (1, 0, "delivery is switched off")
    world.restart(deliver=[{}])
    assert world.wait() == ["resolved"]


def test_another_instance_gets_the_open_incidents(world):
    world.open("over")
    world.revise("resolve", "over")
    world.open("open")
    world.desk.close()
    with StandIn() as other, TicketDesk(other.config(), world.path, world.clock) as desk:
        desk.reconcile()
        assert ticketed(other) == ["open"]


def test_incidents_and_position_outlive_a_restart_and_old_revisions_are_ignored(world):
    first = incident()
    assert world.desk.position() is None
    world.desk.accept([revised(first, "update", summary="Newer")], 7)
    world.desk.accept([first])
    assert world.standin.request_count == 0
    world.restart()
    assert world.desk.position() == 7
    world.wait()
    assert world.ticket["short_description"] == "Newer"


def test_the_most_urgent_goes_first_and_a_pass_can_be_stopped(world):
    world.desk.accept([incident("low"), incident("high", priority=1)])
    world.desk.reconcile(lambda: bool(world.standin.tickets()))
    assert ticketed(world.standin) == ["high"]


def test_accepting_while_reconciling_loses_no_revision(world):
    latest, done = [incident(f"i{n}") for n in range(5)], threading.Event()

    def reconcile():
        while not done.is_set():
            world.desk.reconcile()

    thread = threading.Thread(target=reconcile)
    thread.start()
    for action in [*["update"] * 15, "resolve"]:
        world.desk.accept(latest)
        latest = [revised(one, action) for one in latest]
        done.wait(0.01)
    world.desk.accept(latest)
    done.set()
    thread.join()
    world.wait()
    outcomes = [(t["state"], "".join(t["work_notes"]).count("<")) for t in world.standin.tickets()]
    assert outcomes == [("6", 16)] * 5


def test_only_finished_incidents_are_pruned(world, monkeypatch):
    def remembered():
        return [listed.incident for listed in list_tickets(world.config, world.path)]

    monkeypatch.setattr(outbox, "MAX_FINISHED", 2)
    world.standin.fail(Fault.AWAY)
    world.restart(deliver=[{"hosts": ["n01"]}])
    world.open("open", host="shadowed")
    for id, host in {"owed": "n01", "a": "shadowed", "b": "shadowed", "c": "shadowed"}.items():
        world.open(id, host=host)
        world.revise("resolve", id)
    world.wait(60)
    assert remembered() == ["b", "c", "open", "owed"]
    world.wait(31 * 86_400)
    assert remembered() == ["open", "owed"]


@pytest.mark.parametrize(("ending", "action"), [(None, "reopened"), ("close", "opened")])
@pytest.mark.parametrize("room", [0, outbox.MAX_FINISHED])
def test_a_return_after_a_week_finds_its_ticket_even_if_it_was_pruned(
    world, monkeypatch, room, ending, action
):
    monkeypatch.setattr(outbox, "MAX_FINISHED", room)
    world.open()
    world.revise("resolve")
    if ending:
        world.standin.close(world.ticket["number"])
    world.wait(7 * 86_400)
    assert len(list_tickets(world.config, world.path)) == min(room, 1)
    assert world.revise("reopen") + world.settle() == [action]


@pytest.mark.parametrize(("ending", "action"), [("resolve", "reopened"), ("close", "opened")])
def test_an_incident_that_is_open_for_weeks_keeps_what_a_person_saw(world, monkeypatch, ending, action):
    monkeypatch.setattr(outbox, "MAX_FINISHED", 0)
    world.open(faults=1)
    getattr(world.standin, ending)(world.ticket["number"])
    world.settle()
    assert world.wait(60 * 86_400) + world.revise("update") == []
    assert world.revise("update", faults=2) == [action]


def test_the_ledger_admits_one_desk(world):
    with pytest.raises(RacksenseError, match="another racksense process is using the ticket ledger"):
        TicketDesk(world.config, world.path)


def test_a_newer_or_damaged_ledger_is_refused(tmp_path):
    path = tmp_path / "tickets.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2"):
        TicketDesk(ServiceNowConfig(), path)
    path.write_text("rubbish " * 100)
    with pytest.raises(RacksenseError, match="not a database"):
        TicketDesk(ServiceNowConfig(), path)
