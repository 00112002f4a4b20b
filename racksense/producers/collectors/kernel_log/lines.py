"""A line's message, and whatever the kernel, dmesg, syslog or the journal put before it."""

import re
from typing import NamedTuple

import msgspec

from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.times import iso

KERNEL = "kernel"
DMESG_ISO = re.compile(r"[-\d]{10}T[:\d]{8},\d{6}[-+].*")

_IMPOSTOR = "kernel (claimed)"
_SEVERITIES = ("error", "error", "error", "error", "warning", "info", "info", "info")
_LEVELS = dict.fromkeys(("emerg", "alert", "crit", "err", "error"), "error")
_LEVELS |= dict.fromkeys(("warn", "warning"), "warning") | dict.fromkeys(("notice", "info", "debug"), "info")

_UPTIME = r"\d{1,10}\.\d{1,9}"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ISO = rf"(?:[A-Z][a-z]{{2}} )?\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z| ?[-+]\d\d:?\d\d| [A-Z]{{3,5}}(?= ))?"
_SYSLOG = rf"[A-Z][a-z]{{2}} [ \d]?\d {_CLOCK}"
_HOST = r"\w[\w.-]{0,252}+"
_PREFIXES = re.compile(
    rf"""
    [ \t]*+
    (?:[\w./-]{{0,200}}(?:log|messages|dmesg|txt)[\w.-]{{0,40}}+:(?:\d++:)?(?=\S))?       # grep's file name
    (?:(?!kern(?:el)?:|NVRM:)(?P<shell_host>{_HOST}):\ (?=[\[<\d]|kern\b|(?-x:{_SYSLOG})))?  # pdsh, clush
    (?:(?P<kmsg_priority>\d{{1,4}}),(?P<sequence>\d{{1,19}}),(?P<uptime_us>\d{{1,16}}),[-c+][^;]{{0,99}};
      |<(?P<priority>\d{{1,4}})>                                                        # dmesg -r, RFC 3164
      |(?:kern|user|daemon|syslog)\ *+:\ *+(?P<level>[a-z]++)\ *+:\ )?                  # dmesg -x
    (?:\[\ *+(?P<uptime>{_UPTIME})\]
      |\[(?P<bracketed>[^\]]{{1,48}})\]:?
      |(?P<time>(?-x:{_ISO}|{_SYSLOG})|\d{{10}}\.\d{{6}})(?=\ ))?
    \ *+
    (?:(?:(?P<host>{_HOST})\ (?:kern\.(?P<host_level>[a-z]++)\ )?)?(?P<kernel>kernel):\ *+)?
    """,
    re.A | re.X,
)
_TAG = re.compile(
    rf"""
    (?:(?P<host>{_HOST})\ (?:[a-z0-9]++\.(?P<level>[a-z]++)\ )?)?
    (?P<program>[\w./()@-]{{1,128}}+)(?P<pid>\[\d++\])?:(?:\ ++|$)
    """,
    re.A | re.X,
)
_RFC_5424 = re.compile(
    r"""
    (?:\d{1,6}\ )?(?:<(?P<priority>\d{1,3})>)?1\ (?P<time>-|\d{4}-\d\d-\d\dT\S{8,30})
    \ (?P<host>\S{1,253})\ (?P<program>\S{1,128})\ \S{1,128}\ \S{1,32}
    \ (?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*+")*+\])++)(?:\ \ufeff?|$)
    """,
    re.A | re.X,
)
_BEFORE_MESSAGE = re.compile(
    rf"""
    \ *+
    (?:message\ repeated\ (?P<repeats>\d{{1,9}})\ times:\ \[\ *+)?
    (?:\[\ *+(?P<inner_uptime>{_UPTIME})\]\ *+)?
    (?:\[\ *+[TC]\d++\]\ *+)?                                                           # the caller's id
    """,
    re.A | re.X,
)


class Line(NamedTuple):
    message: str
    host: str | None = None
    time: str | None = None  # as it is written
    uptime_ms: int | None = None
    sequence: int | None = None  # of a /dev/kmsg record
    program: str | None = None  # if it has a tag, as among the lines of other programs
    level: str | None = None
    repeats: int = 1  # how many lines it stands for

    @property
    def kernel_message(self) -> str:
        """Empty for another program's line, which may quote whatever it likes."""
        return self.message if self.program in (None, KERNEL) else ""

    @property
    def is_dated(self) -> bool:
        return self.time is not None or self.uptime_ms is not None


class _JournalEntry(msgspec.Struct):
    """A field is text, bytes as a list of numbers, a list of its several values, or null if it is long."""

    time_us: str = msgspec.field(name="__REALTIME_TIMESTAMP")
    message: object = msgspec.field(name="MESSAGE", default=None)
    priority: object = msgspec.field(name="PRIORITY", default=None)
    identifier: object = msgspec.field(name="SYSLOG_IDENTIFIER", default=None)
    host: object = msgspec.field(name="_HOSTNAME", default=None)
    command: object = msgspec.field(name="_COMM", default=None)
    transport: object = msgspec.field(name="_TRANSPORT", default=None)


def parse_line(text: str) -> Line:
    if text.startswith(("{", "\x1e{")) and (line := _journal_entry(text.lstrip("\x1e"))):
        return line
    if match := _RFC_5424.match(text):
        host, time, program = (
            None if part == "-" else part for part in match.group("host", "time", "program")
        )
        return _line(text[match.end() :], host, time, program or "unknown", _severity(match["priority"]))
    match = _PREFIXES.match(text)
    assert match is not None  # Every part is optional.
    rest, host, program = text[match.end() :], match["host"], match["kernel"]
    level = _severity(match["priority"] or match["kmsg_priority"])
    level = level or _LEVELS.get(match["level"] or match["host_level"])
    if not program and (tag := _TAG.match(rest)) and _is_tag(tag, match):
        rest, host, program = rest[tag.end() :], tag["host"], tag["program"]
        level = level or _LEVELS.get(tag["level"])
        program = _IMPOSTOR if program == KERNEL else program
    line = _line(rest, host or match["shell_host"], match["time"] or match["bracketed"], program, level)
    if line.uptime_ms is None and match["uptime"]:
        line = line._replace(uptime_ms=_ms(match["uptime"]))
    if match["sequence"]:
        uptime_ms = int(match["uptime_us"]) // 1000 if line.uptime_ms is None else line.uptime_ms
        line = line._replace(uptime_ms=uptime_ms, sequence=int(match["sequence"]))
    return line


def _is_tag(tag: re.Match[str], prefixes: re.Match[str]) -> bool:
    """The kernel's own `usb 1-1: new device` looks like a host and a tag, so it takes more to be one."""
    if prefixes["time"] and not DMESG_ISO.fullmatch(prefixes["time"]):
        return bool(tag["host"] or tag["pid"])
    return bool(prefixes["uptime"] and tag["host"] and tag["pid"])


def _line(text: str, host: str | None, time: str | None, program: str | None, level: str | None) -> Line:
    match = _BEFORE_MESSAGE.match(text)
    assert match is not None  # Every part is optional.
    message, repeats = text[match.end() :], 1
    if match["repeats"]:
        message, repeats = message.removesuffix("]"), int(match["repeats"])
    # A container's messages may begin with an uptime of their own.
    uptime_ms = _ms(match["inner_uptime"]) if match["inner_uptime"] and program in (None, KERNEL) else None
    return Line(message, host, time, uptime_ms, None, program, level, repeats)


def _journal_entry(text: str) -> Line | None:
    try:
        entry = msgspec.json.decode(text, type=_JournalEntry)
        time_ms = int(entry.time_us) // 1000
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    # Anyone can log as `kernel`, but only the journal sets the fields that begin with an underscore.
    transport, program = _text(entry.transport), _text(entry.identifier) or _text(entry.command)
    if transport == KERNEL:
        program = program or KERNEL
    elif transport and program == KERNEL:
        program = _IMPOSTOR
    time = iso(time_ms) if TIME_RANGE_MS[0] <= time_ms < TIME_RANGE_MS[1] else entry.time_us
    level = _severity(_text(entry.priority))
    return _line(_text(entry.message), _text(entry.host) or None, time, program or "unknown", level)


def _text(field: object) -> str:
    if isinstance(field, list) and field:
        if all(isinstance(item, int) and 0 <= item < 256 for item in field):
            return bytes(field).decode(errors="replace")
        field = field[0]
    return field if isinstance(field, str) else ""


def _severity(priority: str | None) -> str | None:
    is_number = priority and priority.isascii() and priority.isdigit() and len(priority) <= 4
    return _SEVERITIES[int(priority) % 8] if priority and is_number else None


def _ms(seconds: str) -> int:
    return int(float(seconds) * 1000 + 1e-4)
