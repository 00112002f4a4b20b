"""When a GPU's trend will take it past a threshold."""

import math
from collections import deque

# The short one sees a job start, the long one a failing fan.
_WINDOWS_SECONDS = (30, 120)
_LEAST_RISE_CELSIUS = 0.5  # between thirds of a window; sensors give whole degrees
_FARTHEST_CELSIUS = 20
_SPACING_SECONDS = 0.9


class Forecast:
    """A heat sink levels off, so a straight line would cry wolf at the start of every job.

    This takes the means of a window's three thirds, and lets the rise go on shrinking as it did
    from the first pair to the second.
    """

    def __init__(self, horizon_seconds: float) -> None:
        self._horizon_seconds = horizon_seconds
        self._readings: deque[tuple[float, float]] = deque()
        self._began = math.inf
        self._warned_of = math.nan
        self._quiet_until = -math.inf

    def warning(self, now: float, celsius: float, threshold: float) -> float | None:
        """Takes a reading. Gives the seconds left if they are within the horizon, once for each approach."""
        readings, self._began = self._readings, min(self._began, now)
        if not readings or now - readings[-1][0] >= _SPACING_SECONDS:
            readings.append((now, celsius))
        while readings[0][0] <= now - _WINDOWS_SECONDS[-1]:
            readings.popleft()
        if not 0 < threshold - celsius <= _FARTHEST_CELSIUS:
            return None
        seconds = min(self._seconds_to(threshold, celsius, now, window) for window in _WINDOWS_SECONDS)
        if seconds > self._horizon_seconds:
            return None
        repeat = threshold == self._warned_of and now < self._quiet_until
        self._warned_of, self._quiet_until = threshold, now + self._horizon_seconds
        return None if repeat else seconds

    def _seconds_to(self, threshold: float, celsius: float, now: float, window_seconds: float) -> float:
        third_seconds = window_seconds / 3
        thirds: tuple[list[float], ...] = ([], [], [])
        for time, value in self._readings:
            if (age := int((now - time) / third_seconds)) < 3:
                thirds[age].append(value)
        if not all(thirds) or now - self._began < window_seconds:
            return math.inf
        newest, middle, oldest = (sum(third) / len(third) for third in thirds)
        rise, earlier_rise = newest - middle, middle - oldest
        # One jump is no trend, and nor is a rise that has already stopped.
        goes_on = celsius - newest >= rise / 4 - _LEAST_RISE_CELSIUS
        if min(rise, earlier_rise) < _LEAST_RISE_CELSIUS or not goes_on:
            return math.inf
        return self._project(threshold - celsius, rise, earlier_rise) * third_seconds

    def _project(self, headroom: float, rise: float, earlier_rise: float) -> float:
        """The time left until the threshold, in thirds of the window."""
        if (ratio := rise / earlier_rise) >= 1:
            return headroom / rise
        # The newest mean is half a third old.
        still_to_come = rise * ratio**1.5 / (1 - ratio)
        return math.log(1 - headroom / still_to_come, ratio) if headroom < still_to_come else math.inf
