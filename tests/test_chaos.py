"""A short, seeded part of the fault suite."""

from benchmarks.chaos import checks, decks
from benchmarks.chaos.rig import open_rig
from benchmarks.chaos.runs import replay_run
from racksense.schemas.telemetry import LIVE, Telemetry


def test_a_dozen_faults_lose_nothing_and_planted_losses_are_found(kafka, tmp_path):
    with open_rig(tmp_path, kafka) as rig:
        result = replay_run(rig, decks.SHORT, seed=1, hosts=8, fleet_seconds=1800, seconds=12)
    assert {kind: cases for kind, cases in result.failures.items() if cases} == {}
    assert {"kill -9 of worker", "kill -9 of history", "kill -9 of tickets"} <= (+result.struck).keys()
    assert result.figures["incidents"] >= 10


def test_the_agents_check_finds_a_hole_and_a_spooled_message_that_never_came():
    def messages(*marks):
        return [Telemetry(LIVE, "c1", "n01", epoch, sequence, []) for epoch, sequence in marks]

    arrived = messages((1, 0), (1, 2), (2, 0))
    assert checks.lost_by_agent(arrived, spooled=messages((2, 0), (2, 1))) == [(1, 1), (2, 1)]
