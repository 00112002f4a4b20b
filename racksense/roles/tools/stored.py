"""Reaching the history, whether or not another process owns it, and choosing one of its runs."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from racksense import local_socket
from racksense.config import Config
from racksense.errors import InputError
from racksense.schemas.telemetry import LIVE
from racksense.sinks.history import History, HistoryBusyError, history_handlers
from racksense.sinks.history.recordings import Archive
from racksense.text.quoting import listed

log = logging.getLogger(__name__)


@contextmanager
def open_archive(config: Config, patience_seconds: float = 20) -> Iterator[Archive]:
    """The patience covers a role that is starting or stopping, and another short command."""
    history = _own_history(config, time.monotonic() + patience_seconds)
    if history is None:
        yield Archive(partial(local_socket.ask, config.data_dir, "sql"))
    else:
        with history:
            yield Archive(history_handlers(history)["sql"])


def _own_history(config: Config, deadline: float) -> History | None:
    """None if its owner takes queries."""
    while True:
        try:
            return History.open(config.history, config.data_dir, create=False, wait_seconds=0)
        except HistoryBusyError as busy:
            try:
                local_socket.ask(config.data_dir, "sql", {"query": "SELECT 1"})
                return None
            except local_socket.NobodyListensError:
                if time.monotonic() > deadline:
                    raise HistoryBusyError(
                        f"{busy} and takes no queries; try again when it is done"
                    ) from None
                time.sleep(0.2)


def choose_run(candidates: Sequence[str], wanted: str | None, what: str) -> str:
    """`candidates` are the runs that have `what`. Of several, only the live one goes without saying."""
    names = listed(candidates)
    if not candidates:
        raise InputError(f"the history has no {what}")
    if wanted is not None:
        if wanted not in candidates:
            raise InputError(f"run {wanted} has no {what}; these do: {names}")
        return wanted
    if len(candidates) == 1:
        return candidates[0]
    if LIVE not in candidates:
        raise InputError(f"several runs have {what}: {names}. Choose one with --run")
    log.info("taking the live run; --run chooses among %s", names)
    return LIVE
