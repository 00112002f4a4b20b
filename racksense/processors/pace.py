"""How much a NIC has slowed down, judged by its own past and by its sibling rails."""

from statistics import median
from typing import NamedTuple

from racksense.processors.state import State

_LEARNING_RATE = 0.1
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

    def learn(self, now: Work) -> None:
        usual = self.usual or now
        watts = now.gpu_watts and _blend(usual.gpu_watts or now.gpu_watts, now.gpu_watts)
        self.usual = Work(_blend(usual.traffic_bytes, now.traffic_bytes), _blend(usual.cnps, now.cnps), watts)


def _blend(usual: float, now: float) -> float:
    return usual + _LEARNING_RATE * (now - usual)


def _loss_percent(now: Work, reference: Work) -> float:
    loss = 1 - now.traffic_bytes / reference.traffic_bytes if reference.traffic_bytes else 0
    # A waiting GPU still shows 100 % utilisation, but draws less power. With more traffic it is only
    # in a phase that talks more than it computes.
    if now.gpu_watts is not None and reference.gpu_watts and loss > -0.05:
        loss = max(loss, 1 - now.gpu_watts / reference.gpu_watts)
    return 100 * max(0, loss)
