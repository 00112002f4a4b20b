"""One physical GPU: its samples in, its statuses and signals out."""

from collections.abc import Sequence

from msgspec import field

from racksense.config.rules import Thresholds
from racksense.processors.cadence import Cadence
from racksense.processors.gpu_rules import DBE, OVERHEAT, SBE, Heat, Memory, Throttling
from racksense.processors.outbox import Outbox, Turn
from racksense.processors.state import State
from racksense.processors.troubles import Change, Finding, Health, Rule, Troubles
from racksense.schemas.findings import GpuSlot
from racksense.schemas.telemetry import GpuSample, MigSample

LOST = Rule("gpu_lost", "gpu_lost", "critical")

_WHOLE = -1  # stands for the instance id of a GPU without MIG
_LOAD_UNKNOWN = "load_unknown"


def load_of(sample: GpuSample | MigSample, limits: Thresholds) -> str:
    """idle, active or load_unknown."""
    utilization, used, total = sample.utilization_percent, sample.memory_used_bytes, sample.memory_total_bytes
    if utilization is not None and utilization >= limits.idle_utilization_percent:
        return "active"
    if used is not None and total:
        return "active" if used * 100 >= total * limits.idle_memory_percent else "idle"
    return _LOAD_UNKNOWN if utilization is None else "idle"


def is_working(sample: GpuSample | MigSample, limits: Thresholds) -> bool:
    """A dead job may still hold its memory, so only utilisation counts where it is known."""
    if sample.utilization_percent is not None:
        return sample.utilization_percent >= limits.idle_utilization_percent
    return load_of(sample, limits) != "idle"


class GpuWatch(State):
    slot: GpuSlot
    cadence: Cadence = field(default_factory=Cadence)
    heat: Heat = field(default_factory=Heat)
    throttling: Throttling = field(default_factory=Throttling)
    memory: Memory = field(default_factory=Memory)
    troubles: Troubles | None = None
    missing: bool = False
    loads: dict[int, str] = {}
    alarms: dict[str, str] = {}  # reason -> severity
    shown: dict[int, tuple[str, list[str]]] = {}

    @property
    def device(self) -> str:
        return f"gpu/{self.slot.id}"

    def follow(
        self, sample: GpuSample, time_ms: int, declared_ms: int, pending: bool, outbox: Outbox, turn: Turn
    ) -> None:
        if not self.cadence.is_new(time_ms):
            return
        limits = turn.rulebook.thresholds(outbox.cluster, outbox.source, self.slot.model)
        if self.cadence.follow(time_ms, turn.now_ms, declared_ms, limits):
            self.heat.interrupt()
            if self.troubles:
                self.troubles.recoveries.clear()
        findings = (
            self.heat.check(sample, time_ms, limits)
            + self.throttling.check(sample, time_ms, limits)
            + self.memory.check(sample, time_ms, limits)
        )
        alarms: dict[str, str] = {}
        if findings or self.troubles:
            outbox.signals(
                turn, time_ms, self.device, self._judge(findings, sample, time_ms, pending, limits)
            )
            for rule in (finding.rule for finding in findings if finding.mature):
                if rule.reason and alarms.get(rule.reason) != "critical":
                    alarms[rule.reason] = rule.severity
        if sample.instances:
            loads = {instance.instance: load_of(instance, limits) for instance in sample.instances}
        else:
            loads = {_WHOLE: load_of(sample, limits)}
        if self.missing or loads != self.loads or alarms != self.alarms:
            self.missing, self.loads, self.alarms = False, loads, alarms
            self.show(time_ms, pending, outbox, turn)

    def show(self, time_ms: int, pending: bool, outbox: Outbox, turn: Turn) -> None:
        """Publish each status that differs from the one last shown."""
        for instance in sorted(self.shown.keys() - self.loads.keys()):
            del self.shown[instance]
            outbox.event(turn, time_ms, "instance_removed", gpu=self.slot.id, instance=_instance_id(instance))
        for instance, load in self.loads.items():
            if self.alarms:
                status = "critical" if "critical" in self.alarms.values() else "warning"
                reasons = sorted(self.alarms)
            else:
                status, reasons = ("active", [load]) if load == _LOAD_UNKNOWN else (load, [])
            status = "pending" if pending else "agent_missing" if self.missing else status
            if self.shown.get(instance) != (status, reasons):
                self.shown[instance] = (status, reasons)
                outbox.status(
                    turn, time_ms, self.slot.id, self.slot.index, _instance_id(instance), status, reasons
                )

    def go_missing(self, time_ms: int, pending: bool, outbox: Outbox, turn: Turn) -> None:
        self.missing = True
        self.show(time_ms, pending, outbox, turn)
        if self.troubles:
            outbox.signals(turn, time_ms, self.device, self.troubles.lapse_onsets())

    def note(self, findings: list[Finding], time_ms: int, outbox: Outbox, turn: Turn) -> None:
        """Raise what was learned apart from a sample."""
        self.troubles = self.troubles or Troubles()
        outbox.signals(turn, time_ms, self.device, self.troubles.note(findings))

    def end_troubles(self, state: str, time_ms: int, outbox: Outbox, turn: Turn) -> None:
        if self.troubles:
            outbox.signals(turn, time_ms, self.device, self.troubles.end(state))
            self.troubles = None

    def dismiss(self, time_ms: int, pending: bool, outbox: Outbox, turn: Turn) -> None:
        """Forget the errors so far. Whatever is still being measured raises its signal again."""
        self.memory.dismiss()
        self.heat.chronic = None
        self.end_troubles("dismissed", time_ms, outbox, turn)
        self.alarms = {
            reason: level for reason, level in self.alarms.items() if reason not in (SBE.reason, DBE.reason)
        }
        self.show(time_ms, pending, outbox, turn)

    def _judge(
        self, findings: list[Finding], sample: GpuSample, time_ms: int, pending: bool, limits: Thresholds
    ) -> list[Change]:
        troubles = self.troubles or Troubles()
        parts: Sequence[GpuSample | MigSample] = sample.instances or [sample]
        if not any(is_working(part, limits) for part in parts):
            heat_health = Health.UNPROVEN
        elif sample.temperature_celsius is None and sample.thermal_violation_ns is None:
            heat_health = Health.UNKNOWN
        else:
            heat_health = Health.HEALTHY
        changes = [
            *troubles.note(() if pending else findings),
            *troubles.clear_others(findings),
            *troubles.recover(
                findings, {OVERHEAT: heat_health}, time_ms, self.cadence.limit_ms, limits.recovery_seconds
            ),
        ]
        self.troubles = troubles if troubles.by_rule else None
        return changes


def _instance_id(instance: int) -> int | None:
    return None if instance == _WHOLE else instance
