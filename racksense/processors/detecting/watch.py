"""What watching any device involves: its cadence, operators' own rules, and its troubles."""

from collections.abc import Collection

from msgspec import field

from racksense.config.rules import Thresholds
from racksense.processors.detecting.cadence import Cadence
from racksense.processors.detecting.custom import Custom
from racksense.processors.detecting.turn import Moment
from racksense.processors.state import State
from racksense.processors.troubles import Finding, Troubles


class Watch(State, kw_only=True):
    cadence: Cadence = field(default_factory=Cadence)
    # None while there is nothing to keep, as for most of a fleet.
    troubles: Troubles | None = None
    custom: Custom | None = None

    def hear(self, moment: Moment, limits: Thresholds) -> None:
        """Call first, with a reading that is new to the device."""
        if self.cadence.follow(moment.time_ms, moment.turn.now_ms, moment.declared_ms, limits):
            self.interrupt()

    def interrupt(self) -> None:
        """A gap in its readings ends every streak and recovery."""
        if self.troubles:
            self.troubles.recoveries.clear()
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
        unproven: Collection[str] = (),
    ) -> None:
        """Apply all that a full reading found. It is no proof of health for `unproven` causes."""
        if findings or self.troubles:
            troubles = self.troubles or Troubles()
            moment.signals(troubles.note(device, () if moment.pending else findings))
            moment.signals(troubles.clear_others(findings))
            moment.signals(
                troubles.recover(findings, sample, unproven, moment.time_ms, limits.recovery_seconds)
            )
            self.troubles = troubles if troubles.by_rule else None

    def note(self, device: str, findings: list[Finding], moment: Moment) -> None:
        """Raise what was learned apart from a full reading."""
        if findings and not moment.pending:
            self.troubles = self.troubles or Troubles()
            moment.signals(self.troubles.note(device, findings))

    def dismiss(self, moment: Moment) -> None:
        """Forget the faults so far. Whatever its next sample still shows is raised again."""
        self.custom = None
        self.end_troubles("dismissed", moment)

    def lapse_onsets(self, moment: Moment) -> None:
        if self.troubles:
            moment.signals(self.troubles.lapse_onsets())

    def end_troubles(self, state: str, moment: Moment, rules: list[str] | None = None) -> None:
        if self.troubles:
            moment.signals(self.troubles.end(state, rules))
            self.troubles = self.troubles if self.troubles.by_rule else None
