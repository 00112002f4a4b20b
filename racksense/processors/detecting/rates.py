"""Counters as rates, and rates judged against the traffic that they came with."""

from statistics import median

from racksense.processors.state import State

# Shorter spans are too jumpy to hold a streak. Just under 10 s, so that sampling at 10 s gives one each time.
_SPAN_MS = 9000
_TYPICAL_PACKET_BYTES = 4096
_UNMARKED = 2**63  # above every value, so that the first is a baseline as after a reset
_OUTLIER = 10
_SPILL = 3


class Rates(State):
    """Each counter's rise per second over its latest span. After a reset it is unknown for one span."""

    marks: dict[str, tuple[int, int]] = {}  # value, time
    per_second: dict[str, float] = {}
    # In both directions.
    traffic_bytes: float | None = None
    traffic_packets: float | None = None

    def follow(self, sample: object, counters: tuple[str, ...], time_ms: int) -> None:
        marks, rates = self.marks, self.per_second
        for name in counters:
            if (value := getattr(sample, name)) is None:
                continue
            marked, marked_ms = marks.get(name) or (_UNMARKED, 0)
            if value < marked:
                rates.pop(name, None)
            elif time_ms - marked_ms >= _SPAN_MS:
                rates[name] = (value - marked) * 1000 / (time_ms - marked_ms) if value > marked else 0.0
            else:
                continue
            marks[name] = (value, time_ms)
        self.traffic_bytes = self.total("sent_bytes", "received_bytes")
        self.traffic_packets = self.total("sent_packets", "received_packets")
        if self.traffic_packets is None and self.traffic_bytes is not None:
            self.traffic_packets = self.traffic_bytes / _TYPICAL_PACKET_BYTES

    def total(self, one: str, other: str) -> float | None:
        """None if neither is known."""
        first, second = self.per_second.get(one), self.per_second.get(other)
        return second if first is None else first if second is None else first + second


def exceeds(rate: float | None, packets: float | None, per_million: float, floor: float) -> bool | None:
    """Whether a rate is high both for the traffic and in itself; None if it is unknown."""
    return None if rate is None else rate >= floor and rate * 1e6 >= per_million * (packets or 0)


def describe(what: str, rate: float | None, packets: float | None) -> str:
    if rate is None:
        return what
    return f"{rate:,.0f} {what} a second" + (
        f" ({rate * 1e6 / packets:,.0f} per million packets)" if packets else ""
    )


def background(rates: list[float | None]) -> float:
    """Where one rail is far worse than the rest, the level up to which they only feel its spill; else 0."""
    known = [rate for rate in rates if rate is not None]
    if len(known) < 3 or not any(known) or max(known) < _OUTLIER * median(known):
        return 0
    return _SPILL * median(known)
