"""Wiring the assistant to a history, and to a way of understanding questions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from racksense.assistant import site
from racksense.assistant.answers import Reader
from racksense.assistant.site import Row, Select, Site
from racksense.config import Config
from racksense.config.assistant import AssistantConfig
from racksense.roles.tools.stored import choose_run, open_sql
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.schemas.telemetry import LIVE
from racksense.sinks.history import fleet
from racksense.sinks.history.recordings import Archive, Selection


@contextmanager
def open_history(
    config: Config, run: str | None = None, zone: str | None = None
) -> Iterator[tuple[Site, Select]]:
    """Without `run`: the live one, or else the last to be loaded. It may hold the history's lock."""
    with open_sql(config) as sql:

        def select(query: str, parameters: Mapping[str, object]) -> list[Row]:
            rows: list[Row] = sql({"query": query, "parameters": dict(parameters)})
            return rows

        runs = site.runs(select)
        run = choose_run(runs, run or next(iter(runs), None), "rows")
        inventory = fleet.inventory_at_end(Archive(sql), Selection(run, 0, TIME_RANGE_MS[1]))
        found = site.survey(select, run, inventory, datetime.now(UTC) if run == LIVE else None)
        yield replace(found, zone=ZoneInfo(zone or config.assistant.timezone)), select


def reader_for(config: AssistantConfig) -> Reader:
    from racksense.assistant.local import LocalReader

    return LocalReader(config.embedding_folder)
