"""racksense backup: a data directory as one file, whether or not its roles are running."""

import argparse
import logging
import os
import sys
import tempfile
from pathlib import Path

from racksense.cli.options import add_config, config_from
from racksense.errors import InputError
from racksense.tools.backup.archive import pack
from racksense.tools.backup.taking import snapshot

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the tar file to write, or - for stdout")
    add_config(parser, data_dir=True)


def run(options: argparse.Namespace) -> None:
    path = None if options.file == "-" else Path(options.file)
    if path is None and sys.stdout.isatty():
        raise InputError("a backup is not for a terminal; name a file, or redirect stdout")
    if path and path.exists():
        raise InputError(f"{path} exists, and a backup overwrites nothing")
    if path and not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    with snapshot(config_from(options)) as folder:
        if path:
            _write_whole(folder, path)
        else:
            pack(folder, sys.stdout.buffer)
        log.info("backed up %s", ", ".join(sorted(part.name for part in folder.iterdir())))


def _write_whole(folder: Path, path: Path) -> None:
    """Only its owner can read it, since it may hold the audit log's key."""
    descriptor, draft = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            pack(folder, file)
            file.flush()
            os.fsync(descriptor)
        Path(draft).rename(path)
    finally:
        Path(draft).unlink(missing_ok=True)
