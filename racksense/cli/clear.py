"""racksense clear"""

import argparse

from racksense.cli import commanding
from racksense.client.commands import expand_targets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="+", metavar="TARGET", help="gpu/ID, host/NAME, or many as in host/n[01-04]"
    )
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    commanding.send(options, "clear", expand_targets(*options.targets), "", "cleared")
