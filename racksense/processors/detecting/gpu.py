"""One physical GPU: its samples in, its statuses and signals out."""

from collections.abc import Sequence

from msgspec import field

from racksense.config.rules import Thresholds
from racksense.processors.detecting.gpu_rules import DBE, OVERHEAT, SBE, Heat, Memory, Platform, Throttling
from racksense.processors.detecting.turn import Moment
from racksense.processors.detecting.watch import Watch
from racksense.processors.detecting.xids import GPU_FAULT, Uptime, Xids, is_xid_rule
from racksense.schemas.findings import GpuSlot
from racksense.schemas.telemetry import GpuSample, MigSample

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


def is_working(sample: GpuSample, limits: Thresholds) -> bool:
    """A dead job may still hold its memory, so only utilisation counts where it is known."""
    parts: Sequence[GpuSample | MigSample] = sample.instances or [sample]
    return any(
        load_of(part, limits) != "idle"
        if part.utilization_percent is None
        else part.utilization_percent >= limits.idle_utilization_percent
        for part in parts
    )


class XidWatch(Watch, kw_only=True):
    """A device that can have Xids: a GPU, or a host for its NVSwitches."""

    xids: Xids | None = None

    def show_xids(self, device: str, moment: Moment) -> None:
        """Raise what is outstanding. What a reset mended ends at once: a kernel log has no healthy data."""
        findings = self.xids.findings() if self.xids else []
        known = self.troubles.rules_of(GPU_FAULT) if self.troubles else []
        outstanding = {finding.rule.name for finding in findings}
        self.end_troubles(
            "recovered", moment, [rule for rule in known if is_xid_rule(rule) and rule not in outstanding]
        )
        self.note(device, findings, moment)

    def note_reset(self, before_ms: int, device: str, moment: Moment) -> None:
        if self.xids:
            self.xids.note_reset(before_ms)
            self.show_xids(device, moment)

    def dismiss(self, moment: Moment) -> None:
        if self.xids:
            self.xids.outstanding.clear()
        super().dismiss(moment)


class GpuWatch(XidWatch, kw_only=True):
    slot: GpuSlot
    heat: Heat = field(default_factory=Heat)
    throttling: Throttling = field(default_factory=Throttling)
    memory: Memory = field(default_factory=Memory)
    platform: Platform = field(default_factory=Platform)
    uptime: Uptime = field(default_factory=Uptime)
    # Its energy counter stands still, which no powered GPU's does; and it claims to be under load.
    still: bool = False
    frozen: bool = False
    missing: bool = False
    displaced_by: str | None = None  # a newcomer in its slot, though it may only have been renumbered
    loads: dict[int, str] = {}
    alarms: dict[str, str] = {}  # reason -> severity
    shown: dict[int, tuple[str, list[str]]] = {}
    # For judging its NIC's slow-down.
    power_watts: float | None = None
    utilization_percent: float | None = None

    @property
    def device(self) -> str:
        return f"gpu/{self.slot.id}"

    @property
    def was_read(self) -> bool:
        """False for a GPU that only the inventory, an Xid or a failed read has told of."""
        return self.cadence.read_ms is not None

    def follow(self, sample: GpuSample, moment: Moment, host_is_frozen: bool) -> None:
        time_ms = moment.time_ms
        if not self.cadence.is_new(time_ms):
            return
        limits = moment.limits(self.slot.model)
        self._follow_driver(sample, moment, limits)
        if self.frozen or (self.still and host_is_frozen):
            return
        self.hear(moment, limits)
        findings = (
            self.heat.check(sample, time_ms, limits)
            + self.throttling.check(sample, time_ms, limits)
            + self.memory.check(sample, time_ms, limits)
            + self.platform.check(sample, time_ms, limits)
        )
        if moment.turn.rulebook.has_custom:
            findings += self.check_custom("gpu", sample, moment, self.slot.model)
        if self.xids:
            findings += self.xids.findings()
        alarms: dict[str, str] = {}
        if findings or self.troubles:
            # A GPU that cools because its job died is not mended.
            self.judge(
                self.device,
                sample,
                findings,
                moment,
                limits,
                () if is_working(sample, limits) else (OVERHEAT,),
            )
            for rule in (finding.rule for finding in findings if finding.mature):
                if rule.reason and alarms.get(rule.reason) != "critical":
                    alarms[rule.reason] = rule.severity
        self.power_watts, self.utilization_percent = sample.power_watts, sample.utilization_percent
        if sample.instances:
            loads = {instance.instance: load_of(instance, limits) for instance in sample.instances}
        else:
            loads = {_WHOLE: load_of(sample, limits)}
        if self.missing or loads != self.loads or alarms != self.alarms:
            self.missing, self.loads, self.alarms = False, loads, alarms
            self.show(moment)

    def interrupt(self) -> None:
        super().interrupt()
        self.heat.interrupt()
        self.platform.streaks.clear()

    def show(self, moment: Moment) -> None:
        """Publish each status that differs from the one last shown."""
        for instance in sorted(self.shown.keys() - self.loads.keys()):
            del self.shown[instance]
            moment.event("instance_removed", gpu=self.slot.id, instance=_instance_id(instance))
        for instance, load in self.loads.items():
            if self.alarms:
                status = "critical" if "critical" in self.alarms.values() else "warning"
                reasons = sorted(self.alarms)
            else:
                status, reasons = ("active", [load]) if load == _LOAD_UNKNOWN else (load, [])
            status = "pending" if moment.pending else "agent_missing" if self.missing else status
            if self.shown.get(instance) != (status, reasons):
                self.shown[instance] = (status, reasons)
                moment.status(self.slot.id, self.slot.index, _instance_id(instance), status, reasons)

    def go_missing(self, moment: Moment) -> None:
        self.missing, self.loads = True, self.loads or {_WHOLE: "idle"}
        self.power_watts = self.utilization_percent = None
        self.show(moment)
        self.lapse_onsets(moment)

    def dismiss(self, moment: Moment) -> None:
        super().dismiss(moment)
        self.memory.dismiss()
        self.heat.chronic = None
        self.platform = Platform()
        self.alarms = {
            reason: level for reason, level in self.alarms.items() if reason not in (SBE.reason, DBE.reason)
        }
        self.show(moment)

    def _follow_driver(self, sample: GpuSample, moment: Moment, limits: Thresholds) -> None:
        time_ms = moment.time_ms
        if self.uptime.follow(sample, time_ms):
            # An Xid since the last sample may have come after the reset, unless that was long ago.
            interval_ms = self.cadence.limit_ms // 3
            self.note_reset(max(self.cadence.read_ms or 0, time_ms - interval_ms), self.device, moment)
        if sample.recovery_action or (self.xids and sample.recovery_action is not None):
            self.xids = self.xids or Xids()
            self.xids.take_verdict(sample.recovery_action, time_ms)
            self.show_xids(self.device, moment)
        if sample.energy_millijoules:
            self.still = time_ms - self.uptime.energy_moved_ms > limits.frozen_seconds * 1000
            self.frozen = self.still and (self.frozen or is_working(sample, limits))


def _instance_id(instance: int) -> int | None:
    return None if instance == _WHOLE else instance
