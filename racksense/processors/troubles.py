"""The life of one device's signals: onset, raised, cleared, recovered."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from racksense.processors.state import State

NO_CAUSE = ""


class Rule(NamedTuple):
    name: str
    cause: str  # NO_CAUSE: recorded, but not worth an incident
    severity: str
    reason: str | None = None  # what it adds to a GPU's status


class Finding(NamedTuple):
    """A rule that holds at this reading, or whose streak has begun."""

    rule: Rule
    onset_ms: int
    text: str
    mature: bool = True
    advice: str = ""


class Health(Enum):
    """What a reading with no findings says about a cause."""

    HEALTHY = "counts towards recovery"
    UNPROVEN = "stops the count without resetting it"
    UNKNOWN = "is passed over"


class Trouble(State):
    cause: str
    severity: str
    state: str
    onset_ms: int
    text: str
    advice: str = ""


class Recovery(State):
    healthy_ms: int = 0
    counted_to_ms: int | None = None


class Change(NamedTuple):
    rule: str
    state: str
    trouble: Trouble


class Troubles(State):
    by_rule: dict[str, Trouble] = {}
    recoveries: dict[str, Recovery] = {}

    def note(self, findings: Iterable[Finding]) -> list[Change]:
        """Start or raise what was found; leave every other rule as it is."""
        changes = []
        for rule, onset_ms, text, mature, advice in findings:
            self.recoveries.pop(rule.cause, None)
            known = self.by_rule.get(rule.name)
            if known is None or (mature and (known.state, known.advice) != ("raised", advice)):
                state = "raised" if mature else "onset"
                trouble = self.by_rule[rule.name] = Trouble(
                    rule.cause, rule.severity, state, onset_ms, text, advice
                )
                changes.append(Change(rule.name, state, trouble))
        return changes

    def clear_others(self, findings: Iterable[Finding]) -> list[Change]:
        """Clear what a full reading no longer finds."""
        found = {finding.rule.name: finding.mature for finding in findings}
        changes = []
        for rule, trouble in list(self.by_rule.items()):
            if trouble.state == "onset" and rule not in found:
                changes += self.end("lapsed", [rule])
            elif trouble.state == "raised" and not found.get(rule):
                trouble.state = "cleared"
                changes.append(Change(rule, "cleared", trouble))
                if trouble.cause == NO_CAUSE:
                    del self.by_rule[rule]
        return changes

    def recover(
        self,
        findings: Iterable[Finding],
        health: Mapping[str, Health],
        time_ms: int,
        gap_ms: int,
        recovery_seconds: float,
    ) -> list[Change]:
        """Count a reading towards each cause's recovery. A cause that `health` omits is healthy."""
        changes = []
        troubled = {finding.rule.cause for finding in findings}
        for cause in sorted({trouble.cause for trouble in self.by_rule.values()} - troubled):
            recovery = self.recoveries.setdefault(cause, Recovery())
            verdict = health.get(cause, Health.HEALTHY)
            if verdict is Health.UNPROVEN:
                recovery.counted_to_ms = None
            elif verdict is Health.HEALTHY:
                if recovery.counted_to_ms is not None and time_ms - recovery.counted_to_ms <= gap_ms:
                    recovery.healthy_ms += time_ms - recovery.counted_to_ms
                recovery.counted_to_ms = time_ms
                if recovery.healthy_ms >= recovery_seconds * 1000:
                    rules = [rule for rule, trouble in self.by_rule.items() if trouble.cause == cause]
                    changes += self.end("recovered", rules)
                    del self.recoveries[cause]
        return changes

    def lapse_onsets(self) -> list[Change]:
        return self.end("lapsed", [rule for rule, known in self.by_rule.items() if known.state == "onset"])

    def end(self, state: str, rules: Iterable[str] | None = None) -> list[Change]:
        """End these rules' troubles, or all."""
        ending = [rule for rule in (self.by_rule if rules is None else rules) if rule in self.by_rule]
        return [Change(rule, state, self.by_rule.pop(rule)) for rule in ending]
