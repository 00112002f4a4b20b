"""The supervisor's proposals in one cluster, and the ticket that an approved one brings about."""

import shlex

from racksense.processors.actions import ActionBook, Proposal
from racksense.processors.correlating.cases import Case
from racksense.processors.correlating.causes import AT_RISK, NO_WEAR
from racksense.processors.correlating.faults import fault_key
from racksense.processors.correlating.incidents import ClusterIncidents
from racksense.schemas.actions import Action, parse_offer
from racksense.schemas.control import Command
from racksense.schemas.findings import Signal

_ENDINGS = {"clear": "dismissed", "retire": "retired"}


class Proposals:
    """A ticket is an incident's copy, so an approved `ticket` is a signal like any other."""

    def __init__(self, cluster: str, book: ActionBook, incidents: ClusterIncidents) -> None:
        self._cluster = cluster
        self._book = book
        self._incidents = incidents

    def obey(self, command: Command) -> None:
        if command.verb in _ENDINGS:
            if fault := self._incidents.faults.by_key.get(fault_key(AT_RISK, command.target)):
                self._signal(command.target, _ENDINGS[command.verb], command.time_ms, fault.onset_ms)
        elif command.verb == "propose":
            offer = parse_offer(command.target, command.value)
            if offer and offer.cluster == self._cluster:
                proposal = Proposal(offer.kind, command.target, offer.value, None, offer.reason)
                self._book.offer(proposal, command.time_ms, offer.lasts_ms, offer.seen_ms)

    def open_ticket(self, action: Action) -> None:
        """One cause, one ticket: where the host has an open incident, that one's ticket is told instead."""
        technician = f" Best-suited technician: {action.value}." if action.value else ""
        approval = ": ".join(filter(None, (f"Approved by {action.changed_by}", action.note)))
        if case := self.case_of(action.target):
            self._incidents.add_note(case, f"This host is at risk.{technician} {approval}. {action.reason}")
            self._book.finish(action, "added to the ticket of its open incident", case.id)
            return
        advice = (
            f"Inspect the host, and then run `racksense clear {shlex.quote(action.target)}`."
            f"{technician} {approval}."
        )
        self._signal(action.target, "raised", action.time_ms, action.time_ms, action.reason, advice)
        incident = self._incidents.faults.by_key[fault_key(AT_RISK, action.target)].incident
        held = "its incident opens once the host is neither silenced nor declared down"
        self._book.finish(action, "its incident is open" if incident else held, incident)

    def case_of(self, target: str) -> Case | None:
        """An open incident that says something of the host's own hardware."""
        host_of, host = self._incidents.topology.host_of, target.removeprefix("host/")
        for case in self._incidents.open_cases():
            source = next(iter(case.signals.values())).source
            if case.cause not in NO_WEAR and host_of(case.at, source) == host:
                return case
        return None

    def _signal(
        self, device: str, state: str, time_ms: int, onset_ms: int, text: str = "", advice: str = ""
    ) -> None:
        where = self._cluster, device.removeprefix("host/"), device
        self._incidents.take_signal(
            Signal(time_ms, *where, AT_RISK, AT_RISK, state, "warning", onset_ms, text, advice)
        )
