"""The life of one device's signals: onset, raised, cleared, recovered."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

from racksense.config.rules import Thresholds
from racksense.processors.returns import RESETS_BEFORE_REPLACING
from racksense.processors.state import State
from racksense.schemas.findings import Signal

NO_CAUSE = ""

_NOTABLE_SLOWDOWN_CHANGE = 10
# Metrics of one device may come at different moments.
FRESH_MS = 120_000
NEEDS_ITS_METRIC = (
    "The metric that showed it is no longer reported, or is stuck at its maximum. This stays open until that "
    "metric shows it healthy."
)
_PARTS = {"gpu": "the GPU", "nic": "the cable, its transceivers or the NIC"}
_words_of = attrgetter("advice", "remedy", "resets", "needs")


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
    remedy: str = ""  # follows the advice, until resets have been tried in vain
    resets: int = 0  # that it has come back after
    needs: str = ""  # what must happen before it can end, if that is known while it holds

    def name_after(self, part: str) -> None:
        """Several parts, of several sources, may speak of one device."""
        self.rule = self.rule._replace(name=f"{self.rule.name} {part}")
        self.text = f"{part}: {self.text}"

    def says_more_than(self, earlier: "Finding") -> bool:
        slowed_by = abs((self.slowdown_percent or 0) - (earlier.slowdown_percent or 0))
        return _words_of(self) != _words_of(earlier) or slowed_by >= _NOTABLE_SLOWDOWN_CHANGE

    def advice_for(self, device: str) -> str:
        remedy = self.remedy
        if self.resets >= RESETS_BEFORE_REPLACING:
            part = _PARTS.get(device.partition("/")[0], "the part")
            remedy = f"It has come back after {self.resets} resets, so have {part} replaced."
        return f"{self.advice} {remedy}".strip()


class Trouble(State):
    finding: Finding
    state: str
    device: str
    measured_ms: int = 0
    needs: str = ""  # what it has been said to wait for, since it cleared


class Recovery(State):
    healthy_ms: int = 0  # since the last gap or onset
    counted_to_ms: int | None = None
    earlier_ms: int = 0  # before that, since it was last raised

    def interrupt(self) -> None:
        self.earlier_ms, self.healthy_ms, self.counted_to_ms = self.earlier_ms + self.healthy_ms, 0, None


class Change(NamedTuple):
    finding: Finding
    state: str
    device: str
    needs: str = ""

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
            advice=finding.advice_for(self.device)[:1000],
            slowdown_percent=finding.slowdown_percent,
            also_affects=list(finding.devices[1:]),
            needs=self.needs[:1000],
            resets=finding.resets,
        )


class Troubles(State):
    by_rule: dict[str, Trouble] = {}
    recoveries: dict[str, Recovery] = {}

    def note(self, device: str, findings: Iterable[Finding]) -> list[Change]:
        """Start or raise what was found; leave every other rule as it is."""
        changes = []
        for finding in findings:
            if finding.mature:
                self.recoveries.pop(finding.rule.cause, None)
            elif recovery := self.recoveries.get(finding.rule.cause):
                recovery.interrupt()
            known = self.by_rule.get(finding.rule.name)
            if known is None or (
                finding.mature and (known.state != "raised" or finding.says_more_than(known.finding))
            ):
                # A trouble stays with the device that it began on, even if the inventory changes.
                where = known.device if known else finding.devices[0] if finding.devices else device
                state = "raised" if finding.mature else "onset"
                self.by_rule[finding.rule.name] = Trouble(finding, state, where)
                changes.append(Change(finding, state, where, finding.needs))
        return changes

    def clear_others(self, findings: Iterable[Finding]) -> list[Change]:
        """Clear what a full reading no longer finds."""
        found = {finding.rule.name: finding.mature for finding in findings}
        changes = []
        for rule, trouble in list(self.by_rule.items()):
            if trouble.state == "onset" and rule not in found:
                changes += self.end("lapsed", [rule])
            elif trouble.state == "raised" and not found.get(rule):
                changes += self.clear([rule])
        return changes

    def clear(self, rules: Iterable[str]) -> list[Change]:
        """These no longer hold, and their recovery may begin."""
        cleared = [self.by_rule[rule] for rule in rules if self.by_rule[rule].state == "raised"]
        for trouble in cleared:
            trouble.state = "cleared"
            if trouble.finding.rule.cause == NO_CAUSE:
                del self.by_rule[trouble.finding.rule.name]
        return [Change(trouble.finding, "cleared", trouble.device) for trouble in cleared]

    def recover(
        self,
        findings: Iterable[Finding],
        sample: object,
        unproven: Mapping[str, str],
        time_ms: int,
        limits: Thresholds,
        needed_ms: Mapping[str, int],
    ) -> list[Change]:
        """Count a reading towards each cause's recovery. For `unproven` causes the count pauses.

        A recovery takes `recovery_seconds` without a break, and in all the time that `needed_ms` has for it.
        """
        changes = []
        troubled, unmeasured = {finding.rule.cause for finding in findings}, {}
        for trouble in self.by_rule.values():
            rule = trouble.finding.rule
            if not rule.metrics or any(getattr(sample, metric, None) is not None for metric in rule.metrics):
                trouble.measured_ms = time_ms
            elif time_ms - trouble.measured_ms > FRESH_MS:
                unmeasured[rule.cause] = NEEDS_ITS_METRIC
        for cause in sorted({trouble.finding.rule.cause for trouble in self.by_rule.values()} - troubled):
            recovery = self.recoveries.setdefault(cause, Recovery())
            if needs := unproven.get(cause) or unmeasured.get(cause):
                recovery.counted_to_ms = None
                changes += self.ask_for(cause, needs)
                continue
            if recovery.counted_to_ms is not None:
                recovery.healthy_ms += time_ms - recovery.counted_to_ms
            recovery.counted_to_ms = time_ms
            in_all_ms = recovery.healthy_ms + recovery.earlier_ms
            if recovery.healthy_ms >= limits.recovery_seconds * 1000 and in_all_ms >= needed_ms.get(cause, 0):
                changes += self.end("recovered", self.rules_of(cause))
        return changes

    def ask_for(self, cause: str, needs: str) -> list[Change]:
        """Say, once, what the cause's cleared troubles wait for."""
        waiting = [self.by_rule[rule] for rule in self.rules_of(cause)]
        waiting = [trouble for trouble in waiting if trouble.state == "cleared" and trouble.needs != needs]
        for trouble in waiting:
            trouble.needs = needs
        return [Change(trouble.finding, "cleared", trouble.device, needs) for trouble in waiting]

    def interrupt(self) -> None:
        for recovery in self.recoveries.values():
            recovery.interrupt()

    def move_to(self, device: str, former: str) -> None:
        """The device has a new name, of which its roster tells the correlator."""
        for trouble in self.by_rule.values():
            trouble.device = device if trouble.device == former else trouble.device

    def rules_of(self, cause: str) -> list[str]:
        return [rule for rule, trouble in self.by_rule.items() if trouble.finding.rule.cause == cause]

    def lapse_onsets(self) -> list[Change]:
        return self.end("lapsed", [rule for rule, known in self.by_rule.items() if known.state == "onset"])

    def end(self, state: str, rules: Iterable[str] | None = None) -> list[Change]:
        """End these rules' troubles, or all. One that was never raised only lapses."""
        ended = [self.by_rule.pop(rule) for rule in list(self.by_rule if rules is None else rules)]
        for cause in {each.finding.rule.cause for each in ended}:
            if not self.rules_of(cause):
                self.recoveries.pop(cause, None)
        return [
            Change(each.finding, "lapsed" if each.state == "onset" else state, each.device) for each in ended
        ]
