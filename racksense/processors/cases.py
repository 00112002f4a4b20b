"""An incident as the correlator keeps it, and as it is published."""

import hashlib
from itertools import islice

from racksense.processors.causes import CAUSES, kind_of, priority
from racksense.processors.faults import Explanation
from racksense.processors.state import State
from racksense.processors.topology import Topology
from racksense.schemas.findings import Evidence, GpuSlot, Incident, Signal

MAX_GPUS = 72
MAX_EVIDENCE = 50


def incident_id(run: str, signal: Signal, parent: str = "") -> str:
    """The same however the signal travelled. `parent` tells apart a fault that outlived an incident."""
    origin = "\n".join([run, signal.device, signal.rule, str(signal.onset_ms), parent])
    return "rs-" + hashlib.blake2b(origin.encode(), digest_size=8).hexdigest()


class Case(State):
    id: str
    cause: str
    culprit: str
    since_ms: int
    opened_ms: int
    earlier: list[str] = []
    revision: int = 0
    severity: str = "warning"
    faults: dict[str, None] = {}  # keys of its faults that have not ended, in order
    signals: dict[str, Signal] = {}  # all since it last opened, by device and rule
    news: list[str] = []  # changes yet to be published
    resolved_ms: int | None = None
    resolution: str | None = None
    duplicate_of: str | None = None

    @property
    def explanation(self) -> Explanation:
        return Explanation(self.cause, self.culprit)

    def record(self, signal: Signal) -> bool:
        """Keep a signal as evidence. True if a person would want to hear of it."""
        key = f"{signal.device} {signal.rule}"
        known = self.signals.get(key)
        if signal.state != "raised" and known is None and signal.state != "cleared":
            return False
        self.signals[key] = signal
        if signal.severity == "critical":
            self.severity = "critical"
        return known is None or known.advice != signal.advice

    def publish(
        self, run: str, cluster: str, action: str, change: str, time_ms: int, topology: Topology
    ) -> Incident:
        self.revision += 1
        self.news = []
        signals = list(self.signals.values())
        devices = dict.fromkeys((signal.device, signal.source) for signal in signals)
        gpus = list({slot.id: slot for device in devices for slot in topology.gpus(*device)}.values())
        host = signals[0].source if kind_of(self.culprit) in ("gpu", "host") else None
        cause = CAUSES[self.cause]
        specific_advice = [signal.advice for signal in signals if signal.advice]
        return Incident(
            run=run,
            id=self.id,
            revision=self.revision,
            time_ms=time_ms,
            action=action,
            change=change,
            cluster=cluster,
            cause=self.cause,
            culprit=self.culprit,
            host=host,
            severity=self.severity,
            priority=priority(self.culprit, self.severity),
            summary=f"{cause.title}: {self._place(host, gpus, len(devices))}",
            advice=" ".join(islice(dict.fromkeys(specific_advice), 3)) or cause.advice,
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
        )

    def _place(self, host: str | None, gpus: list[GpuSlot], devices: int) -> str:
        kind, _, name = self.culprit.partition("/")
        if kind == "gpu":
            return f"{host} GPU {name if gpus[0].index is None else gpus[0].index}"
        if kind == "host":
            return name if devices == 1 else f"{name}, {len(gpus)} GPUs"
        return f"{kind} {name}, {len(gpus)} GPUs"
