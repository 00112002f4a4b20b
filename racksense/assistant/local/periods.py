"""The ranges of time that a question names. docs/ask.md says what each phrase means.

Date libraries turn a phrase into one moment, and guess. A question needs both ends, and no guess.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from racksense.assistant.query import DeclinedError

NUMBERS = {
    word: number
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen".split()
    )
} | {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90, "dozen": 12}

_MONTHS = "january february march april may june july august september october november december".split()
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
TIME_WORDS = {*_MONTHS, *_WEEKDAYS, "yesterday", "today", "tonight", "night", "weekend", "morning", "afternoon"}
TIME_WORDS |= {"evening", "previous", "quarter", "year", "overnight", "fortnight", "ytd", "mtd", "wtd", "qtd"}
TIME_WORDS |= {name[:3] for name in (*_MONTHS, *_WEEKDAYS)} | {"sept", "tues", "thurs", "utc"}
_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
_UNITS = {"mi": _HOUR / 60, "h": _HOUR, "d": _DAY, "w": 7 * _DAY, "f": 14 * _DAY, "mo": 30 * _DAY}
_UNITS |= {"q": 90 * _DAY, "y": 365 * _DAY}
_PARTS = {"morning": (6, 12), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 30)}
_ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "1st": 0, "2nd": 1, "3rd": 2, "4th": 3}

_N = rf"(\d{{1,4}}|{'|'.join(NUMBERS)}|couple(?: of)?|an?)"
_UNIT = r"(min(?:ute)?s?|h(?:ou)?rs?|h|days?|d|w(?:ee)?ks?|w|fortnight|months?|mo|quarters?|y(?:ea)?rs?)"
_MONTH = rf"({'|'.join(_MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)"
_WEEKDAY = rf"({'|'.join(_WEEKDAYS)}|mon|tues?|weds?|thu(?:rs?)?|fri|(?:sat|sun)(?= (?:night|morn|after|even))|(?<=on )s(?:at|un))"
_DATE = r"([0-3]?\d)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?:of )?(20\d\d))?"
_TO = r"(?: ?[-–] ?| (?:to|and|through|thru|until|till) )(?:the )?"
_CLOCK = r"(?:\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d|noon|midnight)"
_PART_FIRST = re.compile(
    rf"the ({'|'.join(_PARTS)}) of ((?:last )?{_WEEKDAY}(?! \d)|20\d\d-\d\d-\d\d|(?:the )?{_DATE}(?: (?:of )?{_MONTH})?|{_MONTH} {_DATE})\b"
)
_EDGE = r"(?:(?:the )?(start|beginning|end) of )?"


class Period(NamedTuple):
    start: datetime | None
    end: datetime | None  # None: until now


class _Found(NamedTuple):
    first: int
    last: int
    period: Period


def take_periods(text: str, now: datetime, earlier: datetime | None = None) -> tuple[str, list[Period]]:
    """The text with a ~ for each, and the periods. `text` is in lower case, and `now` in the asker's zone.

    `earlier` is where the last question's range began, which "the week before" goes back from.
    """
    if found := re.search(r"(?<![\w/-])\d\d?[/.]\d\d?[/.]\d{2,4}\b|(?<=on )\d\d?/\d\d?\b", text):
        raise DeclinedError("ambiguous", f"Is the day or the month first in {found[0]}? Name the month.")
    text = _PART_FIRST.sub(r"\2 \1", text)
    text, hours = _take_hours(text)
    try:
        spans = _joined(text, _Calendar(now, earlier).find(text))
    except (ValueError, OverflowError):
        raise DeclinedError("ambiguous", "That date is not in the calendar.") from None
    for span in reversed(spans):
        text = f"{text[: span.first]} ~ {text[span.last :]}"
    periods = [span.period for span in spans]
    if hours:
        text += "" if periods else " ~"
        periods = [_within_day(period, *hours) for period in periods or [Period(_midnight(now), None)]]
    return text, periods


class _Calendar:
    def __init__(self, now: datetime, earlier: datetime | None) -> None:
        self._earlier = earlier and earlier.astimezone(now.tzinfo)
        self._now = now
        self._today = _midnight(now - timedelta(microseconds=1))
        self._monday = self._today - self._today.weekday() * _DAY

    def find(self, text: str) -> list[_Found]:
        """Where phrases overlap, the first in the table wins."""
        found: list[_Found] = []
        for pattern, meaning in self._phrases():
            part = r"(?: (?:in the |at )?(morning|afternoon|evening|night))?"
            for match in re.finditer(rf"(?<![\w/.-]){_EDGE}(?:the )?(?:{pattern}){part}(?![\w/%°]|[.-]\w)", text):
                if not any(other.first < match.end() and match.start() < other.last for other in found):
                    edge, *groups, part_of_day = match.groups()
                    start, end = meaning(*groups)
                    if part_of_day:
                        start, end = _within_day(Period(start, end), *(_HOUR * h for h in _PARTS[part_of_day]))
                    if edge:
                        start = end = end if edge == "end" else start
                    found.append(_Found(match.start(), match.end(), Period(start, end)))
        return sorted(found)

    def _phrases(self) -> list[tuple[str, Callable[..., Period]]]:
        today = self._today
        return [
            (r"(20\d\d-\d\d-\d\d)[ t](\d\d:\d\d)z?", lambda day, time: self._iso(f"{day} {time}", timedelta())),
            (r"week (?:of|starting|beginning) (20\d\d-\d\d-\d\d)", lambda day: self._iso(day, 7 * _DAY)),
            (r"(20\d\d-\d\d-\d\d)", lambda day: self._iso(day, _DAY)),
            (r"(20\d\d)-(\d\d)", lambda year, month: self._months(int(year), int(month), 1)),
            (rf"week (?:of|starting|beginning) {_MONTH} {_DATE}", lambda m, d: self._week_of(m, d)),
            (rf"week (?:of|starting|beginning) (?:the )?{_DATE} (?:of )?{_MONTH}", lambda d, m: self._week_of(m, d)),
            (rf"{_DATE}{_TO}{_DATE} (?:of )?{_MONTH}{_YEAR}", lambda a, b, m, y: self._days(m, a, b, y)),
            (rf"{_MONTH} {_DATE}{_TO}{_DATE}(?! (?:of )?{_MONTH.replace('(', '(?:')}){_YEAR}", self._days),
            (rf"(?:{_WEEKDAY},? (?:the )?)?{_DATE} (?:of )?{_MONTH}{_YEAR}", lambda _, d, m, y: self._days(m, d, d, y)),
            (rf"(?:{_WEEKDAY},? )?{_MONTH} (?:the )?{_DATE}{_YEAR}", lambda _, m, d, y: self._days(m, d, d, y)),
            (rf"first (?:(week)|{_N} (days|weeks)) (?:of|in) {_MONTH}", self._first_days),
            (r"(?:q([1-4])|(first|second|third|fourth) quarter)" + _YEAR, self._quarter),
            (rf"(?:month of )?(?!may (?:i|we|be|have)\b){_MONTH}{_YEAR}", self._month),
            (r"(?<=in )(20\d\d)", lambda year: self._months(int(year), 1, 12)),
            (r"day before yesterday", lambda: Period(today - 2 * _DAY, today - _DAY)),
            (r"(week|month) before last", lambda unit: self._whole(unit, 2)),
            (r"(day|week|month) (?:before|prior|earlier)(?: that| to that)?(?= ?[?.]?$)", self._before),
            (rf"(?:last|past|previous|prior|trailing|latest|recent|preceding) {_N} ?{_UNIT}", self._rolling),
            (rf"(?:(?:this )?past|trailing|(?<=the )last|last(?= (?:hour|day|fortnight))) {_UNIT}", self._rolling_one),
            (rf"{_N} {_UNIT} (?:ago|back)", self._ago),
            (r"(?:(?<=in )|(?<=for )|(?<=, ))(\d{1,3}) ?(h|d)", self._rolling),
            (r"(?:last night|overnight)", lambda: Period(today - 6 * _HOUR, today + 6 * _HOUR)),
            (r"tonight", lambda: Period(today + 18 * _HOUR, None)),
            (r"(?:last |this |this past |past )?weekend", self._weekend),
            (rf"{_WEEKDAY} (?:of )?(last|this) week", self._in_week),
            (rf"(?:last |this past |past |this )?{_WEEKDAY}", self._weekday),
            (r"(?:last|previous|prior) (?:calendar |full )?(week|month|quarter|year)", lambda u: self._whole(u, 1)),
            (r"(?:this|current|(?<=of the )) ?(week|month|quarter|year)", lambda unit: self._whole(unit, 0)),
            (r"(week|month|quarter|year)(?:[ -]to[ -]date| so far)|([wmqy])td", lambda a, b: self._whole(a or b, 0)),
            (r"yesterday", lambda: Period(today - _DAY, today)),
            (r"today|this(?= morning| afternoon| evening)", lambda: Period(today, today + _DAY)),
            (r"(?<=the )([0-3]?\d)(?:st|nd|rd|th)", self._day_of_month),
        ]

    def _iso(self, text: str, length: timedelta) -> Period:
        start = datetime.fromisoformat(text).replace(tzinfo=self._now.tzinfo)
        return Period(start, start + length)

    def _months(self, year: int, month: int, count: int) -> Period:
        ends = (divmod(year * 12 + month - 1 + more, 12) for more in (0, count))
        return Period(*(self._today.replace(year, month + 1, 1) for year, month in ends))

    def _month(self, name: str, year: str | None) -> Period:
        month = next(place for place, each in enumerate(_MONTHS, 1) if each.startswith(name))
        return self._months(int(year or self._today.year - (month > self._today.month)), month, 1)

    def _quarter(self, digit: str | None, word: str, year: str | None) -> Period:
        month = 3 * (int(digit) - 1 if digit else _ORDINALS[word]) + 1
        return self._months(int(year or self._today.year - (month > self._today.month)), month, 3)

    def _days(self, month: str, first: str, last: str, year: str | None = None) -> Period:
        start = self._month(month, year).start or self._today
        return Period(start.replace(day=int(first)), start.replace(day=int(last)) + _DAY)

    def _first_days(self, week: str | None, count: str, unit: str, month: str) -> Period:
        return self._days(month, "1", str(7 if week else _count(count) * _length(unit).days))

    def _week_of(self, month: str, day: str) -> Period:
        start = self._days(month, day, day).start or self._today
        start -= start.weekday() * _DAY
        return Period(start, start + 7 * _DAY)

    def _day_of_month(self, day: str) -> Period:
        month = self._whole("month", int(day) > self._today.day).start or self._today
        return Period(month.replace(day=int(day)), month.replace(day=int(day)) + _DAY)

    def _whole(self, unit: str, back: int) -> Period:
        if unit[0] == "w":
            return Period(self._monday - 7 * back * _DAY, self._monday - 7 * (back - 1) * _DAY)
        size = {"m": 1, "q": 3, "y": 12}[unit[0]]
        return self._months(self._today.year, ((self._today.month - 1) // size - back) * size + 1, size)

    def _before(self, unit: str) -> Period:
        if (end := self._earlier) is None:
            raise DeclinedError("ambiguous", f"The {unit} before what?")
        if unit == "month" and end == _midnight(end).replace(day=1):
            return self._months(end.year, end.month - 1, 1)
        return Period(end - _length(unit), end)

    def _rolling(self, count: str, unit: str) -> Period:
        return Period(self._now.astimezone(UTC) - _count(count) * _length(unit), None)

    def _rolling_one(self, unit: str) -> Period:
        return self._rolling("1", unit)

    def _ago(self, count: str, unit: str) -> Period:
        if _length(unit) == _DAY:
            return Period(self._today - _count(count) * _DAY, self._today - (_count(count) - 1) * _DAY)
        if _length(unit) > _DAY and unit[0] != "f":
            return self._whole(unit, _count(count))
        moment = self._rolling(count, unit).start
        return Period(moment, moment)

    def _weekday(self, name: str) -> Period:
        day = self._today - ((self._today.weekday() - _weekday(name) - 1) % 7 + 1) * _DAY
        return Period(day, day + _DAY)

    def _in_week(self, name: str, which: str) -> Period:
        day = self._monday + (_weekday(name) - 7 * (which == "last")) * _DAY
        return Period(day, day + _DAY)

    def _weekend(self) -> Period:
        saturday = self._today - (self._today.weekday() - 5) % 7 * _DAY
        return Period(saturday, saturday + 2 * _DAY)


def _joined(text: str, spans: list[_Found]) -> list[_Found]:
    """Takes in the words that make a range of one or two of them."""
    joined: list[_Found] = []
    for first, last, (start, end) in spans:
        lead = re.search(r"\b(since|after|before|prior to|until|till|up to|as of|at|by|from|between|starting) $", text[:first])
        word = lead[1] if lead else ""
        link = text[joined[-1].last : first].strip() if joined else None
        is_between = link == "and" and text[joined[-1].first :].startswith("between")
        if is_between or link in ("to", "through", "thru", "until", "till", "-", "–"):
            before = joined.pop()
            joined.append(_Found(before.first, last, Period(before.period.start, end)))
            continue
        if onwards := re.match(r" (onwards?|on\b(?! \w)|(?:to|until|till|and) now)", text[last:]):
            word, last = "since", last + onwards.end()
        if word == "at" and start != end:
            word = ""
        if word in ("since", "starting", "after"):
            start, end = end if word == "after" else start, None
        elif word in ("before", "prior to", "until", "till", "up to", "as of", "at"):
            start, end = None, start if word in ("before", "prior to") else end
        joined.append(_Found(lead.start() if lead else first, last, Period(start, end)))
    if any(span.period.start == span.period.end for span in joined):
        raise DeclinedError("ambiguous", "That is a moment. Give me a range, such as “since” it.")
    return joined


def _take_hours(text: str) -> tuple[str, tuple[timedelta, timedelta | None] | None]:
    if match := re.search(rf"(?:between |from )?(?<![\w:-])(?<!\d )({_CLOCK}|\d\d?){_TO}({_CLOCK})(?: utc)?", text):
        first = match[1] if not match[1].isdigit() else match[1] + match[2].lstrip("0123456789: ")
        start, end = _clock(first), _clock(match[2])
        return text.replace(match[0], " "), (start, end + _DAY * (end <= start))
    if match := re.search(rf"(?:since|after) ({_CLOCK})(?: utc)?", text):
        return text.replace(match[0], " "), (_clock(match[1]), None)
    return text, None


def _clock(text: str) -> timedelta:
    if text in ("noon", "midnight"):
        return 12 * _HOUR * (text == "noon")
    hour, minute, *_ = (*map(int, re.findall(r"\d+", text)), 0)
    if text.endswith("m"):
        hour = hour % 12 + 12 * text.endswith("pm")
    return timedelta(hours=hour, minutes=minute)


def _within_day(period: Period, start: timedelta, end: timedelta | None) -> Period:
    if period.start is None or (period.end and period.end - period.start > _DAY):
        raise DeclinedError("unanswerable", "I can pick out some hours of one day, but not of each day.")
    day = _midnight(period.start)
    if day + start < period.start:  # The small hours of a night.
        day += _DAY
    return Period(day + start, None if end is None else day + end)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def _weekday(name: str) -> int:
    return next(place for place, each in enumerate(_WEEKDAYS) if each.startswith(name[:3]))


def _count(word: str) -> int:
    return int(word) if word.isdigit() else NUMBERS.get(word) or 1 + word.startswith("couple")


def _length(unit: str) -> timedelta:
    return _UNITS.get(unit[:2]) or _UNITS[unit[0]]
