"""A short, seeded part of the fault suite."""

import pytest
from msgspec.structs import replace

from benchmarks.chaos import checks, decks
from benchmarks.chaos.rig import open_rig
from benchmarks.chaos.runs import replay_run
from racksense.schemas.telemetry import LIVE, Telemetry
from racksense.sinks.servicenow import TicketDesk
from racksense.sinks.servicenow.standin import StandIn
from tests.timeline import Timeline


def test_a_dozen_faults_lose_nothing_and_planted_losses_are_found(kafka, tmp_path):
    with open_rig(tmp_path, kafka) as rig:
        result = replay_run(rig, decks.SHORT, seed=1, hosts=8, fleet_seconds=1800, seconds=12)
    print("Faults that struck:", dict(result.struck))
    assert {kind: cases for kind, cases in result.failures.items() if cases} == {}
    assert {"kill -9 of worker", "kill -9 of history", "kill -9 of tickets"} <= (+result.struck).keys()
    assert result.figures["incidents"] >= 10


def test_the_agents_check_finds_a_hole_and_a_spooled_message_that_never_came():
    def messages(*marks):
        return [Telemetry(LIVE, "c1", "n01", epoch, sequence, []) for epoch, sequence in marks]

    arrived = messages((1, 0), (1, 2), (2, 0))
    assert checks.lost_by_agent(arrived, spooled=messages((2, 0), (2, 1))) == [(1, 1), (2, 1)]


@pytest.fixture(scope="module")
def relapse():
    """A fault that ends and returns, and its ticket after each of the three revisions."""
    revisions = (
        Timeline().gpu(0, 1000, ecc_dbe_volatile=lambda at: int(at < 100 or at >= 900)).play().incidents
    )
    tickets = []
    with StandIn() as standin, TicketDesk(standin.config(), None) as desk:
        for revision in revisions:
            desk.accept([replace(revision, deliverable=True)])
            desk.reconcile()
            tickets += standin.tickets()
    return revisions, tickets


def ticket_failures(revisions, ticket, ended_at=None):
    id, ended = revisions[0].id, {ticket["number"]: ended_at} if ended_at else {}
    check = checks.TicketCheck({id: True}, {id: id}, revisions, [], ended)
    return {kind for kind, cases in check.failures([ticket]).items() if cases}


@pytest.mark.parametrize(
    ("damage", "failures"),
    [
        ({}, set()),
        ({"urgency": "9"}, {"tickets behind their incident"}),
        ({"short_description": "Something else"}, {"tickets behind their incident"}),
        ({"correlation_display": ""}, {"tickets behind their incident"}),
        ({"work_notes": ["Again", "Again"]}, {"work notes repeated"}),
        ({"correlation_id": "rs-other"}, {"tickets lost", "tickets for no fault"}),
    ],
)
def test_the_tickets_check_finds_a_wrong_field(relapse, damage, failures):
    revisions, tickets = relapse
    assert ticket_failures(revisions, tickets[-1] | damage) == failures


def test_a_persons_ending_excuses_a_ticket_only_until_the_fault_returns(relapse):
    revisions, (_, resolved, _) = relapse
    assert ticket_failures(revisions, resolved, ended_at=3) == set()
    assert "tickets lost" in ticket_failures(revisions, resolved, ended_at=1)


def test_findings_may_be_repeated_but_not_changed_or_left_out(relapse):
    first, *rest = revisions = relapse[0]
    assert checks.differing(revisions * 2, revisions) == checks.contradicting(revisions * 2) == []
    assert len(checks.differing(rest, revisions)) == 1
    assert len(checks.contradicting([*revisions, replace(first, time_ms=first.time_ms + 1)])) == 1
