"""racksense lifecycle"""

import argparse

from racksense.cli import commanding
from racksense.schemas.control import LIFECYCLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", choices=LIFECYCLES, type=lambda state: state.replace("-", "_"))
    parser.add_argument("hosts", nargs="+", metavar="HOST")
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    targets = [f"host/{host.removeprefix('host/')}" for host in options.hosts]
    commanding.send(options, "lifecycle", targets, options.state, f"declared {options.state}")
