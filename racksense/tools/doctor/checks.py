"""What a probe can find."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple, TypeAlias

from racksense.config import Config
from racksense.intake import CLOCK_TOLERANCE_MS
from racksense.processors.coverage import Field
from racksense.schemas.telemetry import Reading
from racksense.times import span, to_ms

_NOTABLE_SKEW_MS = 5000


class Check(NamedTuple):
    name: str
    status: Literal["ok", "skipped", "warning", "failed"]
    detail: str
    advice: str = ""


class Reported(NamedTuple):
    """Fields that stored samples have."""

    fields: set[Field]


# Besides its checks, a probe hands over the samples that it came across: they show which rules are blind.
Result: TypeAlias = Check | Reading | Reported
Probe: TypeAlias = Callable[[Config], Iterator[Result]]


def clock_check(peer: str, theirs_ms: int, before_ms: int, after_ms: int) -> Check:
    """The peer read its clock at some moment between our two readings, so a slow answer is no skew."""
    ahead_ms = max(before_ms - theirs_ms, 0) + min(after_ms - theirs_ms, 0)
    if abs(ahead_ms) <= _NOTABLE_SKEW_MS:
        return Check(
            "clock", "ok", f"no more than {span(_NOTABLE_SKEW_MS / 1000)} of skew seen against {peer}"
        )
    return Check(
        "clock",
        "failed" if abs(ahead_ms) > CLOCK_TOLERANCE_MS else "warning",
        f"this machine is {span(abs(ahead_ms) / 1000)} {'ahead of' if ahead_ms > 0 else 'behind'} {peer}",
        "Run NTP on both; `timedatectl` shows whether a clock is synchronised.",
    )


def date_checks(peer: str, date_header: str | None, before_ms: int, after_ms: int) -> Iterator[Check]:
    with suppress(ValueError, TypeError):  # There is none, or it is no date.
        # The header drops the fraction of its second.
        yield clock_check(peer, to_ms(parsedate_to_datetime(date_header or "")), before_ms - 1000, after_ms)
