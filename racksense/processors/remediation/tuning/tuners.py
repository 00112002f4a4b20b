"""The tuners of one cluster's leaves, and their dealings with its book of actions."""

from collections.abc import Mapping

from racksense.config.tuning import Tuning
from racksense.processors.remediation.actions import ActionBook, Proposal
from racksense.processors.remediation.tuning.knobs import Traffic, knobs_of
from racksense.processors.remediation.tuning.leaf import Asked, LeafState, LeafTuner
from racksense.processors.remediation.tuning.search import Step
from racksense.processors.state import State
from racksense.schemas.actions import Action

# A probe on a leaf that has fallen silent stops holding up the others after this long.
_PROBE_TURN_MS = 3_600_000


class TunersState(State):
    leaves: dict[str, LeafState] = {}
    probing: str | None = None
    probing_since_ms: int = 0


class Tuners:
    def __init__(self, state: TunersState, config: Tuning, book: ActionBook) -> None:
        self._state = state
        self._config = config
        self._knobs = knobs_of(config)
        self._book = book

    def see(self, leaf: str, traffic: Traffic, now_ms: int, incidents: Mapping[str, str]) -> None:
        """`incidents` has, for each kind of action, the open incident that it would answer."""
        if not (self._knobs and self._config.covers(leaf)):
            return
        tuner, target = self._tuner(leaf), f"leaf/{leaf}"
        state, under_way = tuner.state, self._book.under_way(target)
        if traffic.start_ms < state.settled_ms or (under_way and under_way.state != "proposed"):
            return
        step = tuner.wanted(traffic)
        # A probe that fails would start an open incident's recovery afresh.
        if step and step.purpose == "probe" and (incidents or not self._may_probe(leaf, step, now_ms)):
            step = None
        if under_way:
            if not state.asked or not step or not _same(step, state.asked.step):
                self._book.withdraw(under_way, "the traffic has changed", now_ms)
            return
        if step is None:
            if state.asked and state.searches[state.asked.step.kind].is_calm(traffic, self._config):
                state.asked = None
            return
        if state.asked and _same(step, state.asked.step) and self._book.mode(step.kind) == "advise":
            return  # Advice is given once.
        value, previous = tuner.value(step.kind, step.rung), tuner.value(step.kind)
        proposal = Proposal(
            step.kind, target, value, previous, step.reason, incidents.get(step.kind), step.undoes
        )
        if action := self._book.propose(proposal, now_ms):
            state.asked = Asked(step, action.id, traffic)
            if step.purpose == "probe":
                self._state.probing, self._state.probing_since_ms = leaf, now_ms

    def learn(self, action: Action) -> None:
        kind, _, leaf = action.target.partition("/")
        if kind == "leaf" and leaf in self._state.leaves:
            self._tuner(leaf).learn(action)

    def _tuner(self, leaf: str) -> LeafTuner:
        return LeafTuner(self._state.leaves.setdefault(leaf, LeafState()), self._knobs, self._config)

    def _may_probe(self, leaf: str, step: Step, now_ms: int) -> bool:
        """One leaf at a time: a probe can slow a whole job, which would mislead a probe elsewhere."""
        if self._book.mode(step.kind) == "advise":
            return False  # Nobody would be there to roll it back.
        state = self._state
        if state.probing is None or state.probing == leaf or now_ms - state.probing_since_ms > _PROBE_TURN_MS:
            return True
        other = state.leaves[state.probing]
        return not (other.asked or other.trial)


def _same(one: Step, other: Step) -> bool:
    return (one.kind, one.purpose) == (other.kind, other.purpose)
