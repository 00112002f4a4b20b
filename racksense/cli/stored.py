"""Options of the commands that read stored history."""

import argparse
import re
from datetime import UTC, datetime

from racksense.errors import InputError
from racksense.roles.tools.stored import choose_run
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.sinks.history.recordings import Archive, Selection
from racksense.times import iso, now_ms, to_ms

_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run", help="which run of the history (default: the only one that fits, or live)")


def add_range(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--from", dest="first_ms", type=time_ms, metavar="TIME", help="2026-03-01T08:00 (UTC), or 2h for ago")
    add("--to", dest="last_ms", type=time_ms, metavar="TIME", help="(default: the end of the history)")
    add_run(parser)


def selection_from(options: argparse.Namespace, archive: Archive, sources: tuple[str, ...]) -> Selection:
    first_ms, last_ms = options.first_ms, options.last_ms or TIME_RANGE_MS[1]
    if first_ms > last_ms:
        raise InputError("--from is later than --to")
    what = f"samples {'of ' + ', '.join(sources) + ' ' if sources else ''}from {iso(first_ms)}"
    what += f" to {iso(last_ms)}" if options.last_ms else " on"
    run = choose_run(archive.runs(first_ms, last_ms, sources), options.run, what)
    return Selection(run, first_ms, last_ms, sources)


def time_ms(text: str) -> int:
    parsed_ms = 0
    if text == "now":
        return now_ms()
    if ago := re.fullmatch(r"([0-9]{1,9})([smhd])", text):
        parsed_ms = now_ms() - int(ago[1]) * _UNITS_MS[ago[2]]
    else:
        try:
            moment = datetime.fromisoformat(text)
            parsed_ms = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        except ValueError:
            pass
    if not TIME_RANGE_MS[0] <= parsed_ms < TIME_RANGE_MS[1]:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time such as 2026-03-01T08:00, 90m (ago) or now, in the years 2000 to 2099"
        )
    return parsed_ms
