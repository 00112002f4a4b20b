"""One host, as its agent tells of it: GPUs, NICs, events and silence."""

from msgspec import field

from racksense.processors.detecting.gpu import GpuWatch, XidWatch
from racksense.processors.detecting.gpu_rules import OVERHEAT
from racksense.processors.detecting.nics import Nics
from racksense.processors.detecting.slots import Slots
from racksense.processors.detecting.tenants import Tenants
from racksense.processors.detecting.turn import Moment, Turn
from racksense.processors.detecting.watch import Watch
from racksense.processors.detecting.xids import Xids, classify
from racksense.processors.state import NEVER
from racksense.processors.troubles import Finding, Rule
from racksense.schemas.facility import Firmware
from racksense.schemas.findings import Roster
from racksense.schemas.telemetry import DeviceEvent, HostSample, Reading
from racksense.times import iso, span

SILENT = Rule("host_silent", "host_silent", "critical")
FROZEN = Rule("readings_frozen", "host_silent", "critical")
LOST = Rule("gpu_lost", "gpu_lost", "critical")
GUARD_ESCALATION = Rule("guard_escalation", OVERHEAT, "critical")

_WHY_LOST = {
    "lost": "the driver says that it has fallen off the bus",
    "hanging": "the driver hangs on it",
    "frozen": "its readings are frozen",
}
_RESTART_EXPORTER = (
    "Restart the exporter and DCGM's host engine. If the readings stay frozen, reboot the host."
)
_OVERDUE, _SILENT = 1, 2


class HostWatch(XidWatch, kw_only=True):
    device: str
    slots: Slots = field(default_factory=Slots)
    nics: Nics = field(default_factory=Nics)
    tenants: Tenants | None = None
    quiet: int = 0  # _OVERDUE after half its limit, then _SILENT
    # A GPU can be called lost only if the host has reported without it for long enough since this time.
    returned_ms: int = 0
    # An operator says that it is running again, and its agent gets the usual time to speak up.
    excused_ms: int = 0
    frozen_since_ms: int | None = None

    @staticmethod
    def is_in(reading: Reading) -> bool:
        return bool(reading.gpus or reading.host or reading.nics or reading.events)

    def watches(self) -> list[Watch]:
        return [self, *self.slots.gpus.values(), *self.nics.by_name.values()]

    def follow(self, reading: Reading, moment: Moment) -> None:
        gpus = self.slots.match(reading.gpus, moment)
        if reading.gpus or reading.host or reading.nics:
            is_new = self.cadence.is_new(moment.time_ms)
            if is_new:
                self._hear(moment)
            labelled = []
            for gpu, sample in zip(gpus, reading.gpus, strict=True):
                if sample.holders is not None:
                    labelled.append(sample)
                if not sample.unreadable:
                    gpu.follow(sample, moment, self.frozen_since_ms is not None)
            if labelled:
                self.tenants = self.tenants or Tenants()
                self.tenants.follow(labelled, moment)
            if reading.nics:
                self.nics.follow(reading.nics, self.slots.gpus, moment)
            if is_new:
                self._judge(reading.host, moment)
            if self.frozen_since_ms is None:
                self._find_lost(reading, gpus, moment)
            if self.nics.by_name:
                self.nics.find_vanished(self.returned_ms, moment)
        for event in reading.events:
            self._take(event, moment)

    def next_due_ms(self, turn: Turn, pending: bool) -> int:
        silences = [gpu.cadence.silent_at_ms(turn.grace_ends_ms) for gpu in self._awaited_gpus()]
        return min([NEVER if pending else self._quiet_due_ms(turn), *silences])

    def fire(self, moment: Moment) -> None:
        """Let every timer fire that is due by now."""
        for gpu in self._awaited_gpus():
            if gpu.cadence.silent_at_ms(moment.turn.grace_ends_ms) <= moment.time_ms:
                gpu.go_missing(moment)
        while not moment.pending and self._quiet_due_ms(moment.turn) <= moment.time_ms:
            self.quiet += 1
            last_ms = self.cadence.read_ms or 0
            self.note(
                self.device,
                [Finding(SILENT, last_ms, f"no sample since {iso(last_ms)}", self.quiet == _SILENT)],
                moment,
            )
            if self.quiet == _SILENT:
                for nic in self.nics.by_name.values():
                    nic.lapse_onsets(moment)

    def change_lifecycle(self, moment: Moment, declared_running: bool) -> None:
        """It has become pending, or has stopped being so."""
        self.quiet = 0
        self.returned_ms = max(self.returned_ms, moment.time_ms)
        self.excused_ms = moment.time_ms if declared_running else self.excused_ms
        for watch in self.watches():
            watch.lapse_onsets(moment)
        self.show_xids(self.device, moment)
        for gpu in self.slots.gpus.values():
            gpu.show(moment)
            gpu.show_xids(gpu.device, moment)

    def restart_timers(self, time_ms: int) -> None:
        self.quiet, self.excused_ms, self.slots.changed = 0, time_ms, True

    def roster(self, moment: Moment) -> Roster | None:
        """What it has, if that has changed. A host that has never spoken has no roster."""
        if not (self.slots.changed or self.nics.changed):
            return None
        self.slots.changed = self.nics.changed = False
        gpus = self.slots.roster()
        if not gpus and self.cadence.read_ms is None:
            return None
        versions = {pair for parts in self.slots.firmware.values() for pair in parts.items()}
        versions |= {
            (f"NIC {name}", nic.firmware_version[:100])
            for name, nic in self.nics.by_name.items()
            if nic.firmware_version
        }
        firmware = [Firmware(*pair) for pair in sorted(versions)]
        place = (moment.time_ms, moment.outbox.cluster, moment.outbox.source)
        return Roster(*place, gpus, self.nics.roster(self.slots.gpus), self.slots.nvlink_domain, firmware)

    def _hear(self, moment: Moment) -> None:
        limits, read_ms = moment.limits(), self.cadence.read_ms
        self.slots.changed |= read_ms is None
        if read_ms is None or (
            (gap_ms := moment.time_ms - read_ms) > self.cadence.limit_ms and gap_ms > self._limit_ms()
        ):
            self.returned_ms = moment.time_ms
            self.interrupt()
        self.cadence.follow(moment.time_ms, moment.turn.now_ms, moment.declared_ms, limits)
        self.quiet = 0

    def _judge(self, sample: HostSample | None, moment: Moment) -> None:
        if sample and sample.boot_time_ms:
            self._note_boot(sample.boot_time_ms, moment)
        findings = self._check_frozen(moment) + (self.xids.findings() if self.xids else [])
        if moment.turn.rulebook.has_custom:
            findings += self.check_custom("host", sample or HostSample(), moment)
        self.judge(self.device, sample, findings, moment, moment.limits())

    def _check_frozen(self, moment: Moment) -> list[Finding]:
        gpus = self.slots.gpus.values()
        metered = (
            [gpu for gpu in gpus if gpu.uptime.energy_millijoules] if any(gpu.frozen for gpu in gpus) else []
        )
        if not metered or not all(gpu.still for gpu in metered):
            if self.frozen_since_ms is not None:
                self.frozen_since_ms, self.returned_ms = None, moment.time_ms
            return []
        if self.frozen_since_ms is None:
            self.frozen_since_ms = max(gpu.uptime.energy_moved_ms for gpu in metered)
            for gpu in metered:
                gpu.go_missing(moment)
        text = f"its GPUs claim to be under load, but have used no energy since {iso(self.frozen_since_ms)}"
        return [Finding(FROZEN, self.frozen_since_ms, text, advice=_RESTART_EXPORTER)]

    def _find_lost(self, reading: Reading, present: list[GpuWatch], moment: Moment) -> None:
        time_ms = moment.time_ms
        for gpu in self.slots.gpus.values():
            if (gpu.cadence.read_ms or 0) >= time_ms:
                continue
            said = (
                sample.unreadable for each, sample in zip(present, reading.gpus, strict=True) if each is gpu
            )
            why = "frozen" if gpu.frozen else next(said, None)
            since_ms = max(gpu.cadence.read_ms or 0, self.returned_ms)
            overdue = time_ms - since_ms > (gpu.cadence.limit_ms or self.cadence.limit_ms)
            if why == "lost" or (overdue and (why or gpu.was_read)):
                text = _WHY_LOST.get(why or "", f"no sample for {span((time_ms - since_ms) / 1000)}")
                gpu.note(
                    gpu.device, [Finding(LOST, since_ms, f"{text}, while its host still reports")], moment
                )

    def _take(self, event: DeviceEvent, moment: Moment) -> None:
        if event.kind == "boot":
            self._note_boot(moment.time_ms, moment)
        if event.kind == "guard_escalation" and (hot := self.slots.gpus.get(event.gpu or "")):
            hot.platform.escalation = Finding(GUARD_ESCALATION, moment.time_ms, event.text or "")
            hot.note(hot.device, [hot.platform.escalation], moment)
        if event.kind not in ("xid", "sxid"):
            moment.event(event.kind, gpu=event.gpu, code=event.code, text=event.text or "")
            return
        gpu = self.slots.subject_of(event, moment.outbox.source) if event.kind == "xid" else None
        subject, rules = gpu or self, moment.turn.rulebook.rules
        subject.xids = subject.xids or Xids()
        if subject.xids.take(event, moment.time_ms, rules):
            kind, meaning = classify(event, rules)
            text = f"[{kind}] {event.text or meaning}"
            moment.event(
                event.kind,
                gpu=gpu.slot.id if gpu else None,
                instance=event.instance,
                code=event.code,
                text=text,
            )
        subject.show_xids(subject.device, moment)

    def _note_boot(self, boot_ms: int, moment: Moment) -> None:
        self.note_reset(boot_ms, self.device, moment)
        for gpu in self.slots.gpus.values():
            if gpu.xids:
                gpu.note_reset(boot_ms, gpu.device, moment)

    def _awaited_gpus(self) -> list[GpuWatch]:
        return [gpu for gpu in self.slots.gpus.values() if gpu.cadence.limit_ms and not gpu.missing]

    def _limit_ms(self) -> int:
        # A log with a row for each GPU makes the host's own intervals look tiny.
        return max([watch.cadence.limit_ms for watch in self.watches()])

    def _quiet_due_ms(self, turn: Turn) -> int:
        if self.quiet == _SILENT or self.cadence.read_ms is None:
            return NEVER
        since_ms = max(self.cadence.heard_ms, turn.grace_ends_ms, self.excused_ms)
        return since_ms + (self._limit_ms() if self.quiet == _OVERDUE else self._limit_ms() // 2) + 1
