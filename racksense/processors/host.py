"""One host: its readings, its silences and its declared lifecycle."""

from msgspec import field

from racksense.intake import Seen
from racksense.processors.cadence import Cadence
from racksense.processors.gpu import LOST, GpuWatch
from racksense.processors.outbox import Outbox, Turn
from racksense.processors.slots import Slots
from racksense.processors.state import State
from racksense.processors.troubles import Finding, Rule, Troubles
from racksense.schemas.findings import Roster
from racksense.schemas.telemetry import DeviceEvent, Reading, Telemetry
from racksense.times import iso, span

SILENT = Rule("host_silent", "host_silent", "critical")

NEVER = 2**62

_UNREADABLE = {"lost": "the driver says that it has fallen off the bus", "hanging": "the driver hangs on it"}


class HostWatch(State):
    outbox: Outbox
    seen: Seen = field(default_factory=Seen)
    slots: Slots = field(default_factory=Slots)
    cadence: Cadence = field(default_factory=Cadence)
    troubles: Troubles = field(default_factory=Troubles)
    # Silence so far: 0 none, 1 overdue (half its limit), 2 silent.
    quiet: int = 0
    # A GPU can be called lost only if the host has reported without it for long enough since this time.
    returned_ms: int = 0
    pending_until_ms: int | None = None
    # An operator says that it is running again, and its agent gets the usual time to speak up.
    excused_ms: int = 0
    clock_is_wrong: bool = False
    due_ms: int = NEVER  # no timer falls due before this

    @property
    def device(self) -> str:
        return f"host/{self.outbox.source}"

    @property
    def pending(self) -> bool:
        return self.pending_until_ms is not None

    def follow(self, telemetry: Telemetry, reading: Reading, turn: Turn) -> None:
        time_ms = reading.time_ms
        self._check_clock(telemetry.clock_error_ms, time_ms, turn)
        gpus = self.slots.match(reading.gpus, time_ms, self.outbox, turn)
        if reading.gpus or reading.host:
            declared_ms = telemetry.interval_ms or 0
            self._hear(time_ms, declared_ms, turn)
            pending = self.pending
            for gpu, sample in zip(gpus, reading.gpus, strict=True):
                if not sample.unreadable:
                    gpu.follow(sample, time_ms, declared_ms, pending, self.outbox, turn)
            if not pending:
                self._find_lost(reading, gpus, turn)
        for event in reading.events:
            self._pass_on(event, time_ms, turn)
        self._settle(time_ms, turn)

    def advance(self, time_ms: int, turn: Turn) -> None:
        """Let every timer fire that is due by then, each at its own time."""
        while (due_ms := self._next_due_ms(turn)) <= time_ms:
            for gpu in self._reporting_gpus():
                if gpu.cadence.silent_at_ms(turn.grace_ends_ms) <= due_ms:
                    gpu.go_missing(due_ms, self.pending, self.outbox, turn)
            if self.pending_until_ms is not None and self.pending_until_ms <= due_ms:
                self._set_pending(None, due_ms, turn)
            while self._quiet_due_ms(turn) <= due_ms:
                self.quiet += 1
                last_ms = self.cadence.read_ms or 0
                silence = Finding(SILENT, last_ms, f"no sample since {iso(last_ms)}", mature=self.quiet == 2)
                self.outbox.signals(turn, due_ms, self.device, self.troubles.note([silence]))
        self.due_ms = due_ms

    def declare(self, pending_until_ms: int | None, time_ms: int, turn: Turn) -> None:
        if pending_until_ms is None and self.pending:
            self.excused_ms = time_ms
        self._set_pending(pending_until_ms, time_ms, turn)
        self._settle(time_ms, turn)

    def dismiss(self, time_ms: int, turn: Turn) -> None:
        self.outbox.signals(turn, time_ms, self.device, self.troubles.end("dismissed"))
        for gpu in self.slots.gpus.values():
            gpu.dismiss(time_ms, self.pending, self.outbox, turn)

    def retire_gpu(self, gpu: GpuWatch, time_ms: int, turn: Turn) -> None:
        self.slots.retire(gpu, "retired", time_ms, self.outbox, turn)
        self._settle(time_ms, turn)

    def retire(self, time_ms: int, turn: Turn) -> None:
        for gpu in list(self.slots.gpus.values()):
            self.slots.retire(gpu, "retired", time_ms, self.outbox, turn)
        self.outbox.signals(turn, time_ms, self.device, self.troubles.end("retired"))
        turn.rosters.append(Roster(time_ms, self.outbox.cluster, self.outbox.source, None))

    def _hear(self, time_ms: int, declared_ms: int, turn: Turn) -> None:
        if not self.cadence.is_new(time_ms):
            return
        limits = turn.rulebook.thresholds(self.outbox.cluster, self.outbox.source)
        if self.cadence.read_ms is None:
            self.slots.changed = True
        if self.cadence.read_ms is None or time_ms - self.cadence.read_ms > self._limit_ms():
            self.returned_ms = time_ms
            self.troubles.recoveries.clear()
        self.cadence.follow(time_ms, turn.now_ms, declared_ms, limits)
        self.quiet = 0
        if self.troubles.by_rule:
            changes = self.troubles.clear_others(())
            changes += self.troubles.recover((), {}, time_ms, self._limit_ms(), limits.recovery_seconds)
            self.outbox.signals(turn, time_ms, self.device, changes)

    def _find_lost(self, reading: Reading, present: list[GpuWatch], turn: Turn) -> None:
        time_ms = reading.time_ms
        excuses = {
            gpu.slot.id: sample.unreadable
            for gpu, sample in zip(present, reading.gpus, strict=True)
            if sample.unreadable
        }
        for gpu in self.slots.gpus.values():
            if gpu.cadence.read_ms == time_ms or not gpu.cadence.is_new(time_ms):
                continue
            excuse = excuses.get(gpu.slot.id)
            if gpu.cadence.read_ms is None and excuse is None:
                continue
            since_ms = max(gpu.cadence.read_ms or 0, self.returned_ms)
            if excuse == "lost" or time_ms - since_ms > (gpu.cadence.limit_ms or self.cadence.limit_ms):
                text = _UNREADABLE.get(excuse or "", f"no sample for {span((time_ms - since_ms) / 1000)}")
                gpu.note(
                    [Finding(LOST, since_ms, f"{text}, while its host still reports")],
                    time_ms,
                    self.outbox,
                    turn,
                )

    def _pass_on(self, event: DeviceEvent, time_ms: int, turn: Turn) -> None:
        self.outbox.event(
            turn,
            time_ms,
            event.kind,
            gpu=event.gpu,
            instance=event.instance,
            code=event.code,
            text=event.text or "",
        )

    def _check_clock(self, error_ms: int | None, time_ms: int, turn: Turn) -> None:
        if error_ms and not self.clock_is_wrong:
            text = f"its clock is {span(abs(error_ms) / 1000)} {'ahead' if error_ms > 0 else 'behind'}"
            self.outbox.event(turn, time_ms, "clock_error", text=f"{text}; its samples are restamped")
        self.clock_is_wrong = bool(error_ms)

    def _set_pending(self, until_ms: int | None, time_ms: int, turn: Turn) -> None:
        if self.pending and until_ms is None:
            self.returned_ms = max(self.returned_ms, time_ms)
        self.pending_until_ms = until_ms
        if self.pending:
            self.quiet = 0
            self.outbox.signals(turn, time_ms, self.device, self.troubles.lapse_onsets())
        for gpu in self.slots.gpus.values():
            gpu.show(time_ms, self.pending, self.outbox, turn)

    def _settle(self, time_ms: int, turn: Turn) -> None:
        if self.slots.changed:
            self.slots.changed = False
            slots = [gpu.slot for gpu in self.slots.gpus.values()]
            turn.rosters.append(Roster(time_ms, self.outbox.cluster, self.outbox.source, slots))
        self.due_ms = self._next_due_ms(turn)

    def _reporting_gpus(self) -> list[GpuWatch]:
        return [
            gpu for gpu in self.slots.gpus.values() if not gpu.missing and gpu.cadence.read_ms is not None
        ]

    def _limit_ms(self) -> int:
        # A log with a row for each GPU makes the host's own intervals look tiny.
        return max([self.cadence.limit_ms, *(gpu.cadence.limit_ms for gpu in self.slots.gpus.values())])

    def _quiet_due_ms(self, turn: Turn) -> int:
        if self.pending or self.quiet == 2 or self.cadence.read_ms is None:
            return NEVER
        since_ms = max(self.cadence.heard_ms, turn.grace_ends_ms, self.excused_ms)
        return since_ms + (self._limit_ms() if self.quiet else self._limit_ms() // 2) + 1

    def _next_due_ms(self, turn: Turn) -> int:
        silences = [gpu.cadence.silent_at_ms(turn.grace_ends_ms) for gpu in self._reporting_gpus()]
        return min(self._quiet_due_ms(turn), self.pending_until_ms or NEVER, *silences)
