"""The processor for one telemetry partition: samples, ticks and decisions in; statuses and signals out."""

from collections import Counter
from typing import Any, TypeVar

from racksense.intake import scrub_telemetry
from racksense.processors.host import NEVER, HostWatch
from racksense.processors.outbox import Outbox, Turn
from racksense.processors.rulebook import rulebook
from racksense.processors.state import State, remember_ended
from racksense.schemas.control import EXPIRING_LIFECYCLES, Command, Decision
from racksense.schemas.findings import Report, Roster, Signal
from racksense.schemas.telemetry import LIVE, Telemetry, Tick
from racksense.schemas.topics import Record

# Live ticks come every second. A longer wait than this means that the pipeline was down.
TICK_GAP_MS = 15_000

_ITEMS_PER_REPORT = 200

Item = TypeVar("Item", Signal, Roster)


class Declared(State):
    lifecycle: str
    time_ms: int


class RunState(State):
    rules: str = "{}"
    now_ms: int = 0
    grace_ends_ms: int = 0
    decision_sequence: int = -1
    report_sequence: int = 0
    hosts: dict[str, HostWatch] = {}
    # For every host, also those of other partitions and those yet to report.
    declared: dict[str, Declared] = {}


class DetectorState(State):
    runs: dict[str, RunState] = {}
    ended_runs: list[str] = []


class Detector:
    def __init__(self, state: DetectorState, partition: int = 0, partitions: int = 1) -> None:
        self.state = state
        self.counts: Counter[str] = Counter()
        self._partition = partition
        self._partitions = partitions

    def process(self, record: Record) -> list[Record]:
        assert isinstance(record, Telemetry | Tick | Decision)
        run = self.state.runs.get(record.run)
        if run is None:
            if record.run in self.state.ended_runs:
                return []
            run = self.state.runs[record.run] = RunState()
        turn = Turn(record.run, rulebook(run.rules), run.now_ms, run.grace_ends_ms)
        for_all: Report | None = None
        if isinstance(record, Telemetry):
            self._read(record, run, turn)
        elif isinstance(record, Tick):
            _tick(record.time_ms, run, turn)
            for_all = self._report(turn, progress_ms=run.now_ms, last=record.last and record.run != LIVE)
        elif record.sequence > run.decision_sequence and record.refusal is None:
            run.decision_sequence = record.sequence
            _obey(record.command, run, turn)
            for_all = self._report(turn, decision=record) if self._partition == 0 else None

        reports = [self._report(turn, rosters=part) for part in _by_cluster(turn.rosters)]
        reports += [self._report(turn, signals=part) for part in _by_cluster(turn.signals)]
        for report in [*reports, for_all] if for_all else reports:
            # Tied to the clock so that it goes on rising even if this state is ever lost.
            report.sequence = run.report_sequence = max(run.report_sequence + 1, run.now_ms * 1000)
            turn.records.append(report)
        if for_all and for_all.last:
            del self.state.runs[record.run]
            remember_ended(self.state.ended_runs, record.run)
        return turn.records

    def _report(self, turn: Turn, **content: Any) -> Report:
        return Report(turn.run, self._partition, self._partitions, 0, **content)

    def _read(self, telemetry: Telemetry, run: RunState, turn: Turn) -> None:
        if not telemetry.readings:
            return
        host = _host_for(telemetry, run, turn)
        if not host.seen.admit(telemetry.epoch, telemetry.sequence):
            self.counts["repeats"] += 1
            return
        self.counts["impossible_values"] += scrub_telemetry(telemetry)
        for reading in telemetry.readings:
            self.counts["gpu_samples"] += len(reading.gpus)
            _catch_up(host, reading.time_ms, turn)
            host.follow(telemetry, reading, turn)


def _by_cluster(items: list[Item]) -> list[list[Item]]:
    """A report is about one cluster, since that decides its correlator, and must fit in one message."""
    clusters: dict[str, list[Item]] = {}
    for item in items:
        clusters.setdefault(item.cluster, []).append(item)
    size = _ITEMS_PER_REPORT
    return [
        group[start : start + size] for group in clusters.values() for start in range(0, len(group), size)
    ]


def _host_for(telemetry: Telemetry, run: RunState, turn: Turn) -> HostWatch:
    host = run.hosts.get(telemetry.source)
    first = telemetry.readings[0]
    if host and (
        host.outbox.cluster == telemetry.cluster or not (first.gpus and host.cadence.is_new(first.time_ms))
    ):
        return host
    outbox = Outbox(telemetry.cluster, telemetry.source)
    if host:
        # Another cluster means another correlator, so it starts afresh there.
        host.retire(first.time_ms, turn)
        outbox = host.outbox
        outbox.cluster = telemetry.cluster
    host = run.hosts[telemetry.source] = HostWatch(outbox)
    if declared := run.declared.get(telemetry.source):
        until_ms = _pending_until_ms(declared, host, turn)
        host.pending_until_ms = until_ms if until_ms > first.time_ms else None
    return host


def _tick(time_ms: int, run: RunState, turn: Turn) -> None:
    if time_ms <= run.now_ms:
        return
    if turn.run == LIVE and time_ms - run.now_ms > TICK_GAP_MS:
        grace_ms = int(turn.rulebook.rules.outage_grace_seconds * 1000)
        turn.grace_ends_ms = run.grace_ends_ms = time_ms + grace_ms
    turn.now_ms = run.now_ms = time_ms
    for host in run.hosts.values():
        if host.due_ms <= time_ms:
            host.advance(time_ms, turn)


def _catch_up(host: HostWatch, time_ms: int, turn: Turn) -> None:
    """Fire the host's timers up to a record that lies between ticks, so that their spacing never matters."""
    if host.due_ms <= time_ms and (turn.run != LIVE or time_ms - turn.now_ms <= TICK_GAP_MS):
        host.advance(time_ms, turn)


def _obey(command: Command, run: RunState, turn: Turn) -> None:
    time_ms = max(command.time_ms, run.now_ms)
    kind, _, name = command.target.partition("/")
    if command.verb == "rules":
        run.rules = command.value
    elif command.verb == "lifecycle" and command.value != "running":
        run.declared[name] = Declared(command.value, command.time_ms)
    elif command.verb in ("lifecycle", "retire") and kind == "host":
        run.declared.pop(name, None)

    if kind == "host" and (host := run.hosts.get(name)):
        _catch_up(host, time_ms, turn)
        if command.verb == "lifecycle":
            declared = run.declared.get(name)
            host.declare(_pending_until_ms(declared, host, turn) if declared else None, time_ms, turn)
        elif command.verb == "clear":
            host.dismiss(time_ms, turn)
        elif command.verb == "retire":
            run.hosts.pop(name).retire(time_ms, turn)
    elif kind == "gpu":
        for host in run.hosts.values():
            if gpu := host.slots.gpus.get(name):
                _catch_up(host, time_ms, turn)
                if command.verb == "clear":
                    gpu.dismiss(time_ms, host.pending, host.outbox, turn)
                elif command.verb == "retire":
                    host.retire_gpu(gpu, time_ms, turn)


def _pending_until_ms(declared: Declared, host: HostWatch, turn: Turn) -> int:
    if declared.lifecycle not in EXPIRING_LIFECYCLES:
        return NEVER
    limits = turn.rulebook.thresholds(host.outbox.cluster, host.outbox.source)
    return declared.time_ms + int(limits.boot_expiry_seconds * 1000)
