"""Tickets against labels. Both contestants are marked by this code alone."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from benchmarks.score.scenarios import SYMPTOMS, Label, Scenario, hosts_under

_LATE_SECONDS = 600  # after a fault's end, for which a ticket may still be put down to it


class Ticket(NamedTuple):
    """One opening or reopening, with the last diagnosis that it carried."""

    seconds: float
    cause: str
    culprit: str
    revised: bool = False  # it opened with another diagnosis
    merged: bool = False  # into another ticket, so that its own diagnosis earns nothing


@dataclass
class Tally:
    faults: int = 0
    found: int = 0
    right_culprit: int = 0
    right_at_once: int = 0  # by its first ticket, as that opened
    ticketed: int = 0  # faults with any ticket, whatever it says
    their_tickets: int = 0
    true_tickets: int = 0
    false_tickets: int = 0
    delays_seconds: list[float] = field(default_factory=list)

    def missed_targets(self) -> list[str]:
        met = {
            "precision": self.true_tickets >= 0.98 * (self.true_tickets + self.false_tickets),
            "recall": self.found >= 0.98 * self.faults,
            "right culprit": self.right_culprit >= 0.95 * self.found,
            "tickets per cause": self.their_tickets <= 1.05 * self.ticketed,
        }
        return [name for name, is_met in met.items() if not is_met]

    def cells(self) -> list[str]:
        delays = sorted(self.delays_seconds)
        return [
            _ratio(self.true_tickets, self.true_tickets + self.false_tickets),
            _ratio(self.found, self.faults),
            _ratio(self.right_culprit, self.found),
            _ratio(self.their_tickets, self.ticketed),
            f"{median(delays):.0f}" if delays else "-",
        ]


class Marks:
    def __init__(self) -> None:
        self.by_cause: defaultdict[str, Tally] = defaultdict(Tally)
        self.total = Tally()
        self.mistakes: list[str] = []

    def add(self, scenario: Scenario, tickets: list[Ticket]) -> None:
        theirs = {label: [] for label in scenario.labels}
        for ticket in tickets:
            label = max(scenario.labels, key=lambda label: _fit(ticket, label, scenario), default=None)
            fits = bool(label and _fit(ticket, label, scenario))
            is_true = fits and ticket.cause == label.cause
            if fits:
                theirs[label].append(ticket)
            else:
                self.mistakes.append(f"{scenario.name}: false alarm: {_words([ticket])}")
            for tally in (self.by_cause[ticket.cause], self.total):
                tally.true_tickets += is_true
                tally.false_tickets += not is_true
        for label, own in theirs.items():
            found = [ticket for ticket in own if ticket.cause == label.cause and not ticket.merged]
            named = [ticket for ticket in found if ticket.culprit in label.culprits]
            is_right = bool(named)
            is_right_at_once = is_right and own[0] in named and not own[0].revised
            count, start = len(own), label.injection.start_seconds
            for tally in (self.by_cause[label.cause], self.total):
                tally.faults += 1
                tally.found += bool(found)
                tally.right_culprit += is_right
                tally.right_at_once += is_right_at_once
                tally.ticketed += bool(own)
                tally.their_tickets += count
                tally.delays_seconds += [min(ticket.seconds for ticket in found) - start] if found else []
            if count != 1 or not is_right:
                fault = f"{label.kind} at {label.culprits[0]} from {start:.0f} s"
                self.mistakes.append(f"{scenario.name}: {fault}: {_words(own) or 'no ticket'}")


def _fit(ticket: Ticket, label: Label, scenario: Scenario) -> tuple[bool, bool, float] | tuple[()]:
    """Empty if the fault can't have brought about the ticket. Otherwise, greater is likelier."""
    fault, is_named = label.injection, ticket.culprit in label.culprits
    if not fault.start_seconds <= ticket.seconds <= fault.end_seconds + _LATE_SECONDS:
        return ()
    if ticket.cause != label.cause and ticket.cause not in SYMPTOMS.get(label.cause, ()):
        return ()
    is_another_gpu = (
        not is_named and ticket.culprit.startswith("gpu/") and label.culprits[0].startswith("gpu/")
    )
    if is_another_gpu or not hosts_under(scenario.plan, ticket.culprit) & label.hosts:
        return ()
    return ticket.cause == label.cause, is_named, fault.start_seconds


def _ratio(part: int, whole: int) -> str:
    return f"{part / whole:.3f}" if whole else "-"


def _words(tickets: list[Ticket]) -> str:
    return ", ".join(f"{each.cause} at {each.culprit} ({each.seconds:.0f} s)" for each in tickets)
