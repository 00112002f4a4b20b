"""What the reports on the fleet share: a run, a time range and the inventory of that time."""

import argparse
from pathlib import Path

from racksense.cli import stored
from racksense.cli.options import add_config
from racksense.errors import InputError
from racksense.inventory import Inventory
from racksense.inventory.loading import load_inventory
from racksense.roles.tools.stored import choose_run
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.sinks.history import fleet
from racksense.sinks.history.recordings import Archive, Selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, data_dir=True)
    parser.add_argument("--inventory", type=Path, metavar="FILE", help="in place of the one in force then")
    stored.add_range(parser)


def period_from(options: argparse.Namespace, archive: Archive) -> Selection:
    first_ms, last_ms = options.first_ms or TIME_RANGE_MS[0], options.last_ms or TIME_RANGE_MS[1]
    if first_ms > last_ms:
        raise InputError("--from is later than --to")
    return Selection(choose_run(fleet.runs(archive), options.run, "records"), first_ms, last_ms)


def inventory_from(options: argparse.Namespace, archive: Archive, period: Selection) -> Inventory:
    if options.inventory:
        return Inventory(load_inventory(options.inventory))
    return fleet.inventory_at_end(archive, period)
