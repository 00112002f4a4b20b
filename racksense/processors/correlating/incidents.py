"""Which incident each fault of a cluster belongs to: opening, widening, merging and ending them."""

import heapq

from msgspec.structs import replace

from racksense.processors.causes import GRADUAL, SHAREABLE, URGENT
from racksense.processors.correlating.casebook import Casebook, ClusterState, Sitting, age
from racksense.processors.correlating.cases import Case
from racksense.processors.correlating.faults import Explanation, Fault, Faults, fault_key
from racksense.processors.correlating.feeds import Feeds
from racksense.processors.correlating.topology import Topology
from racksense.schemas.control import Command
from racksense.schemas.findings import BankLoad, Roster, Signal
from racksense.schemas.jobs import Job

__all__ = ["ClusterIncidents", "ClusterState", "Sitting"]

_ENDINGS = {
    "recovered": "Healthy again.",
    "replaced": "The part was replaced.",
    "retired": "The part was retired.",
    "dismissed": "Cleared by an operator.",
}
# When a shared cause is over, so many leftovers get incidents of their own. With more, it is not over.
_LEFTOVERS = 3


class ClusterIncidents:
    def __init__(self, name: str, state: ClusterState, sitting: Sitting) -> None:
        self._name = name
        self._state = state
        self._sitting = sitting
        self._index()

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
            self._book.tell(case)
            self._book.tell_last_of_jobs(case)

    def open_cases(self) -> list[Case]:
        return [case for case in self._state.cases.values() if case.resolved_ms is None]

    def add_note(self, case: Case, text: str) -> None:
        """Publish an update whose change is this text, which becomes a work note on the ticket."""
        self._book.publish(case, "update", text)

    def obey(self, command: Command) -> None:
        if command.verb == "acknowledge":
            case = self._state.cases.get(command.target.removeprefix("incident/"))
            if case and case.resolved_ms is None and case.acknowledged_by != command.issued_by:
                case.acknowledged_by = command.issued_by
                self.add_note(case, f"Acknowledged by {command.issued_by}. {command.note[:1000]}".strip())
        elif command.verb in ("clear", "retire"):
            state = "dismissed" if command.verb == "clear" else "retired"
            self._take_all(self._feeds().end(command.target, state, self._state.now_ms))

    def take_inventory(self) -> None:
        for fault in self._state.faults.values():
            fault.groups = []
        self._index()
        self.review_holds()

    def take_roster(self, roster: Roster) -> None:
        self.topology.take(roster)
        for slot in roster.gpus or ():
            # Until a sample names it, a GPU that the kernel log tells of goes by its PCI address.
            fault = self.faults.by_key.get(fault_key("gpu_fault", f"gpu/{roster.host}/{slot.pci_address}"))
            if fault and fault.device != f"gpu/{slot.id}":
                self._move(fault, f"gpu/{slot.id}")

    def take_job(self, job: Job) -> None:
        for case in self.open_cases():
            self._book.take_job(case, job)

    def take_load(self, load: BankLoad) -> None:
        self._take_all(self._feeds().take_load(load, self._state.now_ms))

    def take_signal(self, signal: Signal) -> None:
        fault = self.faults.by_key.get(fault_key(signal.cause, signal.device))
        if fault is None:
            if signal.state not in ("onset", "raised"):
                return
            fault = Fault(
                signal.device, signal.cause, signal.source, signal.onset_ms, also_on=signal.also_affects
            )
            self.faults.add(fault)
            self._review_hold(fault)
        if signal.state == "recovered":
            self._assign(fault)  # If it was over before its wait was, it still did happen.

        if signal.state in ("onset", "raised", "cleared"):
            fault.signals[signal.rule] = signal
        else:
            fault.signals.pop(signal.rule, None)
        case = self._state.cases.get(fault.incident or "")
        if case:
            self._book.add_evidence(case, signal)
        elif signal.state == "raised" and fault.raised_ms is None:
            self._await(fault)
        if not fault.signals:
            self.faults.remove(fault)
        if all(each.state == "onset" for each in fault.signals.values()):
            fault.incident = fault.raised_ms = None
            if case:
                del case.faults[fault.key]
                self._review(case, signal.state if signal.state in _ENDINGS else "recovered")
        if signal.cause == "host_silent" and self._state.banks:
            self._take_all(self._feeds().take_silence(signal.source, self._state.now_ms))

    def review_holds(self) -> None:
        """Faults that are no longer held wait like new ones, so that they are grouped."""
        state = self._state
        for fault in state.faults.values():
            self._review_hold(fault)
        due_ms = self._sitting.holds.next_change_ms(state.now_ms)
        if due_ms is not None and due_ms != state.holds_due_ms:
            state.holds_due_ms = due_ms
            heapq.heappush(state.timers, (due_ms, "a hold changes", ""))

    def _index(self) -> None:
        self.topology = Topology(self._name, self._sitting.inventory, self._state.rosters)
        self.faults = Faults(self._state.faults, self.topology)
        self._book = Casebook(self._name, self._state, self._sitting, self.topology)

    def _feeds(self) -> Feeds:
        limits = self._sitting.rulebook.thresholds(self._name)
        return Feeds(self._state.banks, self._sitting.inventory, self.faults, limits)

    def _take_all(self, signals: list[Signal]) -> None:
        for signal in signals:
            self.take_signal(signal)

    def _review_hold(self, fault: Fault) -> None:
        held = fault.incident is None and self._sitting.holds.covers(fault, self._state.now_ms)
        if held != fault.held:
            self.faults.remove(fault, keep=True)
            fault.held, fault.raised_ms = held, None
            self.faults.add(fault)
            if fault.is_raised:
                self._await(fault)

    def _await(self, fault: Fault) -> None:
        """It has been raised, and gets its incident once related signals have had their time."""
        if fault.held:
            return
        fault.raised_ms = self._state.now_ms
        if fault.cause in URGENT:
            self._assign(fault)
        else:
            wait_seconds = self._book.limits(fault.device, fault.source).correlation_wait_seconds
            may_be_shared = fault.cause in SHAREABLE and not (
                fault.cause in GRADUAL and self.faults.is_alone(fault)
            )
            self._state.start_timer(wait_seconds if may_be_shared else 0, "assign", fault.key)

    def _move(self, fault: Fault, device: str) -> None:
        old_key, old_device = fault.key, fault.device
        self.faults.remove(fault)
        fault.device, fault.groups = device, []
        fault.signals = {rule: replace(signal, device=device) for rule, signal in fault.signals.items()}
        self.faults.add(fault)
        if case := self._state.cases.get(fault.incident or ""):
            del case.faults[old_key]
            case.signals = {key: each for key, each in case.signals.items() if each.device != old_device}
            case.admit(fault)
            if case.at == old_device:
                self._book.rename(case, Explanation(case.cause, device))
                self.add_note(case, f"The GPU is {device}.")
        else:
            self._await(fault)

    def _fire(self, time_ms: int, task: str, subject: str) -> None:
        self._state.now_ms = max(self._state.now_ms, time_ms)
        fault, case = self.faults.by_key.get(subject), self._state.cases.get(subject)
        if task == "assign" and fault:
            self._assign(fault)
        elif task == "tell" and case:
            self._book.tell(case)
        elif task == "review jobs" and case:
            self._book.review_jobs(case)
        elif task == "tell of jobs" and case:
            self._book.tell_of_jobs(case)
        elif task == "forget" and case:
            self._book.forget(case)
        elif task == "a hold changes":
            self.review_holds()

    def _assign(self, fault: Fault, parent: str = "") -> None:
        """Give a fault that awaits one, and all others with the same explanation, their one incident."""
        if fault.incident or fault.raised_ms is None:
            return
        book, explanation = self._book, self._explain(fault)
        if case := book.open_case(explanation):
            fault.incident, case.faults[fault.key] = case.id, None
            for signal in fault.signals.values():
                book.add_evidence(case, signal)
            return

        related = [
            other
            for other in self.faults.raised_around(explanation.at)
            if other is not fault and self._explain(other) == explanation
        ]
        # Only an incident that this explanation covers whole may be widened or merged.
        keys = {other.key for other in related}
        owners = [self._state.cases[id] for id in dict.fromkeys(other.incident for other in related) if id]
        narrower = sorted((owner for owner in owners if owner.faults.keys() <= keys), key=age)
        if narrower:
            case, action = narrower[0], "update"
            change = f"Now explained by {explanation.cause} at {explanation.at}."
            book.rename(case, explanation)
        elif case := book.reopen(explanation, fault.raised_ms):
            action, change = "reopen", "The fault is back."
        else:
            case, action, change = book.new_case(fault, explanation, parent), "open", "Opened."

        absorbed = {owner.id for owner in narrower[1:]}
        for member in (fault, *related):
            if member.incident is None or member.incident in absorbed:
                case.admit(member)
        book.publish(case, action, change)
        for duplicate in narrower[1:]:
            duplicate.duplicate_of = case.id
            book.resolve(duplicate, "duplicate", f"Merged into {case.id}, which has the same cause.")

    def _review(self, case: Case, ending: str) -> None:
        """One of its faults has ended. Is the incident over?"""
        explanations = set()
        for fault in (self.faults.by_key[key] for key in case.faults):
            if not fault.is_raised:
                return
            explanations.add(self._explain(fault))
            if case.explanation in explanations or len(explanations) > _LEFTOVERS:
                return
        if (
            len(explanations) == 1
            and (left := min(explanations)).at == case.at
            and not self._book.open_case(left)
        ):
            self._book.rename(case, left)
            self.add_note(case, f"What remains is {left.cause}.")
            return
        # What is left has outlived the shared cause.
        leftovers = [self.faults.by_key[key] for key in case.faults]
        more = " What remains has an incident of its own." if leftovers else ""
        self._book.resolve(case, ending, _ENDINGS[ending] + more)
        for fault in leftovers:
            fault.incident, fault.raised_ms = None, self._state.now_ms
            self._review_hold(fault)
        for fault in leftovers:
            self._assign(fault, parent=case.id)

    def _explain(self, fault: Fault) -> Explanation:
        return self.faults.explain(fault, self._sitting.rulebook.thresholds(self._name))
