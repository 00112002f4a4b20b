"""A line's message, and whatever the kernel, dmesg, syslog or the journal put before it."""

import re
from typing import NamedTuple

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
    (?:\d{{1,4}},(?P<sequence>\d{{1,19}}),(?P<uptime_us>\d{{1,16}}),[-c+][^;]{{0,99}};  # /dev/kmsg
      |<\d{{1,4}}>                                                                      # dmesg -r
      |kern\ *+:\ *+[a-z]++\ *+:\ )?                                                    # dmesg -x
    (?:\[\ *+(?P<uptime>{_UPTIME})\]
      |\[(?P<bracketed>[^\]]{{1,48}})\]:?
      |(?P<time>(?-x:{_ISO}|{_SYSLOG})|\d{{10}}\.\d{{6}})(?=\ ))?
    \ *+
    (?:(?:(?P<host>{_HOST})\ (?:kern\.[a-z]++\ )?)?(?P<kernel>kernel):\ *+)?            # syslog, journal
    (?:message\ repeated\ \d++\ times:\ \[\ *+)?
    (?:\[\ *+(?P<inner_uptime>{_UPTIME})\]\ *+)?
    (?:\[\ *+[TC]\d++\]\ *+)?                                                           # the caller's id
    """,
    re.A | re.X,
)


class Line(NamedTuple):
    message: str
    host: str | None
    time: str | None  # as it is written
    uptime_ms: int | None
    sequence: int | None  # of a /dev/kmsg record
    tagged: bool  # as the kernel's, among the lines of other programs


def parse_line(text: str) -> Line:
    """Another program's line keeps its host and tag in the message, which so matches none of the kernel's."""
    match = _PREFIXES.match(text)
    assert match is not None  # Every part is optional.
    uptime_ms = None
    if seconds := match["inner_uptime"] or match["uptime"]:
        uptime_ms = int(float(seconds) * 1000 + 1e-4)
    elif match["uptime_us"]:
        uptime_ms = int(match["uptime_us"]) // 1000
    return Line(
        text[match.end() :],
        match["host"] or match["shell_host"],
        match["time"] or match["bracketed"],
        uptime_ms,
        int(match["sequence"]) if match["sequence"] else None,
        match["kernel"] is not None,
    )
