"""One leaf's tuners. They take turns, and each step is judged before the next is taken."""

from collections.abc import Sequence

from racksense.config.tuning import Tuning
from racksense.processors.remediation.tuning.knobs import Knob, Traffic
from racksense.processors.remediation.tuning.search import Purpose, Search, Step
from racksense.processors.state import State
from racksense.schemas.actions import UNFINISHED, Action

# Trouble varies from one sample to the next; only this much more of it is the step's doing.
_WORSE_FACTOR = 2


class Asked(State):
    """A step that has become an action."""

    step: Step
    action: str
    before: Traffic


class Trial(State):
    """A step that has been taken, and has yet to prove itself."""

    asked: Asked
    from_rung: int
    harm: str = ""


class LeafState(State):
    searches: dict[str, Search] = {}  # by kind
    asked: Asked | None = None
    trial: Trial | None = None
    settled_ms: int = 0  # traffic from before this says nothing about the present settings


class LeafTuner:
    def __init__(self, state: LeafState, knobs: Sequence[Knob], config: Tuning) -> None:
        self.state = state
        self._knobs = {knob.kind: knob for knob in knobs}
        self._config = config
        for knob in knobs:
            ladder, search = [knob.value(0), knob.value(1)], state.searches.get(knob.kind)
            if search is None or search.ladder != ladder:
                state.searches[knob.kind] = Search(ladder)
                self._forget(knob.kind)
        for kind in state.searches.keys() - self._knobs.keys():
            self._forget(kind)

    def value(self, kind: str, rung: int | None = None) -> str:
        return self._knobs[kind].value(self.state.searches[kind].rung if rung is None else rung)

    def wanted(self, traffic: Traffic) -> Step | None:
        """The step that it would take now, having seen this too."""
        state, config = self.state, self._config
        searches = [(knob, state.searches[kind]) for kind, knob in self._knobs.items()]
        if traffic.gigabits < config.loaded_gigabits:
            state.trial = None
            for _, search in searches:
                search.troubled_in_a_row = 0
                search.start_watching_afresh()
            return None
        for knob, search in searches:
            search.see(traffic, knob, config)
        free = [(knob, search) for knob, search in searches if search.held_until_ms <= traffic.end_ms]
        if state.trial and (step := self._judge(state.trial, traffic)):
            return step if state.searches[step.kind].held_until_ms <= traffic.end_ms else None
        steps = [search.cure(traffic, knob, config) for knob, search in free]
        if not state.trial and not any(search.troubled_in_a_row for _, search in searches):
            steps += [search.probe(traffic, knob, config) for knob, search in free]
        return next(filter(None, steps), None)

    def learn(self, action: Action) -> None:
        """Of a new revision of any action on this leaf, its own or a person's."""
        state, config = self.state, self._config
        if action.kind not in self._knobs or action.state in (*UNFINISHED, "advised"):
            return
        knob, search = self._knobs[action.kind], state.searches[action.kind]
        asked = state.asked if state.asked and state.asked.action == action.id else None
        hold_seconds = 0.0
        if asked:
            state.asked = None
        if action.state == "done":
            state.trial = None
            if asked:
                search.took(asked.step, action.id, knob.trouble(asked.before) or 0)
                if not asked.step.undoes:
                    state.trial = Trial(asked, search.rung)
            if not asked or asked.step.purpose == "abandon":
                hold_seconds, search.troubled_at, search.episode = config.hold_seconds, None, None
            search.rung = knob.rung(action.value)
            state.settled_ms = action.time_ms + int(config.settle_seconds * 1000)
            for each in state.searches.values():
                each.start_watching_afresh()
        elif action.state == "rejected":
            hold_seconds, state.trial = config.hold_seconds, None
        elif action.state != "withdrawn":
            hold_seconds = config.calm_seconds if action.undoes else config.retry_seconds
        search.held_until_ms = max(search.held_until_ms, action.time_ms + int(hold_seconds * 1000))

    def _judge(self, trial: Trial, traffic: Traffic) -> Step | None:
        """A cure is judged by the first traffic after it, and a probe by all until calm is certain."""
        step, search = trial.asked.step, self.state.searches[trial.asked.step.kind]
        trial.harm = trial.harm or self._harm(step, trial.asked.before, traffic)
        if step.purpose == "probe" and self._knobs[step.kind].trouble(traffic) is None:
            trial.harm = trial.harm or "the last step's effect can't be seen"
        if trial.harm:
            back: Purpose = "retreat" if step.purpose == "probe" else "abandon"
            reason = f"rolling back, since {trial.harm}"
            return Step(step.kind, trial.from_rung, back, reason, trial.asked.action)
        if step.purpose == "cure" or search.is_calm(traffic, self._config):
            self.state.trial = None
        return None

    def _harm(self, step: Step, before: Traffic, after: Traffic) -> str:
        # A cure may uncover the other trouble, which is then the other tuner's to cure.
        for knob in self._knobs.values() if step.purpose == "probe" else [self._knobs[step.kind]]:
            was, now = knob.trouble(before) or 0, knob.trouble(after) or 0
            if now >= (1 if was < 1 else _WORSE_FACTOR * was):
                return f"the last step brought {'more ' * (was >= 1)}{knob.symptom}"
        lost_percent = 100 * (1 - after.gigabits / before.gigabits)
        if lost_percent > self._config.worse_percent:
            return f"throughput fell by {lost_percent:.0f} % after the last step"
        return ""

    def _forget(self, kind: str) -> None:
        state = self.state
        if state.asked and state.asked.step.kind == kind:
            state.asked = None
        if state.trial and state.trial.asked.step.kind == kind:
            state.trial = None
