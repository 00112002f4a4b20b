"""A leaf's traffic as the tuners see it: the medians of the rates that the detectors gathered."""

from collections.abc import Iterable
from statistics import median

from racksense.config.tuning import Tuning
from racksense.processors.remediation.tuning.knobs import Traffic
from racksense.schemas.findings import LeafTraffic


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
