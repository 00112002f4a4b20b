"""One cluster's incidents: opening, widening, merging, resolving and reopening them."""

import heapq
from dataclasses import dataclass, field

from msgspec.structs import replace

from racksense.config.rules import Thresholds
from racksense.inventory import Inventory
from racksense.processors.cases import Case, incident_id
from racksense.processors.causes import SHAREABLE
from racksense.processors.faults import Explanation, Fault, Faults, fault_key
from racksense.processors.holds import Holds
from racksense.processors.rulebook import Rulebook
from racksense.processors.state import State
from racksense.processors.topology import Topology
from racksense.processors.turn import NEVER
from racksense.schemas.findings import Incident, Roster, Signal

_ENDINGS = {
    "recovered": "Healthy again.",
    "replaced": "The part was replaced.",
    "retired": "The part was retired.",
    "dismissed": "Cleared by an operator.",
}
_EARLIER_KEPT = 5
# When a shared cause is over, so many leftovers get incidents of their own. With more, it is not over.
_LEFTOVERS = 3
_NEWS_SHOWN = 5


class ClusterState(State):
    rosters: dict[str, Roster] = {}
    faults: dict[str, Fault] = {}
    cases: dict[str, Case] = {}  # open, or resolved and still able to reopen
    past: dict[str, list[str]] = {}  # culprit -> its last few incidents, newest first
    timers: list[tuple[int, str, str]] = []  # a heap of (time, what to do, fault key or incident id)
    now_ms: int = 0


@dataclass
class Sitting:
    """The run's circumstances during one report, and the revisions that it brings about."""

    run: str
    rulebook: Rulebook
    inventory: Inventory
    holds: Holds
    incidents: list[Incident] = field(default_factory=list)


class ClusterIncidents:
    def __init__(self, name: str, state: ClusterState, sitting: Sitting) -> None:
        self._name = name
        self._state = state
        self._sitting = sitting
        self._topology = Topology(name, sitting.inventory, state.rosters)
        self._faults = Faults(state.faults, self._topology)
        # The latest incident for each cause and culprit.
        self._latest = {case.explanation: case for case in sorted(state.cases.values(), key=_age)}

    def advance(self, time_ms: int) -> None:
        """Fire the timers before that time. One that falls on it waits for the signals of that moment."""
        state = self._state
        while state.timers and state.timers[0][0] < time_ms:
            self._fire(*heapq.heappop(state.timers))
        state.now_ms = max(state.now_ms, time_ms)

    def finish(self) -> None:
        """A recording has ended: nothing related will come, so nothing waits any longer."""
        timers, self._state.timers = sorted(self._state.timers), []
        for _, task, subject in timers:
            self._fire(self._state.now_ms, task, subject)
        for case in self.open_cases():
            if case.news:
                self._tell(case)

    def open_cases(self) -> list[Case]:
        return [case for case in self._state.cases.values() if case.resolved_ms is None]

    def add_note(self, case: Case, text: str) -> None:
        """Publish an update whose change is this text, which becomes a work note on the ticket."""
        self._publish(case, "update", text)

    def take_inventory(self) -> None:
        for fault in self._state.faults.values():
            fault.groups = []
        self._topology = Topology(self._name, self._sitting.inventory, self._state.rosters)
        self._faults = Faults(self._state.faults, self._topology)

    def take_roster(self, roster: Roster) -> None:
        self._topology.take(roster)
        for slot in roster.gpus or ():
            # Until a sample names it, a GPU that the kernel log tells of goes by its PCI address.
            fault = self._faults.by_key.get(fault_key("gpu_fault", f"gpu/{roster.host}/{slot.pci_address}"))
            if fault and fault.device != f"gpu/{slot.id}":
                self._move(fault, f"gpu/{slot.id}")

    def review_holds(self) -> None:
        for fault in self._state.faults.values():
            if fault.held:
                self._start_timer(self._wait_ms(fault), "assign", fault.key)

    def take_signal(self, signal: Signal) -> None:
        fault = self._faults.by_key.get(fault_key(signal.cause, signal.device))
        if fault is None:
            if signal.state not in ("onset", "raised"):
                return
            fault = Fault(signal.device, signal.cause, signal.source, signal.onset_ms)
            self._faults.add(fault)
        if signal.state == "recovered" and fault.incident is None and fault.raised_ms is not None:
            self._consider(fault)  # It was over before its wait was, but it did happen.

        if signal.state in ("onset", "raised", "cleared"):
            fault.signals[signal.rule] = signal
        else:
            fault.signals.pop(signal.rule, None)
        if fault.held and not fault.is_raised:
            fault.held, fault.raised_ms = False, None
        case = self._state.cases.get(fault.incident or "")
        if case:
            self._add_evidence(case, signal)
        elif signal.state == "raised" and fault.raised_ms is None:
            fault.raised_ms = self._state.now_ms
            self._start_timer(self._wait_ms(fault) if fault.cause in SHAREABLE else 0, "assign", fault.key)
        if not fault.signals:
            self._faults.remove(fault)
        if all(each.state == "onset" for each in fault.signals.values()):
            fault.incident = fault.raised_ms = None
            if case:
                del case.faults[fault.key]
                self._review(case, signal.state if signal.state in _ENDINGS else "recovered")

    def _move(self, fault: Fault, device: str) -> None:
        old_key, old_device = fault.key, fault.device
        self._faults.remove(fault)
        fault.device, fault.groups = device, []
        fault.signals = {rule: replace(signal, device=device) for rule, signal in fault.signals.items()}
        self._faults.add(fault)
        if case := self._state.cases.get(fault.incident or ""):
            del case.faults[old_key]
            case.faults[fault.key] = None
            case.signals = {
                key: signal for key, signal in case.signals.items() if signal.device != old_device
            }
            for signal in fault.signals.values():
                case.record(signal)
            if case.at == old_device:
                self._rename(case, Explanation(case.cause, device))
                self._publish(case, "update", f"The GPU is {device}.")
        else:
            self._start_timer(self._wait_ms(fault), "assign", fault.key)

    def _fire(self, time_ms: int, task: str, subject: str) -> None:
        state = self._state
        state.now_ms = max(state.now_ms, time_ms)
        fault, case = self._faults.by_key.get(subject), state.cases.get(subject)
        if task == "assign" and fault and fault.incident is None and fault.raised_ms is not None:
            self._consider(fault)
        elif task == "tell" and case and case.news:
            self._tell(case)
        elif task == "forget" and case and not self._may_go_on(case, state.now_ms - self._longest_wait_ms()):
            del state.cases[subject]
            if self._latest.get(case.explanation) is case:
                del self._latest[case.explanation]

    def _consider(self, fault: Fault, parent: str = "") -> None:
        end_ms, now_ms = self._sitting.holds.end_ms(fault), self._state.now_ms
        fault.held = end_ms > now_ms
        if not fault.held:
            self._assign(fault, parent)
        elif not fault.is_raised:
            fault.held, fault.raised_ms = False, None
        elif end_ms < NEVER:
            self._start_timer(end_ms - now_ms, "assign", fault.key)

    def _assign(self, fault: Fault, parent: str) -> None:
        """Give a fault, and all others with the same explanation, their one incident."""
        explanation = self._explain(fault)
        case = self._latest.get(explanation)
        if case and case.resolved_ms is None:
            self._join(case, fault)
            return

        related = [
            other
            for other in self._faults.raised_within(explanation.at)
            if other is not fault
            and (other.incident or self._sitting.holds.end_ms(other) <= self._state.now_ms)
            and self._explain(other) == explanation
        ]
        # Only an incident that this explanation covers whole may be widened or merged.
        keys = {other.key for other in related}
        owners = [self._state.cases[id] for id in dict.fromkeys(other.incident for other in related) if id]
        narrower = sorted((owner for owner in owners if owner.faults.keys() <= keys), key=_age)
        if narrower:
            case, action = narrower[0], "update"
            change = f"Now explained by {explanation.cause} at {explanation.at}."
            self._rename(case, explanation)
        elif case and self._may_go_on(case, fault.raised_ms or 0):
            action, change = "reopen", "The fault is back."
            case.resolved_ms = case.resolution = None
            case.signals, case.severity = {}, "warning"
        else:
            case, action, change = self._new_case(fault, explanation, parent), "open", "Opened."

        absorbed = {owner.id for owner in narrower[1:]}
        for member in (fault, *related):
            if member.incident is None or member.incident in absorbed:
                member.incident, member.held = case.id, False
                case.faults[member.key] = None
                for signal in member.signals.values():
                    case.record(signal)
        self._publish(case, action, change)
        for duplicate in narrower[1:]:
            duplicate.duplicate_of = case.id
            self._resolve(duplicate, "duplicate", f"Merged into {case.id}, which has the same cause.")

    def _new_case(self, fault: Fault, explanation: Explanation, parent: str) -> Case:
        first = min(
            (s for s in fault.signals.values() if s.state != "onset"), key=lambda s: s.time_ms, default=None
        )
        first = first or next(iter(fault.signals.values()))
        new_id = incident_id(self._sitting.run, first, parent)
        # A fault that an operator cleared may be raised again with its old onset.
        while new_id in self._state.cases or new_id in self._state.past.get(explanation.at, ()):
            new_id = incident_id(self._sitting.run, first, new_id)
        case = self._state.cases[new_id] = Case(new_id, *explanation, fault.onset_ms, self._state.now_ms)
        self._rename(case, explanation)
        return case

    def _rename(self, case: Case, explanation: Explanation) -> None:
        if self._latest.get(case.explanation) is case:
            del self._latest[case.explanation]
        case.cause, case.at = explanation
        self._latest[explanation] = case
        case.earlier = [id for id in self._state.past.get(case.at, []) if id != case.id][:_EARLIER_KEPT]
        self._state.past[case.at] = [case.id, *case.earlier]

    def _join(self, case: Case, fault: Fault) -> None:
        fault.incident = case.id
        case.faults[fault.key] = None
        for signal in fault.signals.values():
            self._add_evidence(case, signal)

    def _add_evidence(self, case: Case, signal: Signal) -> None:
        severity = case.severity
        if not (news := case.record(signal)):
            return
        case.news.append(news)
        if case.severity != severity:
            self._tell(case, "Now critical. ")
        elif len(case.news) == 1:
            # A storm of signals makes one update, not one each.
            self._start_timer(self._longest_wait_ms(), "tell", case.id)

    def _tell(self, case: Case, headline: str = "") -> None:
        more = len(case.news) - _NEWS_SHOWN
        news = "; ".join(case.news[:_NEWS_SHOWN]) + (f"; and {more} more" if more > 0 else "")
        self._publish(case, "update", f"{headline}New evidence: {news}.")

    def _review(self, case: Case, ending: str) -> None:
        """One of its faults has ended. Is the incident over?"""
        explanations = set()
        for fault in (self._faults.by_key[key] for key in case.faults):
            if not fault.is_raised:
                return
            explanations.add(self._explain(fault))
            if case.explanation in explanations or len(explanations) > _LEFTOVERS:
                return
        if len(explanations) == 1 and (left := min(explanations)).at == case.at and not self._is_open(left):
            self._rename(case, left)
            self._publish(case, "update", f"What remains is {left.cause}.")
            return
        # What is left has outlived the shared cause.
        leftovers = [self._faults.by_key[key] for key in case.faults]
        more = " What remains has an incident of its own." if leftovers else ""
        self._resolve(case, ending, _ENDINGS[ending] + more)
        for fault in leftovers:
            fault.incident, fault.raised_ms = None, self._state.now_ms
        for fault in leftovers:
            if fault.incident is None:
                self._consider(fault, parent=case.id)

    def _is_open(self, explanation: Explanation) -> bool:
        return explanation in self._latest and self._latest[explanation].resolved_ms is None

    def _resolve(self, case: Case, resolution: str, change: str) -> None:
        case.resolved_ms, case.resolution, case.faults = self._state.now_ms, resolution, {}
        self._publish(case, "resolve", change)
        self._start_timer(self._reopen_ms(case) + self._longest_wait_ms() + 1, "forget", case.id)

    def _may_go_on(self, case: Case, time_ms: int) -> bool:
        if case.resolved_ms is None:
            return True
        return case.resolution in (
            "recovered",
            "dismissed",
        ) and time_ms - case.resolved_ms <= self._reopen_ms(case)

    def _publish(self, case: Case, action: str, change: str) -> None:
        sitting = self._sitting
        sitting.incidents.append(
            case.publish(sitting.run, self._name, action, change, self._state.now_ms, self._topology)
        )

    def _start_timer(self, delay_ms: int, task: str, subject: str) -> None:
        heapq.heappush(self._state.timers, (self._state.now_ms + delay_ms, task, subject))

    def _explain(self, fault: Fault) -> Explanation:
        return self._faults.explain(fault, self._sitting.rulebook.thresholds(self._name))

    def _limits(self, device: str, source: str) -> Thresholds:
        model = self._topology.gpus(device, source)[0].model if device.startswith("gpu/") else None
        return self._sitting.rulebook.thresholds(self._name, source, model)

    def _wait_ms(self, fault: Fault) -> int:
        return int(self._limits(fault.device, fault.source).correlation_wait_seconds * 1000)

    def _longest_wait_ms(self) -> int:
        return int(self._sitting.rulebook.thresholds(self._name).correlation_wait_seconds * 1000)

    def _reopen_ms(self, case: Case) -> int:
        first = next(iter(case.signals.values()))
        return int(self._limits(first.device, first.source).reopen_seconds * 1000)


def _age(case: Case) -> tuple[int, str]:
    return case.opened_ms, case.id
