"""Reaching the history, whether or not another process owns it, and choosing one of its runs."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from racksense import local_socket
from racksense.config import Config
from racksense.errors import InputError
from racksense.queries.sql import Row, Select
from racksense.schemas.telemetry import LIVE
from racksense.text.quoting import listed

# The history's modules are imported late: a query over the socket needs none of ClickHouse's libraries.
if TYPE_CHECKING:
    from racksense.queries.recordings import Archive

log = logging.getLogger(__name__)

Sql = Callable[[dict[str, Any]], Any]
Ask = Callable[[str, dict[str, Any]], Any]  # a handler's name, and the request

PING = {"query": "SELECT 1"}

# Covers a role that is starting or stopping, and another short command.
_PATIENCE_SECONDS = 20


@contextmanager
def open_history(
    config: Config, patience_seconds: float = _PATIENCE_SECONDS, *, create: bool = False
) -> Iterator[Ask]:
    """Asks the process that owns the history. If there is none, this one owns it until the block ends."""
    own: local_socket.Handlers | None = None

    def ask(name: str, request: dict[str, Any]) -> Any:
        nonlocal own
        deadline = time.monotonic() + patience_seconds
        while own is None:
            if config.history.url is None:
                with suppress(local_socket.NobodyListensError):
                    return local_socket.ask(config.data_dir, name, request)
            own = _take_over(config, stack, deadline, create)
        return own[name](request)

    with ExitStack() as stack:
        yield ask


@contextmanager
def open_sql(config: Config, patience_seconds: float = _PATIENCE_SECONDS) -> Iterator[Sql]:
    with open_history(config, patience_seconds) as ask:
        yield partial(ask, "sql")


@contextmanager
def open_archive(config: Config, patience_seconds: float = _PATIENCE_SECONDS) -> Iterator["Archive"]:
    from racksense.queries.recordings import Archive

    with open_sql(config, patience_seconds) as sql:
        sql(PING)  # A history that is absent or busy is refused before any work.
        yield Archive(sql)


def _take_over(
    config: Config, stack: ExitStack, deadline: float, create: bool
) -> local_socket.Handlers | None:
    """None while another process has it."""
    from racksense.sinks.history import History, HistoryBusyError, history_handlers

    try:
        history = History.open(config.history, config.data_dir, create=create, wait_seconds=0.2)
    except HistoryBusyError as busy:
        if time.monotonic() > deadline:
            raise HistoryBusyError(f"{busy} and takes no queries; try again when it is done") from None
        return None
    return history_handlers(stack.enter_context(history))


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


def selecting(sql: Sql) -> Select:
    def select(query: str, parameters: Mapping[str, object]) -> list[Row]:
        rows: list[Row] = sql({"query": query, "parameters": dict(parameters)})
        return rows

    return select
