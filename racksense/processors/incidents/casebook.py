"""One cluster's incidents as records: making, changing and publishing them."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from racksense.config.rules import Thresholds
from racksense.inventory import Inventory
from racksense.processors.incidents.advice import with_way_out
from racksense.processors.incidents.cases import MAX_EVIDENCE, Case, incident_id
from racksense.processors.incidents.faults import AT_ONCE_MS, Explanation, Fault
from racksense.processors.incidents.feeds import Bank
from racksense.processors.incidents.holds import Holds
from racksense.processors.incidents.jobs import JobBook
from racksense.processors.incidents.repeats import Repeats
from racksense.processors.incidents.topology import Topology
from racksense.processors.rule_kinds import INFLICTING
from racksense.processors.rulebook import Rulebook
from racksense.processors.state import State
from racksense.schemas.findings import Incident, Roster, Signal
from racksense.schemas.jobs import Job
from racksense.schemas.nodes import is_named_by_uuid, is_on_one_host
from racksense.times import span

_EARLIER_KEPT = 5
_NEWS_SHOWN = 5
_FORMER_KEPT = 32
# A reboot or a return that lasts this long is told, since a person may have ended the ticket meanwhile.
_LASTING_SECONDS = 1800


class ClusterState(State):
    rosters: dict[str, Roster] = {}
    banks: dict[str, Bank] = {}
    faults: dict[str, Fault] = {}
    cases: dict[str, Case] = {}  # open, or resolved and still able to reopen
    past: dict[str, list[str]] = {}  # node -> its last few incidents, newest first
    # By GPU: the signals that it still had when it was replaced or retired, in case it turns up elsewhere.
    taken_out: dict[str, list[Signal]] = {}
    timers: list[tuple[int, str, str]] = []  # a heap of (time, what to do, fault key or incident id)
    holds_due_ms: int | None = None
    now_ms: int = 0

    def start_timer(self, delay_seconds: float, task: str, subject: str) -> None:
        self.set_timer(self.now_ms + round(delay_seconds * 1000), task, subject)

    def set_timer(self, time_ms: int, task: str, subject: str) -> None:
        heapq.heappush(self.timers, (time_ms, task, subject))


@dataclass
class Sitting:
    """The run's circumstances during one report, and the revisions that it brings about."""

    run: str
    rulebook: Rulebook
    inventory: Inventory
    holds: Holds
    jobs: JobBook
    incidents: list[Incident] = field(default_factory=list)


def age(case: Case) -> tuple[int, str]:
    return case.opened_ms, case.id


def _origin(case: Case) -> Signal | None:
    """The one device that has inflicted the trouble from its start without suffering it, if there is one."""
    origins = [
        signal
        for signal in case.signals.values()
        if signal.rule in INFLICTING
        and signal.cause == case.cause
        and f"{signal.device} {INFLICTING[signal.rule]}" not in case.signals
    ]
    return origins[0] if len(origins) == 1 and origins[0].onset_ms <= case.since_ms + AT_ONCE_MS else None


class Casebook:
    def __init__(self, cluster: str, state: ClusterState, sitting: Sitting, topology: Topology) -> None:
        self._cluster = cluster
        self._state = state
        self._sitting = sitting
        self._topology = topology
        self.open: dict[str, Case] = {
            id: case for id, case in state.cases.items() if case.resolved_ms is None
        }
        self._listed = {case.explanation: case for case in self.open.values() if not case.is_remnant}
        self._resolved: dict[Explanation, dict[str, Case]] = {}  # by each explanation that would reopen them
        for case in state.cases.values():
            self._list_resolved(case)

    def limits(self, device: str, source: str) -> Thresholds:
        model = self._topology.gpus(device, source)[0].model if device.startswith("gpu/") else None
        return self._sitting.rulebook.thresholds(self._cluster, source, model)

    def limits_of(self, case: Case) -> Thresholds:
        first = next(iter(case.signals.values()))
        return self.limits(first.device, first.source)

    def open_cases(self) -> list[Case]:
        return sorted(self.open.values(), key=age)

    def open_case(self, explanation: Explanation) -> Case | None:
        return self._listed.get(explanation)

    def resolved_case(self, explanations: Iterable[Explanation], raised_ms: int) -> Case | None:
        """The last incident with one of these explanations, if it may go on."""
        for explanation in explanations:
            cases = self._resolved.get(explanation, {}).values()
            last = max(cases, key=lambda case: (case.resolved_ms, case.id), default=None)
            if last and self._may_go_on(last, raised_ms):
                return last
        return None

    def reopen(self, case: Case, explanation: Explanation) -> None:
        self._unlist(case)
        case.returns = case.returns + 1 if case.resolution == "recovered" else 0
        case.resolved_ms = case.resolution = case.acknowledged_by = case.left_by = None
        case.signals, case.severity, case.told_needs, case.repeats = {}, "warning", [], Repeats()
        case.ending, case.needs_are_due, case.review_ms = "recovered", False, None
        self.open[case.id] = case
        self.rename(case, explanation)

    def new_case(
        self, fault: Fault, explanation: Explanation, parent: str, *, is_remnant: bool = False
    ) -> Case:
        first = min(fault.signals.values(), key=lambda signal: (signal.state == "onset", signal.time_ms))
        new_id = incident_id(self._sitting.run, first, parent)
        # A fault that an operator cleared may be raised again with its old onset.
        while new_id in self._state.cases or new_id in self._state.past.get(explanation.at, ()):
            new_id = incident_id(self._sitting.run, first, new_id)
        case = Case(new_id, *explanation, fault.onset_ms, self._state.now_ms, left_by=parent or None)
        self._state.cases[new_id] = self.open[new_id] = case
        self.rename(case, explanation, is_remnant=is_remnant)
        return case

    def rename(self, case: Case, explanation: Explanation, *, is_remnant: bool = False) -> None:
        self._unlist(case)
        if explanation != case.explanation:
            self._remember(case, [case.explanation])
        case.cause, case.at = explanation
        case.is_remnant = is_remnant
        if not is_remnant:
            self._listed[explanation] = case
        case.earlier = [id for id in self._state.past.get(case.at, []) if id != case.id][:_EARLIER_KEPT]
        self._state.past[case.at] = [case.id, *case.earlier]

    def take_in(self, case: Case, faults: Iterable[Fault]) -> None:
        for fault in faults:
            case.admit(fault)
            self.count(case, fault, is_return=False)
            for signal in fault.signals.values():
                self.add_evidence(case, signal)

    def count(self, case: Case, fault: Fault, *, is_return: bool) -> None:
        """The fault has begun in it. A person who ended the ticket must hear of that, but not of a reboot."""
        case.faults_taken += not case.is_downtime(fault)
        if is_return or case.is_downtime(fault):
            self._state.start_timer(_LASTING_SECONDS, "it lasts", fault.key)

    def tell_if_lasting(self, case: Case, fault: Fault) -> None:
        since_ms = self._state.now_ms - _LASTING_SECONDS * 1000
        if not fault.is_raised or (fault.raised_ms or 0) > since_ms:
            return
        if case.is_downtime(fault):
            case.faults_taken += 1
            if not case.news:  # A host's dead links make one note with its silence.
                self._state.start_timer(self._wait_seconds(), "tell", case.id)
            case.news.append(f"{fault.device} has not come back within {span(_LASTING_SECONDS)}")
        elif case.repeats.is_untold(since_ms):
            self.tell_of_repeats(case)

    def add_evidence(self, case: Case, signal: Signal, *, was_raised: bool = False) -> None:
        had_news = bool(case.news)
        case.record(signal, was_raised=was_raised)
        # A storm of signals makes one update, not one each.
        if case.news and not had_news:
            self._state.start_timer(self._wait_seconds(), "tell", case.id)
        if case.repeats.latest and case.repeats.due_ms is None:
            soon_ms = self._state.now_ms + round(self._wait_seconds() * 1000)
            case.repeats.due_ms = max(soon_ms, case.repeats.paused_until_ms)
            self._state.set_timer(case.repeats.due_ms, "tell of repeats", case.id)
        if signal.needs and signal.needs not in case.told_needs and not case.needs_are_due:
            # A pause between two jobs is no news.
            case.needs_are_due = True
            delay_seconds = (
                self._wait_seconds() if signal.state == "raised" else self.limits_of(case).recovery_seconds
            )
            self._state.start_timer(delay_seconds, "tell of needs", case.id)

    def fire(self, task: str, case: Case) -> None:
        """One of the timers that it has started."""
        if task == "forget":
            self._forget(case)
        elif task == "review jobs":
            self._review_jobs(case)
        elif case.resolved_ms is None:
            tasks: dict[str, Callable[[Case], None]] = {
                "tell": self.tell,
                "tell of repeats": self._tell_of_repeats_if_due,
                "tell of needs": self._tell_of_needs,
                "tell of jobs": self._tell_of_jobs,
            }
            tasks[task](case)

    def tell(self, case: Case, headline: str = "") -> None:
        if case.news or headline:
            self.publish(case, "update", f"{headline} {self._new_evidence(case)}".strip())

    def tell_of_repeats(self, case: Case) -> None:
        if note := case.repeats.take_note(self._state.now_ms):
            self.tell(case, note)

    def _tell_of_repeats_if_due(self, case: Case) -> None:
        if case.repeats.due_ms is not None and case.repeats.due_ms <= self._state.now_ms:
            self.tell_of_repeats(case)

    def _tell_of_needs(self, case: Case) -> None:
        case.needs_are_due = False
        if untold := [needs for needs in case.needs if needs not in case.told_needs]:
            case.told_needs = [*case.told_needs, *untold][-_FORMER_KEPT:]
            self.tell(case, " ".join(with_way_out(untold, case.at)))

    def take_job(self, case: Case, job: Job) -> None:
        """Many jobs' news makes one update, and a long incident has ever fewer."""
        if not case.exposure.is_due and any(host in case.exposure.hosts for host in job.hosts):
            case.exposure.is_due = True
            self._state.start_timer(self._wait_seconds(), "review jobs", case.id)

    def _review_jobs(self, case: Case) -> None:
        exposure = case.exposure
        exposure.is_due = False
        if case.resolved_ms is None:
            had_news = bool(exposure.news)
            exposure.review(self._sitting.jobs, case.cause)
            if exposure.news and not had_news:
                pause_ms = max(0, exposure.paused_until_ms - self._state.now_ms)
                self._state.start_timer(pause_ms / 1000, "tell of jobs", case.id)

    def _tell_of_jobs(self, case: Case) -> None:
        if case.exposure.news and self._state.now_ms >= case.exposure.paused_until_ms:
            case.exposure.pause(self._state.now_ms)
            self.publish(case, "update", self._new_evidence(case) or "Its jobs have changed.")

    def tell_last_of_jobs(self, case: Case) -> None:
        """At the end of a recording, also what was not worth an update."""
        case.exposure.review(self._sitting.jobs, case.cause)
        if case.exposure.is_outdated:
            self.publish(case, "update", "Its jobs have changed.")

    def resolve(self, case: Case, resolution: str, change: str) -> None:
        self._unlist(case)
        del self.open[case.id]
        case.resolved_ms, case.resolution, case.faults = self._state.now_ms, resolution, {}
        self.publish(case, "resolve", f"{change} {case.repeats.take_note(self._state.now_ms)}".strip())
        leading = (each for each in case.signals.values() if case.is_about(each.cause, each.device))
        if is_on_one_host(case.at):
            self._remember(case, (Explanation(signal.cause, signal.device) for signal in leading))
        else:
            case.former = []
        # It is kept for days, and may have had a signal from every host.
        case.signals = dict(islice(case.signals.items(), MAX_EVIDENCE))
        self._list_resolved(case)
        self._state.set_timer(self._forget_ms(case), "forget", case.id)

    def _forget(self, case: Case) -> None:
        if case.resolved_ms is None:
            return
        if (forget_ms := self._forget_ms(case)) > self._state.now_ms:
            self._state.set_timer(forget_ms, "forget", case.id)
        else:
            del self._state.cases[case.id]
            self._unlist(case)

    def publish(self, case: Case, action: str, change: str) -> None:
        incident = case.publish(
            self._sitting.run, self._cluster, action, change, self._state.now_ms, self._topology
        )
        if (origin := _origin(case)) and origin.device != case.at:
            incident.culprit, incident.host = origin.device, origin.source
            incident.summary += f", caused by {self._topology.place(origin.device, origin.source)}"
        case.exposure.publish(incident, self._sitting.jobs)
        self._sitting.incidents.append(incident)

    @staticmethod
    def _new_evidence(case: Case) -> str:
        more = len(case.news) - _NEWS_SHOWN
        news = "; ".join(case.news[:_NEWS_SHOWN]) + (f"; and {more} more" if more > 0 else "")
        return f"New evidence: {news.removesuffix('.')}." if news else ""

    @staticmethod
    def _remember(case: Case, explanations: Iterable[Explanation]) -> None:
        on_host = (each for each in explanations if is_on_one_host(each.at))
        case.former = list(dict.fromkeys([*case.former, *on_host]))[-_FORMER_KEPT:]

    def _list_resolved(self, case: Case) -> None:
        if case.resolved_ms is not None and case.resolution != "duplicate" and not case.is_remnant:
            for explanation in (*case.former, case.explanation):
                self._resolved.setdefault(explanation, {})[case.id] = case

    def _unlist(self, case: Case) -> None:
        if self._listed.get(case.explanation) is case:
            del self._listed[case.explanation]
        for explanation in (*case.former, case.explanation):
            if self._resolved.get(explanation, {}).pop(case.id, None) and not self._resolved[explanation]:
                del self._resolved[explanation]

    def _may_go_on(self, case: Case, time_ms: int) -> bool:
        if (
            case.resolved_ms is None
            or time_ms - case.resolved_ms > self.limits_of(case).reopen_seconds * 1000
        ):
            return False
        may_turn_up = case.resolution in ("replaced", "retired") and is_named_by_uuid(case.at)
        return case.resolution in ("recovered", "dismissed") or may_turn_up

    def _forget_ms(self, case: Case) -> int:
        """A fault that is still waiting for its incident may yet reopen it."""
        assert case.resolved_ms is not None
        limits = self.limits_of(case)
        waits_seconds = limits.correlation_wait_seconds + limits.brief_silence_seconds + limits.crowd_seconds
        return case.resolved_ms + round((limits.reopen_seconds + waits_seconds + 1) * 1000)

    def _wait_seconds(self) -> float:
        return self._sitting.rulebook.thresholds(self._cluster).correlation_wait_seconds
