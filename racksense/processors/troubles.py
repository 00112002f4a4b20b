"""The life of one device's signals: onset, raised, cleared, recovered."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from racksense.processors.state import State
from racksense.schemas.findings import Signal

NO_CAUSE = ""

_NOTABLE_SLOWDOWN_CHANGE = 10
# Metrics of one device may come at different moments.
_FRESH_MS = 120_000


class Rule(NamedTuple):
    name: str
    cause: str  # NO_CAUSE: recorded, but not worth an incident
    severity: str
    reason: str | None = None  # what it adds to a GPU's status
    metrics: tuple[str, ...] = ()  # recovery counts only while the device reports one of these


class Finding(State):
    """A rule that holds at this reading, or whose streak has begun."""

    rule: Rule
    onset_ms: int
    text: str
    mature: bool = True
    advice: str = ""
    slowdown_percent: float | None = None
    # Where the trouble lies, if not with the device that shows it; then any others that it touches.
    devices: tuple[str, ...] = ()

    def name_after(self, part: str) -> None:
        """Several parts, of several sources, may speak of one device."""
        self.rule = self.rule._replace(name=f"{self.rule.name} {part}")
        self.text = f"{part}: {self.text}"

    def says_more_than(self, earlier: "Finding") -> bool:
        slowed_by = abs((self.slowdown_percent or 0) - (earlier.slowdown_percent or 0))
        return self.advice != earlier.advice or slowed_by >= _NOTABLE_SLOWDOWN_CHANGE


class Trouble(State):
    finding: Finding
    state: str
    device: str
    measured_ms: int = 0


class Recovery(State):
    healthy_ms: int = 0
    counted_to_ms: int | None = None


class Change(NamedTuple):
    finding: Finding
    state: str
    device: str

    def signal(self, time_ms: int, cluster: str, source: str) -> Signal:
        finding = self.finding
        return Signal(
            time_ms=time_ms,
            cluster=cluster,
            source=source,
            device=self.device,
            rule=finding.rule.name,
            cause=finding.rule.cause,
            state=self.state,
            severity=finding.rule.severity,
            onset_ms=finding.onset_ms,
            text=finding.text[:1000],
            advice=finding.advice[:1000],
            slowdown_percent=finding.slowdown_percent,
            also_affects=list(finding.devices[1:]),
        )


class Troubles(State):
    by_rule: dict[str, Trouble] = {}
    recoveries: dict[str, Recovery] = {}

    def note(self, device: str, findings: Iterable[Finding]) -> list[Change]:
        """Start or raise what was found; leave every other rule as it is."""
        changes = []
        for finding in findings:
            self.recoveries.pop(finding.rule.cause, None)
            known = self.by_rule.get(finding.rule.name)
            if known is None or (
                finding.mature and (known.state != "raised" or finding.says_more_than(known.finding))
            ):
                # A trouble stays with the device that it began on, even if the inventory changes.
                where = known.device if known else finding.devices[0] if finding.devices else device
                state = "raised" if finding.mature else "onset"
                self.by_rule[finding.rule.name] = Trouble(finding, state, where)
                changes.append(Change(finding, state, where))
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
                changes.append(Change(trouble.finding, "cleared", trouble.device))
                if trouble.finding.rule.cause == NO_CAUSE:
                    del self.by_rule[rule]
        return changes

    def recover(
        self,
        findings: Iterable[Finding],
        sample: object,
        unproven: Collection[str],
        time_ms: int,
        recovery_seconds: float,
    ) -> list[Change]:
        """Count a reading towards each cause's recovery. For `unproven` causes the count pauses."""
        changes = []
        troubled, unmeasured = {finding.rule.cause for finding in findings}, set()
        for trouble in self.by_rule.values():
            rule = trouble.finding.rule
            if not rule.metrics or any(getattr(sample, metric, None) is not None for metric in rule.metrics):
                trouble.measured_ms = time_ms
            elif time_ms - trouble.measured_ms > _FRESH_MS:
                unmeasured.add(rule.cause)
        for cause in sorted({trouble.finding.rule.cause for trouble in self.by_rule.values()} - troubled):
            recovery = self.recoveries.setdefault(cause, Recovery())
            if cause in unproven:
                recovery.counted_to_ms = None
            elif cause not in unmeasured:
                if recovery.counted_to_ms is not None:
                    recovery.healthy_ms += time_ms - recovery.counted_to_ms
                recovery.counted_to_ms = time_ms
                if recovery.healthy_ms >= recovery_seconds * 1000:
                    changes += self.end("recovered", self.rules_of(cause))
                    del self.recoveries[cause]
        return changes

    def rules_of(self, cause: str) -> list[str]:
        return [rule for rule, trouble in self.by_rule.items() if trouble.finding.rule.cause == cause]

    def lapse_onsets(self) -> list[Change]:
        return self.end("lapsed", [rule for rule, known in self.by_rule.items() if known.state == "onset"])

    def end(self, state: str, rules: Iterable[str] | None = None) -> list[Change]:
        """End these rules' troubles, or all. One that was never raised only lapses."""
        ended = [self.by_rule.pop(rule) for rule in list(self.by_rule if rules is None else rules)]
        return [
            Change(each.finding, "lapsed" if each.state == "onset" else state, each.device) for each in ended
        ]
