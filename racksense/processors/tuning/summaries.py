"""NIC rates on their way to the tuners: detectors gather them by leaf, and the correlator takes medians."""

from collections.abc import Iterable, Mapping
from statistics import median

from racksense.config.tuning import Tuning
from racksense.processors.detecting.nics import NicWatch
from racksense.processors.detecting.source import Source
from racksense.processors.detecting.turn import Turn
from racksense.processors.state import State
from racksense.processors.tuning.knobs import Traffic
from racksense.schemas.findings import LeafTraffic, NicTraffic

PERIOD_MS = 10_000


class Summariser(State):
    period: int = 0
    # By host: where its latest rates begin at the earliest, and where they end.
    spans: dict[str, tuple[int, int]] = {}

    def summaries(self, sources: Mapping[str, Source], turn: Turn) -> list[LeafTraffic]:
        """At the first tick of each period. Every partition gives them the same time, so that they meet."""
        config, period = turn.rulebook.rules.tuning, turn.now_ms // PERIOD_MS
        if period == self.period or not (config.ecn or config.flowlet):
            return []
        self.period = period
        earlier, self.spans = self.spans, {}
        leaves = {}
        for leaf in filter(config.covers, turn.inventory.nics_on_leaf):
            summary = LeafTraffic(period * PERIOD_MS, "", leaf)
            if (switch := sources.get(leaf)) and _has_port_errors(switch):
                summary.cluster, summary.link_errors = switch.outbox.cluster, True
            leaves[leaf] = summary
        for name, source in sources.items():
            nics = source.host.nics.by_name if source.host else {}
            end_ms = max((nic.rates.marked_ms for nic in nics.values()), default=0)
            if not end_ms:
                continue
            start_ms, known_end_ms = earlier.get(name, (end_ms, end_ms))
            start_ms = start_ms if end_ms == known_end_ms else known_end_ms
            self.spans[name] = (start_ms, end_ms)
            if start_ms == end_ms or turn.now_ms - end_ms > end_ms - start_ms + PERIOD_MS:
                continue
            expected = turn.rulebook.thresholds(source.outbox.cluster, name).reordering_expected
            for nic_name, nic in nics.items():
                planned = turn.inventory.nics.get((name, nic_name))
                if planned and planned.leaf in leaves and (nic.cadence.read_ms or 0) >= end_ms:
                    summary = leaves[planned.leaf]
                    summary.cluster = source.outbox.cluster
                    summary.link_errors |= nic.has_link_errors
                    summary.nics += _rates(nic, start_ms, end_ms, expected)
        return [summary for summary in leaves.values() if summary.cluster]


def _has_port_errors(source: Source) -> bool:
    switch = source.equipment and source.equipment.switch
    return bool(switch and any(port.rates.per_second.get("link_errors") for port in switch.ports.values()))


def _rates(nic: NicWatch, start_ms: int, end_ms: int, reordering_expected: bool) -> list[NicTraffic]:
    rates, traffic_bytes, packets = nic.rates.per_second, nic.rates.traffic_bytes, nic.rates.traffic_packets
    if traffic_bytes is None:
        return []

    def per_million(rate: float | None) -> float | None:
        return None if rate is None else rate * 1e6 / max(packets or 0, 1)

    return [
        NicTraffic(
            start_ms,
            end_ms,
            gigabits=traffic_bytes * 8e-9,
            pauses_received_per_second=rates.get("pause_frames_received"),
            pauses_sent_per_second=rates.get("pause_frames_sent"),
            drops_per_million=per_million(rates.get("drops")),
            marks_per_million=per_million(nic.rates.total("ecn_marks", "cnps_handled")),
            reordered_per_million=None if reordering_expected else per_million(nic.reordered),
        )
    ]


def median_traffic(parts: list[LeafTraffic], seen_until_ms: int, config: Tuning) -> Traffic | None:
    """Of a leaf's loaded NICs, so that one bad NIC moves nothing. None if most of this is old news."""
    nics = [nic for part in parts for nic in part.nics]
    nics = [nic for nic in nics if nic.gigabits >= config.loaded_gigabits] or nics
    if sum(nic.end_ms > seen_until_ms for nic in nics) * 2 <= len(nics):
        return None
    pauses = _median(nic.pauses_received_per_second for nic in nics)
    if pauses and any((nic.pauses_sent_per_second or 0) >= pauses / 2 for nic in nics):
        pauses = None  # They start at a host that can't keep up, and the leaf only passes them on.
    reordered = _median(nic.reordered_per_million for nic in nics)
    return Traffic(
        min(nic.start_ms for nic in nics),
        max(nic.end_ms for nic in nics),
        median(nic.gigabits for nic in nics),
        pauses,
        _median(nic.drops_per_million for nic in nics),
        _median(nic.marks_per_million for nic in nics),
        None if any(part.link_errors for part in parts) else reordered,
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
