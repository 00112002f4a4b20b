"""A snapshot of a data directory. It is made inside that directory, the one place where a role may write."""

import fcntl
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from racksense import local_socket
from racksense.audit.entries import AUDIT_FOLDER, HEAD_FILE
from racksense.config import Config
from racksense.config.history import HISTORY_FOLDER
from racksense.errors import InputError, RacksenseError
from racksense.guard.threads import GUARD_FOLDER

log = logging.getLogger(__name__)

SNAPSHOT_FOLDER = "backup.partial"
AUDIT_LOGS = (Path(AUDIT_FOLDER), Path(GUARD_FOLDER, AUDIT_FOLDER))


@contextmanager
def snapshot(config: Config) -> Iterator[Path]:
    """A folder with all that is worth keeping, which lasts until the block ends."""
    data_dir = config.data_dir
    if not data_dir.is_dir():
        raise InputError(f"there is no data directory {data_dir}; name it with --data-dir or --config")
    with staging(data_dir) as folder:
        try:
            local_socket.ask(data_dir, "snapshot", {"folder": SNAPSHOT_FOLDER})
        except local_socket.NobodyListensError:
            _copy_idle_history(config, folder)
        copy_files(data_dir, folder)
        if config.history.url:
            log.warning("the history is on a ClickHouse server, and so is not in this backup")
        if not any(folder.iterdir()):
            raise InputError(f"{data_dir} has no history, journal, ledger or audit log")
        yield folder


@contextmanager
def staging(data_dir: Path) -> Iterator[Path]:
    """An empty folder, for one backup or restore at a time. What a killed one left is cleared away."""
    folder = data_dir / SNAPSHOT_FOLDER
    descriptor = os.open(data_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RacksenseError(f"another backup or restore of {data_dir} is under way") from None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(descriptor)


def copy_files(data_dir: Path, folder: Path) -> None:
    """The SQLite files and audit logs that `folder` lacks. Their writers may be at work."""
    for path in data_dir.glob("*.sqlite"):
        if not (folder / path.name).exists():
            _copy_sqlite(path, folder / path.name)
    for audit in AUDIT_LOGS:
        if (data_dir / audit).is_dir() and not (folder / audit).exists():
            (folder / audit).mkdir(parents=True)
            # The head first: a log may be ahead of it, never behind.
            for path in sorted((data_dir / audit).iterdir(), key=lambda path: path.name != HEAD_FILE):
                with suppress(FileNotFoundError):  # the next head's draft
                    shutil.copy(path, folder / audit)


def _copy_sqlite(path: Path, copy: Path) -> None:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise RacksenseError(f"can't copy {path}: {error}") from None


def _copy_idle_history(config: Config, folder: Path) -> None:
    if config.history.url is None and (config.data_dir / HISTORY_FOLDER).is_dir():
        from racksense.sinks.history import History  # A GPU host has no ClickHouse.

        with (
            History.open(config.history, config.data_dir, create=False) as history,
            history.frozen(folder.name),
        ):
            copy_files(config.data_dir, folder)
