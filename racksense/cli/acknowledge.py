"""racksense acknowledge"""

import argparse

from racksense.cli import commanding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "incidents", nargs="+", metavar="INCIDENT", help="its id, such as rs-0123456789abcdef"
    )
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    targets = [f"incident/{incident}" for incident in options.incidents]
    commanding.send(options, "acknowledge", targets, "", "acknowledged, if it is open")
