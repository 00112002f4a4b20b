"""The ranges of time that a question names: dates, the words that join them, and hours of a day."""

import re
from datetime import datetime, timedelta

from racksense.assistant.local.dates import (
    DAY,
    HOUR,
    PART_FIRST,
    TO,
    Calendar,
    Found,
    Period,
    midnight,
    within_day,
)
from racksense.queries.questions.query import DeclinedError

_CLOCK = r"(?:\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d|noon|midnight)"


def take_periods(text: str, now: datetime, earlier: datetime | None = None) -> tuple[str, list[Period]]:
    """The text with a ~ for each, and the periods. `text` is in lower case, and `now` in the asker's zone.

    `earlier` is where the last question's range began, which "the week before" goes back from.
    """
    if found := re.search(r"(?<![\w/-])\d\d?[/.]\d\d?[/.]\d{2,4}\b|(?<=on )\d\d?/\d\d?\b", text):
        raise DeclinedError("ambiguous", f"Is the day or the month first in {found[0]}? Name the month.")
    text = PART_FIRST.sub(r"\2 \1", text)
    text, hours = _take_hours(text)
    try:
        spans = _joined(text, Calendar(now, earlier).find(text))
    except (ValueError, OverflowError):
        raise DeclinedError("ambiguous", "That date is not in the calendar.") from None
    for span in reversed(spans):
        text = f"{text[: span.first]} ~ {text[span.last :]}"
    periods = [span.period for span in spans]
    if hours:
        text += "" if periods else " ~"
        periods = [within_day(period, *hours) for period in periods or [Period(midnight(now), None)]]
    return text, periods


def _joined(text: str, spans: list[Found]) -> list[Found]:
    """Takes in the words that make a range of one or two of them."""
    joined: list[Found] = []
    for first, last, (start, end) in spans:
        lead = re.search(
            r"\b(since|after|before|prior to|until|till|up to|as of|at|by|from|between|starting) $",
            text[:first],
        )
        word = lead[1] if lead else ""
        link = text[joined[-1].last : first].strip() if joined else None
        is_between = link == "and" and text[joined[-1].first :].startswith("between")
        if is_between or link in ("to", "through", "thru", "until", "till", "-"):
            before = joined.pop()
            joined.append(Found(before.first, last, Period(before.period.start, end)))
            continue
        if onwards := re.match(r" (onwards?|on\b(?! \w)|(?:to|until|till|and) now)", text[last:]):
            word, last = "since", last + onwards.end()
        if word == "at" and start != end:
            word = ""
        if word in ("since", "starting", "after"):
            start, end = end if word == "after" else start, None
        elif word in ("before", "prior to", "until", "till", "up to", "as of", "at"):
            start, end = None, start if word in ("before", "prior to") else end
        joined.append(Found(lead.start() if lead else first, last, Period(start, end)))
    if any(span.period.start == span.period.end for span in joined):
        raise DeclinedError("ambiguous", "That is a moment. Give me a range, such as “since” it.")
    return joined


def _take_hours(text: str) -> tuple[str, tuple[timedelta, timedelta | None] | None]:
    if match := re.search(
        rf"(?:between |from )?(?<![\w:-])(?<!\d )({_CLOCK}|\d\d?){TO}({_CLOCK})(?: utc)?", text
    ):
        first = match[1] if not match[1].isdigit() else match[1] + match[2].lstrip("0123456789: ")
        start, end = _clock(first), _clock(match[2])
        return text.replace(match[0], " "), (start, end + DAY * (end <= start))
    if match := re.search(rf"(?:since|after) ({_CLOCK})(?: utc)?", text):
        return text.replace(match[0], " "), (_clock(match[1]), None)
    return text, None


def _clock(text: str) -> timedelta:
    if text in ("noon", "midnight"):
        return 12 * HOUR * (text == "noon")
    hour, minute, *_ = (*map(int, re.findall(r"\d+", text)), 0)
    if text.endswith("m"):
        hour = hour % 12 + 12 * text.endswith("pm")
    return timedelta(hours=hour, minutes=minute)
