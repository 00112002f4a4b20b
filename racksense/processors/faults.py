"""The faults of one cluster, and which cause and culprit explain each."""

from bisect import bisect_left, insort
from collections import defaultdict
from typing import NamedTuple

from racksense.config.rules import Thresholds
from racksense.processors.causes import CAUSES, SHARINGS, kind_of
from racksense.processors.state import State
from racksense.processors.topology import Topology
from racksense.schemas.findings import Signal


class Fault(State):
    """The signals of one cause on one device."""

    device: str
    cause: str
    source: str
    onset_ms: int
    signals: dict[str, Signal] = {}  # the latest of each rule
    incident: str | None = None
    # When its first signal was raised; None while it is only an onset.
    raised_ms: int | None = None

    @property
    def key(self) -> str:
        return fault_key(self.cause, self.device)

    @property
    def is_raised(self) -> bool:
        return any(signal.state == "raised" for signal in self.signals.values())


class Explanation(NamedTuple):
    cause: str
    culprit: str


def fault_key(cause: str, device: str) -> str:
    return f"{cause} {device}"


class Faults:
    def __init__(self, faults: dict[str, Fault], topology: Topology) -> None:
        self.by_key = faults
        self._topology = topology
        # (cause, group) -> the onsets and keys of the faults within the group, in order. Counting
        # peers must stay cheap when ten thousand hosts fall silent together.
        self._within: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        for fault in faults.values():
            self.add(fault)

    def add(self, fault: Fault) -> None:
        self.by_key[fault.key] = fault
        for group in self.groups(fault):
            insort(self._within[fault.cause, group], (fault.onset_ms, fault.key))

    def remove(self, fault: Fault) -> None:
        del self.by_key[fault.key]
        for group in self.groups(fault):
            entries = self._within[fault.cause, group]
            del entries[bisect_left(entries, (fault.onset_ms, fault.key))]
            if not entries:
                del self._within[fault.cause, group]

    def groups(self, fault: Fault) -> list[str]:
        return self._topology.groups(fault.device, fault.source)

    def explain(self, fault: Fault, limits: Thresholds) -> Explanation:
        """A fault that accounts for this one; else the group that most of its peers share; else itself."""
        for group in reversed(self.groups(fault)):
            for name, cause in CAUSES.items():
                if fault.cause in cause.explains:
                    root = self.by_key.get(fault_key(name, group))
                    if root and root.raised_ms is not None:
                        return self.explain(root, limits)

        best, covered = Explanation(fault.cause, fault.device), 1
        window_ms = int(limits.correlation_window_seconds * 1000)
        for group in self.groups(fault):
            for sharing in SHARINGS:
                if (sharing.symptom, sharing.member, sharing.group) != (
                    fault.cause,
                    kind_of(fault.device),
                    kind_of(group),
                ):
                    continue
                entries = self._within[fault.cause, group]
                peers = bisect_left(entries, (fault.onset_ms + window_ms + 1,)) - bisect_left(
                    entries, (fault.onset_ms - window_ms,)
                )
                most = peers * 100 > self._topology.size(group, sharing.member) * limits.shared_cause_percent
                # A wider group wins only by explaining more.
                if most and peers >= sharing.at_least and peers > covered:
                    best, covered = Explanation(sharing.cause, group), peers
        return best

    def raised_within(self, group: str) -> list[Fault]:
        """Every fault in the group that may belong to an incident, oldest first."""
        entries = sorted(entry for cause in CAUSES for entry in self._within.get((cause, group), ()))
        return [fault for _, key in entries if (fault := self.by_key[key]).raised_ms is not None]
