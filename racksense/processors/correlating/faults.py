"""The faults of one cluster, and what explains each."""

from bisect import bisect_left, insort
from collections import defaultdict
from itertools import chain
from typing import NamedTuple

from racksense.config.rules import Thresholds
from racksense.processors.causes import (
    EXPLAINED_BY,
    SHARINGS,
    SPILL_GROUPS,
    SPILLS,
    SPREADING,
    Sharing,
    kind_of,
)
from racksense.processors.correlating.topology import Topology
from racksense.processors.state import State
from racksense.schemas.findings import Signal


class Fault(State):
    """The signals of one cause on one device."""

    device: str
    cause: str
    source: str
    onset_ms: int
    groups: list[str] = []
    also_on: list[str] = []  # other devices that it lies with, as the second end of a swap
    signals: dict[str, Signal] = {}  # the latest of each rule
    incident: str | None = None
    # When its first signal was raised; None while it is only an onset.
    raised_ms: int | None = None
    held: bool = False  # by a declaration or a silence; it then neither gets an incident nor explains one

    @property
    def key(self) -> str:
        return fault_key(self.cause, self.device)

    @property
    def is_raised(self) -> bool:
        return any(signal.state == "raised" for signal in self.signals.values())


class Explanation(NamedTuple):
    cause: str
    at: str  # a node of the topology


def fault_key(cause: str, device: str) -> str:
    return f"{cause} {device}"


_SHARINGS: dict[tuple[str, str], list[Sharing]] = defaultdict(list)
for _sharing in SHARINGS:
    _SHARINGS[_sharing.symptom, _sharing.group].append(_sharing)

# Onsets so close count as one moment, since devices are not read together.
AT_ONCE_MS = 60_000
# More are only counted: to look into each would be too slow in a storm.
_FEW_PEERS = 32

Onsets = list[tuple[int, str]]  # with the faults' keys, in order


class Faults:
    def __init__(self, faults: dict[str, Fault], topology: Topology) -> None:
        self.by_key = faults
        self._topology = topology
        # group -> cause -> kind of device -> onsets. Counting peers must stay cheap when ten thousand hosts
        # fall silent together.
        self._within: dict[str, dict[str, dict[str, Onsets]]] = {}
        self._also_on: dict[str, Fault] = {}  # by the key that it would have on that other device
        for fault in faults.values():
            self.add(fault)

    def add(self, fault: Fault) -> None:
        fault.groups = fault.groups or self._topology.groups(fault.device, fault.source)
        self.by_key[fault.key] = fault
        for device in fault.also_on:
            self._also_on[fault_key(fault.cause, device)] = fault
        for group in () if fault.held else fault.groups:
            by_kind = self._within.setdefault(group, {}).setdefault(fault.cause, {})
            insort(by_kind.setdefault(kind_of(fault.device), []), (fault.onset_ms, fault.key))

    def remove(self, fault: Fault, keep: bool = False) -> None:
        """With `keep`, only from the groups, so that it can be changed and added again."""
        if not keep:
            del self.by_key[fault.key]
        for device in fault.also_on:
            self._also_on.pop(fault_key(fault.cause, device), None)
        for group in () if fault.held else fault.groups:
            onsets = self._within[group][fault.cause][kind_of(fault.device)]
            del onsets[bisect_left(onsets, (fault.onset_ms, fault.key))]
            if not any(any(by_kind.values()) for by_kind in self._within[group].values()):
                del self._within[group]

    def explain(self, fault: Fault, limits: Thresholds) -> Explanation:
        """Another cause that accounts for it; else the group that its peers share; else itself."""
        if other := self._other_cause(fault, limits):
            return other
        best, covered = Explanation(fault.cause, fault.device), 1
        for group in fault.groups[1:]:
            shared = self._shared(fault, group, limits)
            # A wider group wins only by explaining more.
            if shared and shared[1] > covered:
                best, covered = Explanation(shared[0], group), shared[1]
        direct = self.by_key.get(fault_key(best.cause, best.at))
        if direct and direct is not fault and direct.raised_ms is not None:
            return self.explain(direct, limits)
        spiller = self._spiller(fault, best)
        return self.explain(spiller, limits) if spiller else best

    def raised_around(self, node: str) -> list[Fault]:
        """Every fault that the node might explain: those within it, and those that it might spill on."""
        around = self._topology.groups(node, "")[1:] if kind_of(node) in ("nic", "link") else ()
        return self.raised_within(next((group for group in around if kind_of(group) in SPILL_GROUPS), node))

    def raised_within(self, group: str) -> list[Fault]:
        """Every fault in the group that may belong to an incident, oldest first."""
        causes = self._within.get(group, {}).values()
        entries = sorted(entry for by_kind in causes for onsets in by_kind.values() for entry in onsets)
        return [fault for _, key in entries if (fault := self.by_key[key]).raised_ms is not None]

    def _of(self, cause: str, group: str) -> dict[str, Onsets]:
        return self._within.get(group, {}).get(cause, {})

    def _other_cause(self, fault: Fault, limits: Thresholds) -> Explanation | None:
        causes = [cause for cause in EXPLAINED_BY.get(fault.cause, ()) if self._is_present(cause, fault)]
        for group in (*reversed(fault.groups), *self._topology.partners(fault.device)) if causes else ():
            for cause in causes:
                if root := self._root(fault, cause, group, limits):
                    return root
        return None

    def _is_present(self, cause: str, near: Fault) -> bool:
        return any(self._of(cause, near.groups[-1]).values())

    def _root(self, fault: Fault, cause: str, group: str, limits: Thresholds) -> Explanation | None:
        """What explains the group's faults of that cause, if it reaches as far as this fault."""
        key = fault_key(cause, group)
        direct = self.by_key.get(key) or self._also_on.get(key)
        typical = (
            self.by_key[onsets[len(onsets) // 2][1]] for onsets in self._of(cause, group).values() if onsets
        )
        for root in [direct] if direct else typical:
            came_first = root.onset_ms <= fault.onset_ms + limits.correlation_window_seconds * 1000
            if root.raised_ms is None or not (came_first or fault.device in (root.device, *root.also_on)):
                continue
            # What has a working spare fails through this root only as the load shifts, not later.
            spares = self._topology.spares(root.device, fault.groups)
            has_spare = any(fault_key(cause, spare) not in self.by_key for spare in spares)
            if has_spare and abs(fault.onset_ms - root.onset_ms) > AT_ONCE_MS:
                continue
            explanation = self.explain(root, limits)
            if direct or explanation.at in fault.groups:
                return explanation
        return None

    def _spiller(self, fault: Fault, otherwise: Explanation) -> Fault | None:
        """A neighbour's fault that began with this symptom, if that has gone no further than a spill."""
        spill = SPILLS.get(fault.cause)
        if spill is None or kind_of(fault.device) != spill.member:
            return None
        for group in fault.groups:
            if kind_of(group) not in spill.groups or otherwise.at not in (fault.device, group):
                continue
            felt = self._of(fault.cause, group).get(spill.member, ())
            for _, key in sorted(chain(*self._of(spill.cause, group).values())):
                root = self.by_key[key]
                own = fault_key(fault.cause, root.device)
                first_ms = next((onset_ms for onset_ms, each in felt if each != own), fault.onset_ms)
                # A switch port's rules are named after it.
                spills = any(rule.partition(" ")[0] in spill.rules for rule in root.signals)
                if spills and root.raised_ms is not None and abs(first_ms - root.onset_ms) <= AT_ONCE_MS:
                    return root
        return None

    def _shared(self, fault: Fault, group: str, limits: Thresholds) -> tuple[str, int] | None:
        """If the group is at fault: the cause, and how many faults that explains."""
        window_ms = int(limits.correlation_window_seconds * 1000)
        by_kind = self._of(fault.cause, group)

        def since(time_ms: int) -> int:
            return sum(
                len(onsets) - bisect_left(onsets, (time_ms - window_ms,)) for onsets in by_kind.values()
            )

        direct = self.by_key.get(fault_key(fault.cause, group))
        if direct and direct.raised_ms is not None and direct.onset_ms <= fault.onset_ms + window_ms:
            return fault.cause, since(direct.onset_ms)
        for sharing in _SHARINGS.get((fault.cause, kind_of(group)), ()):
            onsets, size = by_kind.get(sharing.member), self._topology.size(group, sharing.member)
            if onsets and fault.cause in SPREADING:
                onsets = self._without_bursts(onsets, fault)
            if not onsets or size is None:
                continue
            # While a shared fault lasts, those that begin later are part of it too.
            typical_ms = onsets[len(onsets) // 2][0]
            around_ms = typical_ms if fault.cause in SPREADING else min(fault.onset_ms, typical_ms)
            first = bisect_left(onsets, (around_ms - window_ms,))
            peers = bisect_left(onsets, (around_ms + window_ms + 1,)) - first
            if 1 < peers <= _FEW_PEERS and fault.cause not in SPREADING:
                # Those that another cause accounts for, such as a trip, say nothing of the group.
                keys = (key for _, key in onsets[first : first + peers])
                peers -= sum(bool(self._other_cause(self.by_key[key], limits)) for key in keys)
            heard = size * self._share_heard(group) if sharing.member == "gpu" else size
            most = peers >= sharing.at_least and peers * 100 > heard * limits.shared_cause_percent
            is_enough = sharing.enough is not None and peers >= sharing.enough
            if is_enough or (most and self._is_spread(onsets, sharing, size, limits)):
                return sharing.cause or sharing.symptom, since(around_ms)
        return None

    def _without_bursts(self, onsets: Onsets, fault: Fault) -> Onsets:
        """What began well after the fault counts once it is raised: a busy fabric is full of brief onsets."""
        later = bisect_left(onsets, (fault.onset_ms + AT_ONCE_MS,))
        # They are raised in about the order of their onsets.
        end = bisect_left(onsets, True, later, key=lambda onset: self.by_key[onset[1]].raised_ms is None)
        return onsets if end == len(onsets) else onsets[:end]

    def _share_heard(self, group: str) -> float:
        """Of its hosts. A silent host's GPUs can't show a symptom, so they don't count against one."""
        hosts, silent = (
            self._topology.size(group, "host"),
            len(self._of("host_silent", group).get("host", ())),
        )
        return 1 - silent / hosts if hosts and silent < hosts else 1

    def _is_spread(self, onsets: Onsets, sharing: Sharing, size: int, limits: Thresholds) -> bool:
        """False if the faults are really those of one smaller group, and a few strays."""
        for _, key in (onsets[0], onsets[len(onsets) // 2], onsets[-1]):
            for part in self.by_key[key].groups[1:]:
                inside = len(self._of(sharing.symptom, part).get(sharing.member, ()))
                part_size = self._topology.size(part, sharing.member) or size
                is_candidate = (
                    (sharing.symptom, kind_of(part)) in _SHARINGS and inside >= 2 and part_size < size
                )
                if (
                    is_candidate
                    and (len(onsets) - inside) * 200 <= (size - part_size) * limits.shared_cause_percent
                ):
                    return False
        return True

    def is_alone(self, fault: Fault) -> bool:
        return sum(map(len, self._of(fault.cause, fault.groups[-1]).values())) == 1
