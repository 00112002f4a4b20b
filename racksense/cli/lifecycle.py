"""racksense lifecycle"""

import argparse

from racksense.cli import commanding
from racksense.client.commands import expand_targets
from racksense.schemas.control import LIFECYCLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", choices=LIFECYCLES, type=lambda state: state.replace("-", "_"))
    parser.add_argument("hosts", nargs="+", metavar="HOST", help="a host, or a list such as n[01-04],login")
    commanding.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    targets = expand_targets(*(f"host/{host.removeprefix('host/')}" for host in options.hosts))
    commanding.send(options, "lifecycle", targets, options.state, f"declared {options.state}")
