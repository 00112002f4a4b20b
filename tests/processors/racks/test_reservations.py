import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.processors.commands.decider import Decider, DeciderState
from racksense.processors.state import dump_state, load_state
from racksense.schemas.control import Command
from racksense.schemas.racks import Rack
from tests.racks import Live, order, plan


@pytest.fixture
def live():
    return Live(plan("r1", "r2", "r3", size=2))


def granted(decision):
    assert decision.refusal is None
    return json.loads(decision.command.value)["domains"]


def test_a_launch_gets_all_its_racks_or_none(live):
    live.odd["r1-t01"] = {"lost": 0}
    refusal = live.until(12).launch(count=3).refusal
    assert refusal.startswith("racks needed: 3; free and fit in c1: 2. r1: r1-t01: GPU 0 gpu_lost")
    assert granted(live.launch(count=2, domains=["r3"])) == ["r3", "r2"]
    assert live.launch("other", domains=["r2"]).refusal == "r2: it is reserved as job"


def test_asking_again_changes_nothing(live):
    assert granted(live.launch(key="k")) == granted(live.launch()) == ["r1"]
    assert "other terms" in live.launch(policy="drain").refusal
    assert [live.ask("release", "reservation/job").refusal for _ in range(2)] == [None, None]
    assert granted(live.launch(key="k")) == ["r1"]  # only the old answer
    assert live.wait(2).rack().reservation is None


def test_resizing_adds_fit_racks_and_gives_up_the_worst(live):
    live.launch()
    assert granted(live.ask("resize", "reservation/job", order(3))) == ["r1", "r2", "r3"]
    live.odd["r2-t01"] = {"lost": 0}
    assert granted(live.until(12).ask("resize", "reservation/job", order(2))) == ["r1", "r3"]
    assert "r2-t01" in live.ask("resize", "reservation/job", order(3)).refusal
    assert [live.wait(1).rack(name).reservation for name in ("r1", "r2", "r3")][1:] == [None, "job"]


@pytest.mark.parametrize(
    ("verb", "target", "value", "words"),
    [
        ("launch", "reservation/a b", order(1), "starts with a letter"),
        ("launch", "reservation/a", order(1, customer="-x"), "starts with a letter"),
        ("launch", "reservation/a", "[" * 5000, "not a valid order"),
        ("launch", "reservation/a", order(0), "not a valid order"),
        ("launch", "reservation/a", order(1, ["r1", "r2"]), "2 racks are named"),
        ("launch", "reservation/a", order(1, ["r9"]), "no NVLink domain r9"),
        ("launch", "reservation/a", order(1, cluster="c9"), "no rack is known in c9"),
        ("launch", "reservation/a", order(1, ["r1"], cluster="c9"), "can't span"),
        ("resize", "reservation/a", order(1), "no reservation a"),
        ("release", "reservation/a", "", "no reservation a"),
        ("repair", "host/r1-t01", "", "domain/NAME"),
    ],
    ids=range(11),
)
def test_bad_requests_are_refused(live, verb, target, value, words):
    assert words in live.ask(verb, target, value).refusal


_STEPS = st.tuples(
    st.sampled_from(["launch", "resize", "release", "whole", "degraded", "restart"]),
    st.sampled_from("abc"),
    st.integers(1, 4),
)


@settings(max_examples=100)
@given(st.lists(_STEPS, min_size=10, max_size=40))
def test_no_rack_is_held_twice_or_handed_out_unless_whole(steps):
    decider, health, held = Decider(DeciderState()), {}, {}
    for number, (verb, name, size) in enumerate([("whole", "", size) for size in (1, 2, 3)] + steps):
        if verb in ("whole", "degraded"):
            health[domain := f"r{size}"] = verb
            decider.process(Rack("live", 0, number, "c1", domain, domain, verb, 0, 0))
            decider.process(
                Rack("live", 0, -1, "c1", domain, domain, "whole", 0, 0)
            )  # an old one, sent again
        elif verb == "restart":
            decider = Decider(load_state(dump_state(decider.state), DeciderState))
        else:
            (decision,) = decider.process(
                Command(str(number), 0, "", verb, f"reservation/{name}", order(size))
            )
            if decision.refusal is None:
                before, held[name] = held.get(name, []), [] if verb == "release" else granted(decision)
                assert verb == "release" or len(held[name]) == size
                assert all(health[domain] == "whole" for domain in held[name] if domain not in before)
        everything = [domain for domains in held.values() for domain in domains]
        assert len(everything) == len(set(everything))
