"""An incident as the correlator keeps it, and as it is published."""

import hashlib
from itertools import islice
from statistics import median

from msgspec import field

from racksense.processors.causes import describe, kind_of, priority
from racksense.processors.correlating.exposure import Exposure
from racksense.processors.correlating.faults import Explanation, Fault
from racksense.processors.correlating.topology import Topology
from racksense.processors.state import State
from racksense.schemas.findings import Evidence, GpuSlot, Incident, Signal

MAX_GPUS = 72
MAX_EVIDENCE = 50

_NOTABLE_SLOWDOWN_CHANGE = 10


def incident_id(run: str, signal: Signal, parent: str = "") -> str:
    """The same however the signal travelled. `parent` tells apart a fault that outlived an incident."""
    origin = "\n".join([run, signal.device, signal.rule, str(signal.onset_ms), parent])
    return "rs-" + hashlib.blake2b(origin.encode(), digest_size=8).hexdigest()


class Told(State):
    """What the last revision said of a host's parts."""

    summary: str
    gpus: list[GpuSlot]


class Case(State):
    id: str
    cause: str
    at: str
    since_ms: int
    opened_ms: int
    earlier: list[str] = []
    revision: int = 0
    severity: str = "warning"
    faults: dict[str, None] = {}  # keys of its faults that have not ended, in order
    signals: dict[str, Signal] = {}  # all since it last opened, by device and rule
    news: list[str] = []  # changes yet to be published
    told_slowdown_percent: float | None = None
    told: Told | None = None
    acknowledged_by: str | None = None
    resolved_ms: int | None = None
    resolution: str | None = None
    duplicate_of: str | None = None
    exposure: Exposure = field(default_factory=Exposure)

    @property
    def explanation(self) -> Explanation:
        return Explanation(self.cause, self.at)

    @property
    def slowdown_percent(self) -> float | None:
        raised = (
            signal for signal in islice(self.signals.values(), MAX_EVIDENCE) if signal.state == "raised"
        )
        known = [signal.slowdown_percent for signal in raised if signal.slowdown_percent is not None]
        return median(known) if known else None

    def admit(self, fault: Fault) -> None:
        fault.incident, self.faults[fault.key] = self.id, None
        for signal in fault.signals.values():
            self.record(signal)

    def record(self, signal: Signal) -> str | None:
        """Keep a signal as evidence. Returns what a person would want to hear of it, if anything."""
        key = f"{signal.device} {signal.rule}"
        known = self.signals.get(key)
        if signal.state not in ("raised", "cleared") and known is None:
            return None
        self.signals[key] = signal
        if signal.slowdown_percent is not None or (known and known.slowdown_percent is not None):
            since_ms = signal.time_ms if known else signal.onset_ms
            self.exposure.take_pace(self.slowdown_percent, since_ms, signal.time_ms)
        if signal.severity == "critical":
            self.severity = "critical"
        if known is None or (signal.state == "raised" and known.advice != signal.advice):
            return f"{signal.device}: {signal.text}"
        slowdown = self.slowdown_percent if signal.state == "raised" else None
        if slowdown is None or abs(slowdown - (self.told_slowdown_percent or 0)) < _NOTABLE_SLOWDOWN_CHANGE:
            return None
        self.told_slowdown_percent = slowdown
        return f"the slow-down is now about {slowdown:.0f} %"

    def publish(
        self, run: str, cluster: str, action: str, change: str, time_ms: int, topology: Topology
    ) -> Incident:
        self.revision += 1
        self.news, self.told_slowdown_percent = [], self.slowdown_percent
        signals = list(self.signals.values())
        devices = dict.fromkeys(
            (device, each.source) for each in signals for device in (each.device, *each.also_affects)
        )
        gpus = list({slot.id: slot for device in devices for slot in topology.gpus(*device)}.values())
        source, cause = signals[0].source, describe(self.cause)
        host = topology.host_of(self.at, source)
        dark = {signal.source for signal in signals if signal.cause == "host_silent"}
        dark |= topology.only_fed_by(self.at) if self.cause == "breaker_trip" else set()
        # Evidence with advice of its own is the most telling, so it must survive the cut.
        signals.sort(key=lambda signal: not signal.advice)
        advice = list(islice(dict.fromkeys(signal.advice for signal in signals if signal.advice), 3))
        if not advice or any(signal.cause == self.cause and not signal.advice for signal in signals):
            advice.append(cause.advice)
        summary = f"{cause.title}: {topology.place(self.at, source)}{self._extent(topology, gpus, dark)}"
        if self.told and self.resolution in ("replaced", "retired"):
            # The topology has forgotten the part, but its ticket must keep the slot and the serial number.
            summary, gpus = self.told.summary, self.told.gpus
        self.told = Told(summary, gpus) if host else None
        named = (device.removeprefix("host/") for device, _ in devices if kind_of(device) == "host")
        self.exposure.reach(gpus, filter(None, (host, *named)))
        return Incident(
            run=run,
            id=self.id,
            revision=self.revision,
            time_ms=time_ms,
            action=action,
            change=change,
            cluster=cluster,
            cause=self.cause,
            culprit=topology.culprit(self.at),
            host=host,
            severity=self.severity,
            priority=priority(
                self.cause,
                self.at,
                self.severity,
                rack_is_out=topology.fill_a_rack(dark),
                in_domain=bool(host and topology.domain_of(host)),
            ),
            summary=summary,
            advice=" ".join(advice),
            since_ms=self.since_ms,
            affected_gpus=len(gpus),
            gpus=gpus[:MAX_GPUS],
            evidence=[
                Evidence(
                    signal.device,
                    signal.rule,
                    signal.severity,
                    signal.onset_ms,
                    signal.state == "raised",
                    signal.text,
                )
                for signal in signals[:MAX_EVIDENCE]
            ],
            earlier=self.earlier,
            resolution=self.resolution,
            duplicate_of=self.duplicate_of,
            acknowledged_by=self.acknowledged_by,
            slowdown_percent=self.told_slowdown_percent,
        )

    def _extent(self, topology: Topology, gpus: list[GpuSlot], dark: set[str]) -> str:
        first = next(iter(self.signals.values()))
        if first.device == self.at and first.also_affects:
            return "".join(f", and {topology.place(device, first.source)}" for device in first.also_affects)
        if self.cause == "breaker_trip" and gpus and not dark:
            return f", redundancy lost for {len(gpus):,} GPUs"
        if kind_of(self.at) in ("gpu", "nic") or len(gpus) < 2:
            return ""
        return f", {len(gpus):,} GPUs"
