"""Counters as rates, and rates judged against the traffic that they came with."""

from statistics import median

from racksense.processors.state import State

# Shorter spans are too jumpy to hold a streak. Just under 10 s, so that sampling at 10 s gives one each time.
_SPAN_MS = 9000
_TYPICAL_PACKET_BYTES = 4096
_OUTLIER = 10
_SPILL = 3


class Rates(State):
    """Each counter's rise per second over its latest span. After a reset it is unknown for one span."""

    marks: dict[str, tuple[int, int]] = {}  # value, time
    per_second: dict[str, float] = {}

    def follow(self, sample: object, counters: tuple[str, ...], time_ms: int) -> None:
        marks = self.marks
        for name in counters:
            if (value := getattr(sample, name)) is None:
                continue
            mark = marks.get(name)
            if mark is None or value < mark[0]:
                self.per_second.pop(name, None)
            elif time_ms - mark[1] >= _SPAN_MS:
                self.per_second[name] = (value - mark[0]) * 1000 / (time_ms - mark[1])
            else:
                continue
            marks[name] = (value, time_ms)

    def total(self, *names: str) -> float | None:
        """None if none of them is known."""
        known = [rate for name in names if (rate := self.per_second.get(name)) is not None]
        return sum(known) if known else None

    @property
    def traffic_bytes(self) -> float | None:
        return self.total("sent_bytes", "received_bytes")

    @property
    def traffic_packets(self) -> float | None:
        packets = self.total("sent_packets", "received_packets")
        if packets is None and (traffic := self.traffic_bytes) is not None:
            return traffic / _TYPICAL_PACKET_BYTES
        return packets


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
    if len(known) < 3 or max(known) < _OUTLIER * median(known):
        return 0
    return _SPILL * median(known)
