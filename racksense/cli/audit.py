"""racksense audit verify"""

import argparse
from pathlib import Path

from racksense.audit import AUDIT_FOLDER, PUBLIC_KEY_FILE, BrokenLogError, read_entries, read_public_key
from racksense.audit.entries import Head
from racksense.cli.options import add_config, config_from
from racksense.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", choices=["verify"])
    add_config(parser, data_dir=True)
    parser.add_argument(
        "--public-key",
        type=Path,
        metavar="FILE",
        help="a copy kept elsewhere (default: the one beside the log)",
    )
    parser.add_argument(
        "--contains",
        metavar="SHA256",
        help="a hash that an earlier check printed; its entry must still be there",
    )


def run(options: argparse.Namespace) -> None:
    folder = config_from(options).data_dir / AUDIT_FOLDER
    if not folder.is_dir():
        raise InputError(f"there is no audit log in {folder}; one is begun with the first action")
    key = read_public_key(options.public_key or folder / PUBLIC_KEY_FILE)
    last, found = Head(), options.contains is None
    for _, last, _ in read_entries(folder, key):
        found = found or last.sha256 == options.contains.lower()
    if not found:
        raise BrokenLogError("no entry has that hash: the log was replaced, or put back to an older state")
    print(f"entries intact: {last.entries}" + f"; the last has SHA-256 {last.sha256}" * bool(last.entries))
