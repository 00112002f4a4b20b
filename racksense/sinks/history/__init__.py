"""History in ClickHouse: every record loaded exactly once, and read back with SQL."""

from racksense.sinks.history.database import HistoryBusyError, HistoryUnavailableError
from racksense.sinks.history.loading import Batch
from racksense.sinks.history.store import History, history_handlers

__all__ = ["Batch", "History", "HistoryBusyError", "HistoryUnavailableError", "history_handlers"]
