"""The probe of ClickHouse, and of what live history says about the fleet."""

import os
from collections.abc import Iterator
from contextlib import ExitStack

from racksense.config import Config
from racksense.errors import InputError
from racksense.queries.clocks import clock_errors, version_and_time_ms
from racksense.queries.recordings import Archive
from racksense.queries.stored import open_archive
from racksense.schemas.telemetry import LIVE
from racksense.text.quoting import listed
from racksense.times import now_ms, span
from racksense.tools.doctor.checks import Check, Reported, Result, clock_check

_RECENT_MS = 15 * 60_000
_CLOCK_ERRORS_MS = 86_400_000
_HOSTS_NAMED = 10


def clickhouse(config: Config) -> Iterator[Result]:
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(open_archive(config, patience_seconds=5))
        except InputError as error:
            if not str(error).startswith("there is no history"):
                raise
            yield _not_started(config)
            return
        before_ms = now_ms()
        version, server_ms = version_and_time_ms(archive)
        if config.history.url:
            yield clock_check("ClickHouse", server_ms, before_ms, now_ms())
        place = f"ClickHouse {version} in {config.history.url or config.data_dir}"
        recently = f"in the last {span(_RECENT_MS / 1000)}"
        if fields := archive.fields_reported(LIVE, before_ms - _RECENT_MS, before_ms + _RECENT_MS):
            yield Check("history", "ok", f"{place} has live samples {recently}")
            yield Reported(fields)
        else:
            advice = "Start `racksense run`, or for a fleet the agents and `racksense history`."
            yield Check("history", "warning", f"{place} has no live samples {recently}", advice)
        yield from _wrong_clocks(archive)


def _not_started(config: Config) -> Check:
    if url := config.history.url:
        detail = f"{url} answers, but has no tables in {config.history.database}"
        return Check("history", "warning", detail, "`racksense history` and `racksense run` create them.")
    folder = config.data_dir.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK):
        return Check("history", "skipped", f"there is none in {config.data_dir} yet")
    detail = f"this user can't make a history in {config.data_dir}"
    return Check("history", "failed", detail, "Set data_dir to a folder that it may write to.")


def _wrong_clocks(archive: Archive) -> Iterator[Check]:
    if errors := clock_errors(archive, LIVE, now_ms() - _CLOCK_ERRORS_MS):
        named = listed((f"{host} ({text})" for host, text in errors.items()), _HOSTS_NAMED)
        yield Check("clock", "warning", f"wrong within the last day: {named}", "Run NTP on those hosts.")
