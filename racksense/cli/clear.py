"""racksense clear"""

import argparse

from racksense.cli import commanding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="+", metavar="TARGET", help="gpu/ID or host/NAME")
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    commanding.send(options, "clear", options.targets, "", "cleared")
