"""Incidents that 0.1.0 left open go on as the same tickets."""

import json
import lzma
from pathlib import Path

from racksense.processors.pipeline import Pipeline, PipelineState
from racksense.processors.state import load_state
from tests.released.open_incidents import inputs
from tests.timeline import Outcome


def test_they_end_as_they_would_have_and_nothing_else_opens():
    with lzma.open(Path(__file__).with_name("open-incidents-0.1.0.json.xz")) as file:
        stored = json.load(file)
    state = bytes.fromhex(stored["state"])
    assert state[0] == 1
    pipeline = Pipeline(load_state(state, PipelineState), "test")
    outcome = Outcome([output for record in inputs()[1] for output in pipeline.feed(record)])

    assert {each.action for each in outcome.incidents} == {"update", "resolve"}
    first, last = (
        {each.id: each for each in order} for order in (outcome.incidents[::-1], outcome.incidents)
    )
    assert {id: each.revision - 1 for id, each in first.items()} == {
        id: told[2] for id, told in stored["open"].items()
    }
    assert sorted((each.cause, each.culprit, each.action) for each in last.values()) == [
        ("gpu_fault", "gpu/worn-0", "update"),  # The two resets before the upgrade still count.
        ("gpu_lost", "host/fallen", "resolve"),
        ("gpu_memory", "gpu/memory-0", "resolve"),
        ("gpu_overheat", "gpu/idle-0", "resolve"),
        ("host_silent", "cluster/c2", "resolve"),
    ]
    assert [usable for _, usable in outcome.usable("memory-0")] == [False, True]
