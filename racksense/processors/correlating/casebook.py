"""One cluster's incidents as records: making, changing and publishing them."""

import heapq
from dataclasses import dataclass, field

from racksense.config.rules import Thresholds
from racksense.inventory import Inventory
from racksense.processors.causes import INFLICTING
from racksense.processors.correlating.cases import Case, incident_id
from racksense.processors.correlating.faults import AT_ONCE_MS, Explanation, Fault
from racksense.processors.correlating.feeds import Bank
from racksense.processors.correlating.holds import Holds
from racksense.processors.correlating.jobs import JobBook
from racksense.processors.correlating.topology import Topology
from racksense.processors.rulebook import Rulebook
from racksense.processors.state import State
from racksense.schemas.findings import Incident, Roster, Signal
from racksense.schemas.jobs import Job

_EARLIER_KEPT = 5
_NEWS_SHOWN = 5


class ClusterState(State):
    rosters: dict[str, Roster] = {}
    banks: dict[str, Bank] = {}
    faults: dict[str, Fault] = {}
    cases: dict[str, Case] = {}  # open, or resolved and still able to reopen
    past: dict[str, list[str]] = {}  # node -> its last few incidents, newest first
    timers: list[tuple[int, str, str]] = []  # a heap of (time, what to do, fault key or incident id)
    holds_due_ms: int | None = None
    now_ms: int = 0

    def start_timer(self, delay_seconds: float, task: str, subject: str) -> None:
        heapq.heappush(self.timers, (self.now_ms + round(delay_seconds * 1000), task, subject))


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
        # Of two with one explanation, an open one counts, and else the one that ended last.
        order = sorted(
            state.cases.values(), key=lambda case: (case.resolved_ms is None, case.resolved_ms or 0)
        )
        self._latest = {case.explanation: case for case in order if case.resolution != "duplicate"}

    def limits(self, device: str, source: str) -> Thresholds:
        model = self._topology.gpus(device, source)[0].model if device.startswith("gpu/") else None
        return self._sitting.rulebook.thresholds(self._cluster, source, model)

    def open_case(self, explanation: Explanation) -> Case | None:
        case = self._latest.get(explanation)
        return case if case and case.resolved_ms is None else None

    def reopen(self, explanation: Explanation, raised_ms: int) -> Case | None:
        """The last incident with this explanation, emptied, if it may go on."""
        case = self._latest.get(explanation)
        if case is None or not self._may_go_on(case, raised_ms):
            return None
        case.resolved_ms = case.resolution = case.acknowledged_by = None
        case.signals, case.severity = {}, "warning"
        return case

    def new_case(self, fault: Fault, explanation: Explanation, parent: str) -> Case:
        first = min(fault.signals.values(), key=lambda signal: (signal.state == "onset", signal.time_ms))
        new_id = incident_id(self._sitting.run, first, parent)
        # A fault that an operator cleared may be raised again with its old onset.
        while new_id in self._state.cases or new_id in self._state.past.get(explanation.at, ()):
            new_id = incident_id(self._sitting.run, first, new_id)
        case = self._state.cases[new_id] = Case(new_id, *explanation, fault.onset_ms, self._state.now_ms)
        self.rename(case, explanation)
        return case

    def rename(self, case: Case, explanation: Explanation) -> None:
        self._unlist(case)
        case.cause, case.at = explanation
        self._latest[explanation] = case
        case.earlier = [id for id in self._state.past.get(case.at, []) if id != case.id][:_EARLIER_KEPT]
        self._state.past[case.at] = [case.id, *case.earlier]

    def add_evidence(self, case: Case, signal: Signal) -> None:
        severity = case.severity
        if not (news := case.record(signal)):
            return
        case.news.append(news)
        if case.severity != severity:
            self.tell(case, "Now critical. ")
        elif len(case.news) == 1:
            # A storm of signals makes one update, not one each.
            self._state.start_timer(self._wait_seconds(), "tell", case.id)

    def tell(self, case: Case, headline: str = "") -> None:
        if case.news:
            self.publish(case, "update", headline + self._new_evidence(case))

    def take_job(self, case: Case, job: Job) -> None:
        """Many jobs' news makes one update, and a long incident has ever fewer."""
        if not case.exposure.is_due and any(host in case.exposure.hosts for host in job.hosts):
            case.exposure.is_due = True
            self._state.start_timer(self._wait_seconds(), "review jobs", case.id)

    def review_jobs(self, case: Case) -> None:
        exposure = case.exposure
        exposure.is_due = False
        if case.resolved_ms is None:
            had_news = bool(exposure.news)
            exposure.review(self._sitting.jobs, case.cause)
            if exposure.news and not had_news:
                pause_ms = max(0, exposure.paused_until_ms - self._state.now_ms)
                self._state.start_timer(pause_ms / 1000, "tell of jobs", case.id)

    def tell_of_jobs(self, case: Case) -> None:
        if case.exposure.news and self._state.now_ms >= case.exposure.paused_until_ms:
            case.exposure.pause(self._state.now_ms)
            self.publish(case, "update", self._new_evidence(case) or "Its jobs have changed.")

    def tell_last_of_jobs(self, case: Case) -> None:
        """At the end of a recording, also what was not worth an update."""
        case.exposure.review(self._sitting.jobs, case.cause)
        if case.exposure.is_outdated:
            self.publish(case, "update", "Its jobs have changed.")

    def resolve(self, case: Case, resolution: str, change: str) -> None:
        case.resolved_ms, case.resolution, case.faults = self._state.now_ms, resolution, {}
        if resolution == "duplicate":
            self._unlist(case)
        self.publish(case, "resolve", change)
        self._state.start_timer(self._reopen_seconds(case) + self._wait_seconds() + 1, "forget", case.id)

    def forget(self, case: Case) -> None:
        """Unless it has reopened, or a fault that is still waiting might reopen it."""
        if not self._may_go_on(case, self._state.now_ms - round(self._wait_seconds() * 1000)):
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
        return f"New evidence: {news}." if news else ""

    def _unlist(self, case: Case) -> None:
        if self._latest.get(case.explanation) is case:
            del self._latest[case.explanation]

    def _may_go_on(self, case: Case, time_ms: int) -> bool:
        if case.resolved_ms is None:
            return True
        is_recent = time_ms - case.resolved_ms <= self._reopen_seconds(case) * 1000
        return is_recent and case.resolution in ("recovered", "dismissed")

    def _wait_seconds(self) -> float:
        return self._sitting.rulebook.thresholds(self._cluster).correlation_wait_seconds

    def _reopen_seconds(self, case: Case) -> float:
        first = next(iter(case.signals.values()))
        return self.limits(first.device, first.source).reopen_seconds
