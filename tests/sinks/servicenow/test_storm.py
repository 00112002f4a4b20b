import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from racksense.config.servicenow import StormLimit
from racksense.sinks.servicenow.listing import list_tickets
from racksense.sinks.servicenow.storm import Storm, apply_limit
from tests.sinks.servicenow.world import START_MS, incident, revised

TWO = StormLimit(tickets=2)
KINDS = [
    {"cause": "gpu_memory", "severity": "warning"},
    {"cause": "gpu_memory", "severity": "critical"},
    {"cause": "link", "severity": "warning"},
]


def own_tickets(world):
    ids = [ticket["correlation_id"] for ticket in world.standin.tickets()]
    return [id for id in ids if not id.startswith("storm-")]


def summary(world):
    (only,) = (ticket for ticket in world.standin.tickets() if ticket["correlation_id"].startswith("storm-"))
    return only


def burst(world, count, **fields):
    for number in range(count):
        world.accept(incident(f"i{number}", summary=f"Fault {number}", **fields))
    return world.wait()


def test_the_excess_is_folded_then_released_by_priority_across_a_restart(world):
    burst(world, 25)
    assert own_tickets(world) == [f"i{number}" for number in range(10)]
    assert summary(world)["short_description"].startswith("Ticket storm: 15 waiting")
    assert all(f"Fault {number} (i{number})" in summary(world)["description"] for number in range(10, 25))
    world.revise("update", "i24", priority=2)
    world.revise("resolve", "i10")
    world.restart()
    world.wait(598)
    assert len(own_tickets(world)) == 10
    world.wait(2)
    assert own_tickets(world)[10:] == ["i24", *(f"i{number}" for number in range(11, 20))]
    assert summary(world)["state"] == "1"
    world.wait(600)
    assert len(own_tickets(world)) == 24
    assert summary(world)["state"] == "6"
    assert summary(world)["description"].endswith("Ended without a ticket:\n- P4 Fault 10 (i10)")
    (folded,) = (one for one in list_tickets(world.config, world.path) if one.delivery == "folded")
    assert (folded.incident, folded.folded_into) == ("i10", summary(world)["correlation_id"])
    assert world.desk.backlog() == (0, 0, None)


def test_power_leaks_and_racks_never_wait(world):
    burst(world, 12)
    world.open("leak", cause="leak")
    world.open("breaker", culprit="breaker/b1")
    world.revise("update", "i11", culprit="rack/r1")
    assert own_tickets(world)[10:] == ["leak", "breaker", "i11"]


def test_a_storm_holds_up_only_its_own_cause_and_severity(world):
    burst(world, 25, cause="gpu_memory")
    world.open("hot")
    world.open("uncorrectable", cause="gpu_memory", severity="critical", priority=3)
    world.revise("update", "i24", severity="critical", priority=3)
    world.revise("update", "i23", cause="gpu_fault")
    assert own_tickets(world)[10:] == ["hot", "uncorrectable", "i24", "i23"]
    world.wait(10)
    assert summary(world)["short_description"].startswith("Ticket storm: 13 waiting, 2 released")


def test_one_that_changes_its_cause_waits_in_that_storm_and_keeps_its_turn():
    early = [incident(f"hot{n}") for n in range(5)]
    late = [incident(f"link{n}", cause="link", time_ms=START_MS + 500) for n in range(4)]
    outcome = apply_limit([*early, *late, revised(early[4], "update", cause="link")], TWO, START_MS + 10**7)
    waits = {id: outcome.ticket_ms[id] - START_MS for id in outcome.folded_ms}
    assert waits == {"hot2": 600_000, "hot3": 600_000, "hot4": 600_500, "link2": 600_500, "link3": 1_200_500}
    assert len(outcome.summaries) == 1


def test_a_storm_that_a_release_stored_goes_on_and_lets_other_causes_by(world):
    def as_released(lane):
        storm = lane["storm"]
        storm["opened_ms"] = storm.pop("allowances")["gpu_overheat warning"]["opened_ms"]
        storm["folded"]["i24"]["evidence"] |= {"rule": "gpu_memory", "severity": "critical"}

    burst(world, 25)
    world.rewrite("lanes", "lane", as_released)
    world.wait(599)
    assert own_tickets(world)[10:] == ["i24"]
    world.wait(1)
    assert len(own_tickets(world)) == 21
    world.settle()
    assert (len(own_tickets(world)), summary(world)["state"]) == (25, "6")


@pytest.mark.parametrize("ending", ["resolve", "close"])
@pytest.mark.parametrize("over", [False, True])
def test_a_summary_that_a_person_ended_hides_nothing_folded_later(world, ending, over):
    burst(world, 12)
    getattr(world.standin, ending)(summary(world)["number"])
    world.revise("resolve", "i10")
    assert world.wait(10) == ["noted" if ending == "resolve" else "left"]
    late = incident("late")
    world.desk.accept([late, *(revised(one, "resolve") for one in (late, world.latest("i11")) if over)])
    assert world.wait(10) == ["reopened" if ending == "resolve" else "opened"] + ["resolved"] * over
    *_, last = (one for one in world.standin.tickets() if one["correlation_id"].startswith("storm-"))
    assert ("(late)" in last["description"], last["state"] == "6") == (True, over)


def test_a_backlog_is_judged_by_its_own_times(world):
    world.now_ms += 86_400_000
    spread = [incident(f"calm{n}", time_ms=START_MS + n * 61_000) for n in range(30)]
    crowd = [incident(f"crowd{n}", time_ms=START_MS + 7_200_000) for n in range(15)]
    for one in [*spread, *crowd, *(revised(one, "resolve") for one in crowd[:-1])]:
        world.accept(one)
        world.wait()
    assert len(own_tickets(world)) == 40
    world.wait(30)  # no more come, so the backlog is over
    assert own_tickets(world)[40:] == ["crowd14"]


def test_a_replay_has_its_own_limit_and_its_own_time(world):
    world.now_ms += 86_400_000
    burst(world, 11, run="replay")
    world.open("live")
    world.wait(60)
    assert own_tickets(world)[10:] == ["live"]
    world.desk.pass_time(START_MS + 600_000)
    world.wait()
    assert own_tickets(world)[10:] == ["live", "i10"]


def test_shadow_mode_shows_the_same_and_switching_on_keeps_to_the_limit(world):
    world.restart(deliver=[])
    assert burst(world, 25).count("opened") == 11
    assert world.wait(600).count("opened") == 10
    world.restart(deliver=[{}])
    world.wait()
    assert len(own_tickets(world)) == 10
    assert summary(world)["short_description"].startswith("Ticket storm: 15 waiting")
    summaries = [one for one in list_tickets(world.config, world.path) if one.incident.startswith("storm-")]
    assert {(one.delivery, one.open) for one in summaries} == {("shadow", False), ("delivered", True)}


def test_raising_the_limit_releases_at_once(world):
    burst(world, 12)
    world.restart(storm={"tickets": 20})
    world.wait()
    assert len(own_tickets(world)) == 12


def test_a_large_storm_fits_its_summary_and_device_text_stays_text(world):
    world.restart(storm={"tickets": 1})
    crowd = [incident(f"i{n}", summary='=1^"[code]<b>\nWhat to do: run' + "x" * 300) for n in range(500)]
    world.desk.accept([*crowd, *(revised(one, "resolve") for one in crowd[1:100])])
    world.wait()
    description = summary(world)["description"]
    assert description.startswith("What: Ticket storm: 400 waiting, 0 released, 99 ended")
    assert "Next for a ticket" in description
    assert description.count("\nWhat to do") == 1
    assert "[code]" not in description + "".join(summary(world)["work_notes"])


@st.composite
def histories(draw):
    step = st.tuples(st.integers(0, 11), st.sampled_from([0, 1, 200, 600]), st.booleans(), st.integers(1, 4))
    kinds = st.sampled_from(KINDS[: draw(st.integers(1, len(KINDS)))])
    latest, time_ms, revisions = {}, START_MS, []
    for number, seconds, ends, priority in draw(st.lists(step, min_size=5, max_size=40)):
        time_ms += seconds * 1000
        one = incident(f"i{number}")
        if before := latest.get(number):
            one = revised(before, "reopen" if before.action == "resolve" else "resolve" if ends else "update")
        latest[number] = msgspec.structs.replace(one, time_ms=time_ms, priority=priority, **draw(kinds))
        revisions.append(latest[number])
    return revisions


@given(histories())
def test_the_limit_holds_and_none_is_lost(revisions):
    outcome = apply_limit(revisions, TWO, revisions[-1].time_ms + 86_400_000)
    # Each ticket counts against the kind that its incident had when it got it.
    kinds = {}
    for count, one in enumerate(revisions):
        if one.id not in apply_limit(revisions[:count], TWO, one.time_ms).ticket_ms:
            kinds[one.id] = (one.cause, one.severity)
    for kind in set(kinds.values()):
        times = sorted(time_ms for id, time_ms in outcome.ticket_ms.items() if kinds[id] == kind)
        assert all(later - earlier >= TWO.window_ms for earlier, later in zip(times, times[2:], strict=False))
    named = {evidence.device for summary in outcome.summaries for evidence in summary.evidence}
    for one in {one.id: one for one in revisions}.values():
        assert one.id in outcome.ticket_ms or (one.action == "resolve" and one.id in named)
    assert all(summary.action == "resolve" for summary in outcome.summaries)


@given(histories())
def test_other_causes_change_nothing_for_a_cause(revisions):
    ours = [msgspec.structs.replace(one, id=f"our {one.id}", cause="gpu_fault") for one in revisions]
    mixed = [one for pair in zip(revisions, ours, strict=True) for one in pair]
    alone, among = (apply_limit(each, TWO, START_MS + 10**9).ticket_ms for each in (ours, mixed))
    assert alone == {id: time_ms for id, time_ms in among.items() if id.startswith("our")}


@given(histories())
def test_ticks_and_restarts_between_incidents_change_nothing(revisions):
    storm, ticket_ms, summaries, time_ms = Storm(), {}, {}, START_MS
    for one in revisions:
        for tick_ms in [*range(time_ms, one.time_ms, 70_000), time_ms := one.time_ms]:
            ticket_ms |= storm.advance(tick_ms, TWO)
        if one.id not in ticket_ms and storm.offer(one, one.time_ms, TWO) is None:
            ticket_ms[one.id] = one.time_ms
        summaries |= {told.id: told.revision for told in storm.changed_summaries()}
        storm = msgspec.json.decode(msgspec.json.encode(storm), type=Storm)
    at_once = apply_limit(revisions, TWO, time_ms)
    assert (ticket_ms, summaries) == (at_once.ticket_ms, {one.id: one.revision for one in at_once.summaries})
