"""How often the demo's fleet is sampled: seldom while nothing happens, so that a day plays in seconds."""

from collections import deque
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

QUIET_SECONDS = 300
FAULT_SECONDS = 30
PRESENT_SECONDS = 10

_LATELY_SECONDS = 360
# Enough samples for the rules to learn the new pace before a fault, and for hosts to be back after it.
_LEAD_SECONDS = 3 * FAULT_SECONDS
_TAIL_SECONDS = 2 * FAULT_SECONDS
# A source is overdue after one and a half of its usual intervals, so they may only grow by degrees.
_GROWTH = 1.5
_USUAL_OF = 5


class Spell(NamedTuple):
    """A time with faults in it."""

    start_seconds: float
    end_seconds: float


def intervals(spells: Sequence[Spell], present_seconds: float) -> Iterator[int]:
    """The seconds from each sample to the next, without end. `spells` are in order."""
    elapsed, recent = 0, deque([QUIET_SECONDS] * _USUAL_OF, _USUAL_OF)
    while elapsed < present_seconds - _LATELY_SECONDS:
        spell = next((each for each in spells if elapsed < each.end_seconds + _TAIL_SECONDS), None)
        calm_seconds = spell.start_seconds - _LEAD_SECONDS - elapsed if spell else QUIET_SECONDS
        seconds = max(FAULT_SECONDS, int(min(QUIET_SECONDS, _GROWTH * median_low(recent), calm_seconds)))
        recent.append(seconds)
        elapsed += seconds
        yield seconds
    while True:
        yield PRESENT_SECONDS
