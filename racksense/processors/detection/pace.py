"""How much a NIC has slowed down, judged by its own past and by its sibling rails."""

from statistics import median

from racksense.processors.state import State

# The usual pace is that of the last quarter of an hour or so, which a slow ramp does not drag along.
_MEMORY_MS = 900_000
_NEW_JOB_MS = 60_000
_GAIN = 1.5  # so much more traffic is another job, or the first whole span of this one
_SMOOTHING = 0.3
# Congestion control that merely works sends CNPs all the time. Only a surge of them explains a slow-down.
_CNP_SURGE = 3


class Work(State):
    """Per second."""

    traffic_bytes: float
    cnps: float
    gpu_watts: float | None


def typical_of(rails: list[Work]) -> Work | None:
    if len(rails) < 3:
        return None
    return Work(median([each.traffic_bytes for each in rails]), median([each.cnps for each in rails]), None)


class Pace(State):
    usual: Work | None = None
    since_ms: int = 0
    learned_ms: int = 0
    worked_ms: int = 0
    slowdown_percent: float | None = None

    def compare(self, now: Work, typical: Work | None) -> float:
        """The largest loss in percent that came with a surge of CNPs. Also updates `slowdown_percent`.

        A synchronous job slows on every rail, which only the past shows. A job that was slow from its start
        shows only beside what is `typical` of the host's rails.
        """
        loss = with_cnps = -1.0
        for reference in (self.usual, typical):
            if reference:
                lost = _loss_percent(now, reference)
                loss = lost if lost > loss else loss
                if lost > with_cnps and now.cnps >= _CNP_SURGE * reference.cnps:
                    with_cnps = lost
        if loss >= 0:
            earlier = loss if self.slowdown_percent is None else self.slowdown_percent
            self.slowdown_percent = earlier + _SMOOTHING * (loss - earlier)
        return with_cnps

    def learn(self, now: Work, time_ms: int) -> None:
        usual, self.worked_ms = self.usual, time_ms
        if usual is None or now.traffic_bytes > _GAIN * usual.traffic_bytes:
            self.usual, self.since_ms, self.learned_ms = now, time_ms, time_ms
        # A surge of CNPs may be the start of trouble. Only one that stays harmless becomes the usual.
        elif now.cnps <= _CNP_SURGE * usual.cnps or time_ms - self.learned_ms > _MEMORY_MS:
            weight = min(1, (time_ms - self.learned_ms) / min(_MEMORY_MS, 1 + time_ms - self.since_ms))
            usual.traffic_bytes += weight * (now.traffic_bytes - usual.traffic_bytes)
            usual.cnps += weight * (now.cnps - usual.cnps)
            if now.gpu_watts is not None:
                earlier = usual.gpu_watts or now.gpu_watts
                usual.gpu_watts = earlier + weight * (now.gpu_watts - earlier)
            self.learned_ms = time_ms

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
    return 100 * loss if loss > 0 else 0
