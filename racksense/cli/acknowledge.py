"""racksense acknowledge"""

import argparse

from racksense.cli import commanding
from racksense.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "incidents", nargs="+", metavar="INCIDENT", help="its id, such as rs-0123456789abcdef"
    )
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    for incident in options.incidents:
        # The decider knows no incidents, and would accept a ticket's number to no effect.
        if not incident.startswith("rs-"):
            raise InputError(
                f"{incident!r} is not an incident's id, such as rs-0123456789abcdef; "
                "`racksense tickets --list` shows each ticket's"
            )
    targets = [f"incident/{incident}" for incident in options.incidents]
    commanding.send(options, "acknowledge", targets, "", "acknowledged, if it is open")
