"""What watching any device involves: its cadence, operators' own rules, its troubles and their past."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from msgspec import field

from racksense.config.rules import Thresholds
from racksense.processors.detection.cadence import Cadence
from racksense.processors.detection.custom import Custom
from racksense.processors.detection.turn import Moment
from racksense.processors.returns import RESETS_BEFORE_REPLACING, Past, healthy_ms_needed
from racksense.processors.state import State
from racksense.processors.troubles import NO_CAUSE, Change, Finding, Rule, Trouble, Troubles
from racksense.schemas.catalog.causes import MENDED_BY_RESET

NOTHING_UNPROVEN: Mapping[str, str] = MappingProxyType({})
NEEDS_LOAD = (
    "It is quiet without load, which proves nothing. This stays open until it has run well under load."
)
_NEEDS_A_PART = "Resets have not mended it, so this stays open until the part is replaced."


class Watch(State, kw_only=True):
    cadence: Cadence = field(default_factory=Cadence)
    # None while there is nothing to keep, as for most of a fleet.
    troubles: Troubles | None = None
    custom: Custom | None = None
    past: Past | None = None

    def hear(self, moment: Moment, limits: Thresholds) -> None:
        """Call first, with a reading that is new to the device."""
        if self.cadence.follow(moment.time_ms, moment.turn.now_ms, moment.declared_ms, limits):
            self.interrupt()

    def interrupt(self) -> None:
        """A gap in its readings ends every streak, and every unbroken run of healthy data."""
        if self.troubles:
            self.troubles.interrupt()
        if self.custom:
            self.custom.interrupt()

    def check_custom(
        self, kind: str, sample: object, moment: Moment, model: str | None = None
    ) -> list[Finding]:
        rules = moment.turn.rulebook.custom(kind, moment.outbox.cluster, moment.outbox.source, model)
        if not rules:
            return []
        self.custom = self.custom or Custom()
        return self.custom.check(rules, sample, moment.time_ms)

    def judge(
        self,
        device: str,
        sample: object,
        findings: list[Finding],
        moment: Moment,
        limits: Thresholds,
        unproven: Mapping[str, str] = NOTHING_UNPROVEN,
    ) -> None:
        """Apply all that a full reading found.

        It is no proof of health for the causes in `unproven`, each of which says what is needed instead.
        """
        if not (findings or self.troubles):
            return
        troubles = self.troubles = self.troubles or Troubles()
        self._raise(device, () if moment.pending else findings, moment)
        moment.signals(troubles.clear_others(findings))
        needed_ms = {}
        if self.past:
            unproven = {**unproven, **dict.fromkeys(self.worn_out(), _NEEDS_A_PART)}
            needed_ms = {
                cause: healthy_ms_needed(self.past.returns(cause), limits) for cause in self.past.recoveries
            }
        self._end(troubles.recover(findings, sample, unproven, moment.time_ms, limits, needed_ms), moment)

    def note(self, device: str, findings: list[Finding], moment: Moment) -> None:
        """Raise what was learned apart from a full reading."""
        if findings and not moment.pending:
            self.troubles = self.troubles or Troubles()
            self._raise(device, findings, moment)

    def standing(self) -> list[Trouble]:
        """Its troubles that have been raised and have not ended."""
        troubles = self.troubles.by_rule.values() if self.troubles else ()
        return [trouble for trouble in troubles if trouble.state != "onset"]

    def critical_causes(self, device: str) -> set[str]:
        """Those that make a critical incident of that device."""
        if self.troubles is None:
            return set()
        rules = (trouble.finding.rule for trouble in self.standing() if trouble.device == device)
        return {rule.cause for rule in rules if rule.severity == "critical" and rule.cause != NO_CAUSE}

    def worn_out(self) -> set[str]:
        """The causes that have come back after so many resets that only a new part ends them."""
        findings = (trouble.finding for trouble in self.standing())
        return {each.rule.cause for each in findings if each.resets >= RESETS_BEFORE_REPLACING}

    def is_blamed_for(self, finding: Finding) -> bool:
        """Whether this would be the part to replace, if resets did not mend that."""
        return finding.rule.cause in MENDED_BY_RESET

    def count_reset(self, reset_ms: int) -> None:
        """Remember a reset or reboot against each fault that it was to mend."""
        for trouble in self.standing():
            finding, is_unmended = trouble.finding, trouble.state == "raised" or trouble.needs
            if is_unmended and finding.onset_ms <= reset_ms and self.is_blamed_for(finding):
                self.past = self.past or Past()
                self.past.note_reset(finding.rule.cause, finding.onset_ms, reset_ms)

    def mend(self, rules: list[str], moment: Moment, *, is_blameless: bool = False) -> None:
        """A reset has mended these. That is proof enough, unless the fault has come back before."""
        troubles = [trouble for trouble in self.standing() if trouble.finding.rule.name in rules]
        if not (self.troubles and troubles):
            return
        doubted = self.worn_out()
        # A kernel log alone has no healthy data to wait for.
        if self.past and self.cadence.read_ms is not None and not is_blameless:
            doubted |= {cause for cause, known in self.past.recoveries.items() if known.last_ms is None}
        mended = [each.finding.rule for each in troubles]
        self.end_troubles("recovered", moment, [rule.name for rule in mended if rule.cause not in doubted])
        if self.troubles:
            moment.signals(self.troubles.clear([rule.name for rule in mended if rule.cause in doubted]))
            for cause in sorted(self.worn_out()):
                moment.signals(self.troubles.ask_for(cause, _NEEDS_A_PART))

    def dismiss(self, moment: Moment) -> None:
        """Forget the faults so far. Whatever its next sample still shows is raised again."""
        self.custom = None
        self.end_troubles("dismissed", moment)
        if self.past:
            self.past.recoveries.clear()

    def drop_rules(self, is_removed: Callable[[Rule], bool], moment: Moment) -> None:
        if self.troubles:
            rules = [name for name, each in self.troubles.by_rule.items() if is_removed(each.finding.rule)]
            self.end_troubles("rule_removed", moment, rules)

    def lapse_onsets(self, moment: Moment) -> None:
        if self.troubles:
            moment.signals(self.troubles.lapse_onsets())

    def end_troubles(self, state: str, moment: Moment, rules: list[str] | None = None) -> None:
        if self.troubles:
            self._end(self.troubles.end(state, rules), moment)

    def _raise(self, device: str, findings: Sequence[Finding], moment: Moment) -> None:
        assert self.troubles
        if past := self.past:
            for finding in findings:
                if self.is_blamed_for(finding):
                    finding.resets = past.resets_before(finding.rule.cause, finding.onset_ms)
                if finding.mature:
                    past.note_raised(finding.rule.cause, moment.time_ms, moment.limits())
        moment.signals(self.troubles.note(device, findings))

    def _end(self, changes: list[Change], moment: Moment) -> None:
        moment.signals(changes)
        for cause in {each.finding.rule.cause for each in changes if each.state == "recovered"}:
            if all(trouble.finding.rule.cause != cause for trouble in self.standing()):
                self.past = self.past or Past()
                self.past.note_recovered(cause, moment.time_ms)
        if self.troubles and not self.troubles.by_rule:
            self.troubles = None
