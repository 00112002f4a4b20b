"""Escalates to a person when a GPU keeps returning to tier 2, or stays there."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

from racksense.config.guard import GuardSettings
from racksense.times import span

_REGULAR_WITHIN = 0.25  # of the mean gap


@dataclass
class _HotPeriod:
    began: float
    last_seen: float
    peak_celsius: float
    neighbours: set[int] = field(default_factory=set)


class Escalation:
    """Tracks one GPU's periods at tier 2 or above."""

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self._spells: deque[_HotPeriod] = deque()
        self._in_spell = False
        self._escalated_at = -math.inf

    def check(self, now: float, tier: int, celsius: float, hot_neighbours: set[int]) -> str | None:
        """Takes a reading. Gives the explanation when one is due, at most once in a window."""
        settings, spells = self._settings, self._spells
        began, self._in_spell = not self._in_spell, tier >= 2
        if not self._in_spell:
            return None
        if began:
            spells.append(_HotPeriod(now, now, celsius))
        spell = spells[-1]
        spell.last_seen, spell.peak_celsius = now, max(spell.peak_celsius, celsius)
        spell.neighbours |= hot_neighbours
        while len(spells) > 1 and spells[0].began < now - settings.escalation_window_seconds:
            spells.popleft()
        due = (
            len(spells) >= settings.escalation_count or now - spell.began >= settings.escalation_held_seconds
        )
        if not due or now - self._escalated_at < settings.escalation_window_seconds:
            return None
        self._escalated_at = now
        peak_celsius = max(each.peak_celsius for each in spells)
        return f"{self._how_often()} It peaked at {peak_celsius:g} °C. {self._with_whom()}"

    def _how_often(self) -> str:
        spells = self._spells
        held = span(sum(spell.last_seen - spell.began for spell in spells))
        if len(spells) == 1:
            return f"It has been at tier 2 or above for {held} without a break."
        gaps = [later.began - earlier.began for earlier, later in pairwise(spells)]
        mean = sum(gaps) / len(gaps)
        if len(gaps) == 1:
            rhythm = ""
        elif max(abs(gap - mean) for gap in gaps) <= _REGULAR_WITHIN * mean:
            rhythm = f", regularly, about every {span(mean)}, as with a repeating load"
        else:
            rhythm = f", irregularly, {span(min(gaps))} to {span(max(gaps))} apart"
        return f"It reached tier 2 {len(spells)} times in {span(sum(gaps))}{rhythm}, and spent {held} there."

    def _with_whom(self) -> str:
        if not (shared := [spell.neighbours for spell in self._spells if spell.neighbours]):
            return "No other GPU of the host was at a tier then: check this one's heat sink or cold plate."
        others = ", ".join(map(str, sorted(set().union(*shared))))
        return (
            f"Other GPUs of the host ({others}) were at a tier too, in {len(shared)} of {len(self._spells)} "
            "spells: check the host's fans, inlet air or coolant."
        )
