"""A host's RDMA NICs: congestion, reordering and bad links, from their counters alone."""

from statistics import fmean
from typing import NamedTuple

from msgspec import field

from racksense.config.rules import Thresholds
from racksense.processors.gpu import GpuWatch
from racksense.processors.link_rules import CONGESTION, LINK, LOAD_BALANCING, PAUSED, PAUSING, LinkEnd
from racksense.processors.pace import Pace, Work
from racksense.processors.rates import background, describe, exceeds
from racksense.processors.state import State
from racksense.processors.troubles import Finding, Rule
from racksense.processors.turn import Moment
from racksense.processors.windows import Rise
from racksense.schemas.fabric import NicSample
from racksense.schemas.findings import NicSlot
from racksense.times import span

DROPPING = Rule("drops", CONGESTION, "critical")
STALLED = Rule("paused_time", CONGESTION, "critical")
SLOWED = Rule("slowed_by_cnps", CONGESTION, "critical")
REORDERING = Rule("reordering", LOAD_BALANCING, "critical")
CORRUPTING = Rule("reordering_with_errors", LINK, "critical")
VANISHED = Rule("nic_silent", "telemetry_lost", "warning")

MAX_NICS_PER_HOST = 256

# Errors come in bursts, and less often than samples do. One or two explain no lasting reordering.
_ERROR_WINDOW_SECONDS = 300
_TELLING_ERRORS = 3
_COUNTERS = (
    *("sent_bytes", "received_bytes", "sent_packets", "received_packets", "drops", "link_errors"),
    *("out_of_sequence", "sequence_errors", "ecn_marks", "cnps_sent", "cnps_handled"),
    *("pause_frames_received", "pause_frames_sent", "pause_received_us"),
)


class Siblings(NamedTuple):
    """What a NIC is compared with: its host's other rails."""

    work: list[Work]
    pauses_background: float
    reordering_background: float


class NicWatch(LinkEnd, kw_only=True):
    pace: Pace = field(default_factory=Pace)
    nearest_gpus: list[str] = []  # PCI addresses
    firmware_version: str | None = None
    rate_gigabits: float | None = None
    errors: Rise = field(default_factory=Rise)

    @property
    def reordered(self) -> float | None:
        return self.rates.total("out_of_sequence", "sequence_errors")

    @property
    def has_link_errors(self) -> bool:
        return self.errors.total >= _TELLING_ERRORS

    def work(self, gpus: list[GpuWatch], limits: Thresholds) -> Work | None:
        """None unless a job is using it."""
        traffic = self.rates.traffic_bytes or self.rates.traffic_packets
        loads = [gpu.utilization_percent for gpu in gpus if gpu.utilization_percent is not None]
        if not (traffic and self.is_busy(limits)) or (loads and max(loads) < limits.idle_utilization_percent):
            return None
        watts = [gpu.power_watts for gpu in gpus if gpu.power_watts is not None]
        return Work(
            traffic, self.rates.total("cnps_sent", "cnps_handled") or 0, fmean(watts) if watts else None
        )

    def check(
        self,
        sample: NicSample,
        work: Work | None,
        siblings: Siblings,
        is_expected: bool,
        time_ms: int,
        limits: Thresholds,
    ) -> list[Finding]:
        rates = self.rates.per_second
        findings = self.check_link(sample.link_up, sample.link_downs, is_expected, time_ms, limits)
        findings += self.check_pauses(time_ms, limits, siblings.pauses_background)
        level = (limits.drops_per_million, limits.fabric_errors_per_second)
        findings += self.check_rate(DROPPING, rates.get("drops"), "dropped packets", level, time_ms, limits)
        if (paused_us := rates.get("pause_received_us")) or self.spells:
            percent = (paused_us or 0) / 10_000
            stalled = None if paused_us is None else percent >= limits.paused_percent
            findings += self.mostly(STALLED, stalled, f"paused {percent:.0f} % of the time", time_ms, limits)
        self.errors.follow(sample.link_errors, time_ms, _ERROR_WINDOW_SECONDS, _TELLING_ERRORS)
        findings += self._check_reordering(siblings.reordering_background, time_ms, limits)
        findings += self._check_pace(work, siblings.work, time_ms, limits)

        if work is None:
            self.pace.rest(time_ms, keep=self.troubles is not None)
        elif not findings:
            self.pace.learn(work, time_ms)
        for finding in findings:
            if work and self.pace.slowdown_percent is not None:
                finding.slowdown_percent = float(round(self.pace.slowdown_percent))
        return findings

    @property
    def starts_pauses(self) -> bool:
        return PAUSED.name not in self.spells and "pause_frames_received" in self.rates.per_second

    def _check_reordering(self, background: float, time_ms: int, limits: Thresholds) -> list[Finding]:
        level = (limits.reordered_per_million, max(limits.fabric_errors_per_second, background))
        findings = self.check_rate(
            REORDERING, self.reordered, "packets out of sequence", level, time_ms, limits
        )
        if not self.has_link_errors:
            return [] if limits.reordering_expected else findings
        # A corrupted packet is dropped, which puts the next one out of sequence.
        for finding in findings:
            finding.rule, finding.text = CORRUPTING, f"{finding.text}, with CRC or FEC errors"
        return findings

    def _check_pace(
        self, work: Work | None, siblings: list[Work], time_ms: int, limits: Thresholds
    ) -> list[Finding]:
        slowed, packets = False, self.rates.traffic_packets
        if work:
            # Once it counts as slowed, it takes a clear gain to count as well again.
            level = limits.slowdown_percent / (2 if SLOWED.name in self.spells else 1)
            many_cnps = exceeds(work.cnps, packets, limits.cnps_per_million, limits.fabric_errors_per_second)
            slowed = self.pace.is_held_back(work, siblings, level) and bool(many_cnps)
        what = (
            f"slowed down, with {describe('CNPs', work.cnps, packets)}," if work and slowed else "slowed down"
        )
        return self.mostly(SLOWED, slowed, what, time_ms, limits)


class Nics(State):
    by_name: dict[str, NicWatch] = {}
    changed: bool = False  # since the last roster

    def follow(self, samples: list[NicSample], gpus: dict[str, GpuWatch], moment: Moment) -> None:
        limits, host, time_ms = moment.limits(), moment.outbox.source, moment.time_ms
        fresh = [
            (sample, nic)
            for sample in samples
            if (nic := self._watch(sample)) and nic.cadence.is_new(time_ms)
        ]
        if not fresh:
            return
        for sample, nic in fresh:
            nic.hear(moment, limits)
            nic.rates.follow(sample, _COUNTERS, time_ms)
        work = {
            name: nic.work(self._gpus_of(name, gpus, moment), limits) for name, nic in self.by_name.items()
        }
        planned, nics = moment.turn.inventory.nics, self.by_name.values()
        pauses = background([nic.rates.total("pause_frames_received", "pause_frames_sent") for nic in nics])
        reordering = background([nic.reordered for nic in nics if not nic.has_link_errors])
        for sample, nic in fresh:
            # A storage NIC is no measure for the compute rails, nor they for it.
            kind = (nic.rate_gigabits, (host, sample.name) in planned)
            siblings = [
                theirs
                for name, other in self.by_name.items()
                if other is not nic
                and (theirs := work[name])
                and (other.rate_gigabits, (host, name) in planned) == kind
            ]
            findings = nic.check(
                sample, work[sample.name], Siblings(siblings, pauses, reordering), kind[1], time_ms, limits
            )
            for finding in findings:
                if finding.rule is PAUSING and nic.starts_pauses:
                    finding.advice = (
                        f"Pause frames start at {host} {sample.name}, whose host does not keep up."
                    )
            findings += nic.check_custom("nic", sample, moment)
            nic.judge(f"nic/{host}/{sample.name}", sample, findings, moment, limits, nic.unproven(limits))

    def find_vanished(self, returned_ms: int, moment: Moment) -> None:
        limit_ms = moment.limits().source_silence_seconds * 1000
        for name, nic in self.by_name.items():
            since_ms = max(nic.cadence.read_ms or 0, returned_ms)
            if moment.time_ms - since_ms > max(limit_ms, nic.cadence.limit_ms):
                text = (
                    f"no sample for {span((moment.time_ms - since_ms) / 1000)}, while its host still reports"
                )
                nic.lapse_onsets(moment)
                nic.note(f"nic/{moment.outbox.source}/{name}", [Finding(VANISHED, since_ms, text)], moment)

    def roster(self, gpus: dict[str, GpuWatch]) -> list[NicSlot]:
        return [
            NicSlot(name, [gpu.slot.id for gpu in gpus.values() if gpu.slot.pci_address in nic.nearest_gpus])
            for name, nic in self.by_name.items()
        ]

    def _watch(self, sample: NicSample) -> NicWatch | None:
        nic = self.by_name.get(sample.name)
        if nic is None:
            if len(self.by_name) >= MAX_NICS_PER_HOST:
                return None
            nic = self.by_name[sample.name] = NicWatch()
            self.changed = True
        nic.rate_gigabits = (
            sample.rate_gigabits if sample.link_up and sample.rate_gigabits else nic.rate_gigabits
        )
        if (info := sample.info) and (info.nearest_gpus, info.firmware_version) != (
            nic.nearest_gpus,
            nic.firmware_version,
        ):
            nic.nearest_gpus, nic.firmware_version, self.changed = (
                info.nearest_gpus,
                info.firmware_version,
                True,
            )
        return nic

    def _gpus_of(self, name: str, gpus: dict[str, GpuWatch], moment: Moment) -> list[GpuWatch]:
        if (planned := moment.turn.inventory.nics.get((moment.outbox.source, name))) and planned.gpus:
            return [gpu for gpu in gpus.values() if gpu.slot.index in planned.gpus]
        nearest = self.by_name[name].nearest_gpus
        return (
            [gpu for gpu in gpus.values() if gpu.slot.pci_address in nearest]
            if nearest
            else list(gpus.values())
        )
