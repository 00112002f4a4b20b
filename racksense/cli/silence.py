"""racksense silence"""

import argparse
import re
import uuid
from datetime import UTC, datetime

import msgspec

from racksense.cli import commanding
from racksense.client.commands import expand_targets
from racksense.errors import InputError
from racksense.schemas.control import SCOPES, Silence
from racksense.times import iso, now_ms, to_ms

_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scopes",
        nargs="+",
        metavar="SCOPE",
        help=f"KIND/NAME, with a kind of {', '.join(SCOPES)}; or many as in host/n[01-04]",
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--for", dest="duration_ms", type=_duration_ms, metavar="DURATION", help="such as 90m, 4h or 2d"
    )
    what.add_argument(
        "--end", action="store_true", help="end the scope's silences now, also those yet to start"
    )
    parser.add_argument(
        "--start",
        type=_time_ms,
        metavar="TIME",
        help="of a maintenance window, such as 2026-03-01T22:00Z (default: now)",
    )
    parser.add_argument("--cause", action="append", default=[], help="only this cause; may be repeated")
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    scopes = expand_targets(*options.scopes)
    if options.end:
        if options.cause or options.start is not None:
            raise InputError("--end ends all the scope's silences now, so it takes no --cause or --start")
        commanding.send(options, "unsilence", scopes, "", "no longer silenced")
        return
    if options.key and options.start is None:
        raise InputError("--key needs --start, or a second try would ask for another stretch of time")
    start_ms = now_ms() if options.start is None else options.start
    silence = Silence(
        options.key or uuid.uuid4().hex[:12], start_ms, start_ms + options.duration_ms, options.cause
    )
    outcome = f"silenced from {iso(silence.start_ms)} until {iso(silence.until_ms)}"
    commanding.send(options, "silence", scopes, msgspec.json.encode(silence).decode(), outcome)


def _duration_ms(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,6})([smhd])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90m, 4h or 2d")
    return int(match[1]) * _UNITS_MS[match[2]]


def _time_ms(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2026-03-01T22:00Z") from None
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
