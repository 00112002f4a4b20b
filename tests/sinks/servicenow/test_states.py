"""What the desk tells others of its tickets."""

import pytest

from racksense.errors import RacksenseError
from racksense.sinks.servicenow.standin import Fault
from tests.sinks.servicenow.world import incident, revised


def told(world):
    states = []
    world.desk.publish_states(states.extend)
    return states


def brief(world):
    return [(state.incident, state.delivery, state.state) for state in told(world)]


def test_each_change_is_told_once(world):
    world.accept(incident())
    assert brief(world) == [("i1", "waiting", None)]
    world.wait()
    (state,) = told(world)
    assert (state.delivery, state.state, state.number) == ("delivered", "new", world.ticket["number"])
    assert state.url == f"{world.standin.url}/incident.do?sys_id={world.ticket['sys_id']}"
    world.settle()
    assert told(world) == []
    world.standin.hold(state.number)
    world.settle()
    assert brief(world) == [("i1", "delivered", "on_hold")]


@pytest.mark.parametrize(("fault", "delivery"), [(Fault.REJECT, "rejected"), (Fault.SERVER_ERROR, "waiting")])
def test_a_refusal_is_told_apart_from_an_outage(world, fault, delivery):
    world.standin.fail(fault)
    world.open()
    (state,) = told(world)
    assert (state.delivery, bool(state.error), state.waiting_since_ms) == (delivery, True, world.now_ms)
    world.standin.mend()
    world.settle()
    (state,) = told(world)
    assert (state.delivery, state.error, state.waiting_since_ms) == ("delivered", None, None)


def test_a_folded_ticket_names_its_summary_until_it_is_released(world):
    world.restart(storm={"tickets": 1})
    world.open("i1")
    world.open("i2")
    states = {state.incident: state for state in told(world)}
    assert (states["i2"].delivery, states["i2"].number) == ("folded", None)
    assert states[states["i2"].folded_into].delivery == "delivered"
    world.settle()
    assert ("i2", "delivered", "new") in brief(world)


def test_nothing_is_lost_to_a_failure_a_restart_or_a_change_meanwhile(world):
    def fail(_):
        raise RacksenseError("away")

    world.open()
    with pytest.raises(RacksenseError):
        world.desk.publish_states(fail)
    world.restart()
    world.desk.publish_states(lambda _: world.accept(revised(incident(), "resolve")))
    assert brief(world) == [("i1", "waiting", "new")]


def test_a_rebuilt_ledger_has_the_last_word(world):
    world.open()
    (before,) = told(world)
    world.wait(1)
    world.restart(lose_ledger=True)
    world.wait()
    (after,) = told(world)
    assert (after.revision > before.revision, after.number) == (True, before.number)
