"""Times as logs and spreadsheets write them."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal

from racksense.producers.files.notes import Notes
from racksense.producers.files.options import ReadOptions
from racksense.producers.files.parsing.units import converter, plain_unit
from racksense.producers.files.parsing.values import UndecidedError, tidy
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.text.quoting import quoted
from racksense.times import iso, to_ms

DATE_ORDERS = ("dmy", "mdy", "ymd")

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?", re.A)
_COMPACT = re.compile(r"(20\d{6})[T_ -]?(\d{6}(?:\.\d+)?(?:Z|[-+]\d{4})?)", re.A)
_NUMBER = re.compile(r"(\d+(?:[.,]\d+)?(?:e\+?\d\d?)?) ?([a-zµ]*)", re.A | re.I)
_DURATION = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)", re.A)
_CLOCK = re.compile(
    r"(?:T|(?<![\d:]))(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+)|:(\d{3}))?)?(?![\d:])(?: ?([ap])\.?m\b\.?)?"
    r"(?: ?(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?\b)?(?: ?\(?(?!(?:19|20)\d\d)((?-i:[A-Z]{3,5})|Z)\b\)?)?",
    re.A | re.I,
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|at|of")
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
_SPREADSHEET_DAYS = (36_526, 73_051)  # The years 2000 to 2099.
_DAY_MS = 86_400_000


class Clock:
    """Reads one column of times. Raises ValueError, with the reason, for text that is no time."""

    def __init__(
        self,
        options: ReadOptions,
        notes: Notes,
        unit: str = "",
        *,
        elapsed: bool = False,
        typed: bool = False,
    ) -> None:
        """`typed`: by people, who write a year with two digits here and four there."""
        self._typed = typed
        self._options = options
        self._notes = notes
        self._unit = plain_unit(unit)
        self._elapsed = elapsed
        self._zone = UTC if self._unit in ("utc", "gmt") else options.timezone
        self._orders = [options.date_order] if options.date_order else list(DATE_ORDERS)
        self._last_cell: str | None = None
        self._last_ms = 0
        self._has_whole_years = False
        self._last_date = ("", date.min)

    def read(self, cell: str) -> int:
        if cell != self._last_cell:
            try:
                time_ms = self._read(cell)
            except OverflowError:
                time_ms = 0
            if not TIME_RANGE_MS[0] <= time_ms < TIME_RANGE_MS[1]:
                raise ValueError(f"{quoted(cell)} is not between the years 2000 and 2100")
            self._last_cell, self._last_ms = cell, time_ms
        return self._last_ms

    def _read(self, cell: str) -> int:
        if _ISO.fullmatch(usual := cell.strip().replace("/", "-")):
            self._has_whole_years = True
            return self._locate(datetime.fromisoformat(usual))
        text = " ".join(tidy(cell).split())
        if len(text) <= 64:
            if match := _COMPACT.fullmatch(text):
                return self._locate(datetime.fromisoformat("T".join(match.groups())))
            if match := _NUMBER.fullmatch(text):
                return self._from_number(Decimal(match[1].replace(",", ".")), match[2] or self._unit)
            if self._elapsed and (match := _DURATION.fullmatch(text)):
                seconds = int(match[1]) * 3600 + int(match[2]) * 60 + Decimal(match[3].replace(",", "."))
                return self._start_ms() + int(seconds * 1000)
            if match := _CLOCK.search(text):
                return self._from_clock(match, (text[: match.start()] + " " + text[match.end() :]).strip())
            if _ISO.fullmatch(midnight := f"{text}T00:00:00"):  # as spreadsheets write it
                return self._locate(datetime.fromisoformat(midnight))
        raise ValueError(f"{quoted(text)} is not a time")

    def _from_number(self, number: Decimal, unit: str) -> int:
        if not self._elapsed:
            # Within one century, seconds, milliseconds, microseconds and nanoseconds can't be confused.
            for power in (3, 0, -3, -6):
                if TIME_RANGE_MS[0] <= (time_ms := int(number.scaleb(power))) < TIME_RANGE_MS[1]:
                    self._notes.say("times are Unix times")
                    return time_ms
            if unit == "days" and _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
                self._notes.say("times are spreadsheet dates")
                return self._locate(_SPREADSHEET_EPOCH + timedelta(milliseconds=round(number * _DAY_MS)))
        to_ns = converter("ns", unit) if unit else None
        # A torn Unix time is a small number too.
        if to_ns is None or not (self._elapsed or self._last_cell is None):
            raise ValueError(
                f"{number} is not a Unix time; for elapsed time pass --map COLUMN=elapsed:s (or ms, min), "
                "for spreadsheet dates --map COLUMN=time:days"
            )
        self._elapsed = True
        return self._start_ms() + round(to_ns(float(number)) / 1e6)

    def _start_ms(self) -> int:
        if self._options.start_ms is not None:
            return self._options.start_ms
        self._notes.say(f"its times have no date, so they count from {iso(TIME_RANGE_MS[0])}; see --start")
        return TIME_RANGE_MS[0]

    def _from_clock(self, match: re.Match[str], date_text: str) -> int:
        hour, minute, second, fraction, millis, half, sign, zone_hours, zone_minutes, zone_name = (
            match.groups()
        )
        hours = int(hour) % 12 + 12 * (half.lower() == "p") if half and int(hour) <= 12 else int(hour)
        micros = int((fraction or millis or "").ljust(6, "0")[:6])
        clock = time(hours, int(minute), int(second or 0), micros)
        if re.search(r"[0-9]{4}", date_text):
            self._has_whole_years = True
        elif self._has_whole_years and not self._typed:  # as when a line's start is torn off
            raise ValueError(f"{quoted(match.string)} lacks the year that other rows have")
        day = self._date(date_text) if date_text else self._day_of(clock)
        zone: tzinfo | None = None
        if sign:
            offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes or 0))
            zone = timezone(offset if sign == "+" else -offset)
        elif zone_name and zone_name.upper() in ("Z", "UTC", "GMT"):
            zone = UTC
        elif zone_name:  # CST alone names three zones.
            for fold in (0, 1):
                moment = datetime.combine(day, clock, self._zone).replace(fold=fold)
                if moment.tzname() == zone_name:
                    return to_ms(moment)
            raise ValueError(f"pass --timezone to say which zone {zone_name} is, such as Europe/Berlin")
        return self._locate(datetime.combine(day, clock, zone))

    def _day_of(self, clock: time) -> date:
        """For a time of day alone: the first day, or the one that puts it nearest to the row before."""
        if self._last_cell is None:
            zone = UTC if self._options.start_ms is None else self._zone
            return datetime.fromtimestamp(self._start_ms() / 1000, zone).date()
        last = datetime.fromtimestamp(self._last_ms / 1000, self._zone)
        days = round((last - datetime.combine(last.date(), clock, self._zone)) / timedelta(days=1))
        return last.date() + timedelta(days=days)

    def _date(self, text: str) -> date:
        if text != self._last_date[0]:
            self._last_date = text, self._new_date(text)
        return self._last_date[1]

    def _new_date(self, text: str) -> date:
        if re.fullmatch(r"20[0-9]{6}", text):  # as nvidia-smi dmon writes it
            return date.fromisoformat(text)
        parts = [
            part for part in re.findall(r"[0-9]+|[^\W\d_]+", text.lower()) if not _FILLER.fullmatch(part)
        ]
        words = [part for part in parts if not (part.isascii() and part.isdigit())]
        if len(parts) != 3 or len(words) > 1 or any(word not in _MONTH_NUMBERS for word in words):
            raise ValueError(f"{quoted(text)} is not a date with a year")
        if len(parts[0]) == 4 and parts[0].isdigit():
            orders = ["ymd"]
        elif words:
            orders = ["mdy" if parts[0] in words else "dmy"]
        elif "." in text and not self._options.date_order:
            orders = ["dmy"]  # No country writes the month first with dots.
        else:
            orders = self._orders
        days = {order: day for order in orders if (day := _arranged(parts, order))}
        if not days:
            raise ValueError(f"{quoted(text)} is not a date in the order {' or '.join(orders)}")
        if orders is self._orders:
            self._orders = list(days)
        if len(set(days.values())) > 1:
            choices = " or ".join(f"--date-order {order} for {day}" for order, day in days.items())
            raise UndecidedError(f"{quoted(text)} may have the day or the month first; pass {choices}")
        return next(iter(days.values()))

    def _locate(self, moment: datetime) -> int:
        if moment.tzinfo is not None:
            return to_ms(moment)
        time_ms = to_ms(moment.replace(tzinfo=self._zone))
        if self._zone is UTC:
            return time_ms
        later_ms = to_ms(moment.replace(tzinfo=self._zone, fold=1))
        if later_ms < time_ms:
            raise ValueError(f"{moment} does not exist in {self._zone}; check --timezone")
        if later_ms > time_ms:
            self._notes.say("the clocks went back; times in the repeated hour are placed by the rows' order")
            if time_ms < self._last_ms - 60_000:
                return later_ms
        return time_ms


def _arranged(parts: list[str], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        if len(year) in (2, 4):
            century = 2000 if len(year) == 2 else 0
            return date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
    except ValueError:
        pass
    return None
