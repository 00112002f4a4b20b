"""What a contestant told people, in one form for both."""

import math
from itertools import pairwise
from typing import NamedTuple

from benchmarks.score.scenarios import START_MS
from racksense.schemas.findings import Incident


class Opening(NamedTuple):
    """A ticket from its opening or reopening until it resolves, with the last diagnosis that it carried."""

    ticket: str  # a reopening has that of an earlier opening
    seconds: float
    cause: str
    culprit: str
    closed_seconds: float = math.inf
    news_seconds: tuple[float, ...] = ()  # when it gave another diagnosis, or became more urgent
    revised: bool = False  # it opened with another diagnosis
    merged: bool = False  # into another ticket, so that its own diagnosis earns nothing

    def is_open(self, seconds: float) -> bool:
        return self.seconds <= seconds < self.closed_seconds


def openings_of(revisions: list[Incident], names: dict[str, str]) -> list[Opening]:
    """`names` has the labels' names for culprits that racksense knows by another."""
    lives, latest = [], {}
    for each in revisions:
        if each.action in ("open", "reopen"):
            latest[each.id] = []
            lives.append(latest[each.id])
        latest[each.id].append(each)
    return [_opening(life, names) for life in lives]


def _opening(life: list[Incident], names: dict[str, str]) -> Opening:
    first, last = life[0], life[-1]
    return Opening(
        ticket=first.id,
        seconds=_seconds(first),
        cause=last.cause,
        culprit=names.get(last.culprit, last.culprit),
        closed_seconds=next((_seconds(each) for each in life if each.action == "resolve"), math.inf),
        news_seconds=tuple(_seconds(new) for old, new in pairwise(life) if _is_news(old, new)),
        revised=(first.cause, first.culprit) != (last.cause, last.culprit),
        merged=last.resolution == "duplicate",
    )


def _is_news(old: Incident, new: Incident) -> bool:
    is_another = (old.cause, old.culprit) != (new.cause, new.culprit)
    return new.action != "resolve" and (is_another or new.priority < old.priority)


def _seconds(revision: Incident) -> float:
    return (revision.time_ms - START_MS) / 1000
