"""How much a NIC has slowed down, judged by its own past and by its sibling rails."""

from statistics import median
from typing import NamedTuple

from racksense.processors.state import State

# The usual pace is that of the last quarter of an hour or so, which a slow ramp does not drag along.
_MEMORY_MS = 900_000
_NEW_JOB_MS = 60_000
_GAIN = 1.5  # so much more traffic is another job, or the first whole span of this one
_SMOOTHING = 0.3
# Congestion control that merely works sends CNPs all the time. Only a surge of them explains a slow-down.
_CNP_SURGE = 3


class Work(NamedTuple):
    """Per second."""

    traffic_bytes: float
    cnps: float
    gpu_watts: float | None


class Pace(State):
    usual: Work | None = None
    since_ms: int = 0
    learned_ms: int = 0
    worked_ms: int = 0
    slowdown_percent: float | None = None

    def is_held_back(self, now: Work, siblings: list[Work], level_percent: float) -> bool:
        """Whether it has slowed while its CNPs surged. Also updates `slowdown_percent`.

        A synchronous job slows on every rail, which only the past shows. A job that was slow from its start
        shows only beside its siblings.
        """
        references = [self.usual] if self.usual else []
        if len(siblings) >= 2:
            typical = median(each.traffic_bytes for each in siblings), median(each.cnps for each in siblings)
            references.append(Work(*typical, None))
        losses = [(_loss_percent(now, reference), reference) for reference in references]
        if losses:
            loss = max(loss for loss, _ in losses)
            earlier = loss if self.slowdown_percent is None else self.slowdown_percent
            self.slowdown_percent = earlier + _SMOOTHING * (loss - earlier)
        return any(
            loss >= level_percent and now.cnps >= _CNP_SURGE * reference.cnps for loss, reference in losses
        )

    def learn(self, now: Work, time_ms: int) -> None:
        usual, self.worked_ms = self.usual, time_ms
        if usual is None or now.traffic_bytes > _GAIN * usual.traffic_bytes:
            self.usual, self.since_ms, self.learned_ms = now, time_ms, time_ms
        # A surge of CNPs may be the start of trouble. Only one that stays harmless becomes the usual.
        elif now.cnps <= _CNP_SURGE * usual.cnps or time_ms - self.learned_ms > _MEMORY_MS:
            weight = min(1, (time_ms - self.learned_ms) / min(_MEMORY_MS, 1 + time_ms - self.since_ms))
            traffic, cnps, watts = (
                old + weight * (new - old) if old is not None and new is not None else new
                for old, new in zip(usual, now, strict=True)
            )
            self.usual, self.learned_ms = Work(traffic or 0, cnps or 0, watts), time_ms

    def rest(self, time_ms: int, keep: bool) -> None:
        """No job is using the NIC. After more than a pause, the next job has a pace of its own."""
        self.slowdown_percent = None
        if not keep and time_ms - self.worked_ms > _NEW_JOB_MS:
            self.usual = None


def _loss_percent(now: Work, reference: Work) -> float:
    loss = 1 - now.traffic_bytes / reference.traffic_bytes if reference.traffic_bytes else 0
    # A waiting GPU still shows 100 % utilisation, but draws less power. With more traffic it is only
    # in a phase that talks more than it computes.
    if now.gpu_watts is not None and reference.gpu_watts and loss > -0.05:
        loss = max(loss, 1 - now.gpu_watts / reference.gpu_watts)
    return 100 * max(0, loss)
