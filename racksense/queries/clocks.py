"""ClickHouse's own clock, and the hosts whose clocks were wrong."""

from racksense.queries.sql import archive_moment
from racksense.sinks.history.recordings import Archive


def version_and_time_ms(archive: Archive) -> tuple[str, int]:
    (row,) = archive.select("SELECT version() AS version, toUnixTimestamp64Milli(now64()) AS now_ms")
    return row["version"], row["now_ms"]


def clock_errors(archive: Archive, run: str, since_ms: int) -> dict[str, str]:
    """The latest of each host, in words."""
    query = f"""SELECT host, argMax(text, time) AS latest FROM events WHERE run = %(run)s
        AND kind = 'clock_error' AND time >= {archive_moment("since_ms")} GROUP BY host ORDER BY host"""
    return {row["host"]: row["latest"] for row in archive.select(query, run=run, since_ms=since_ms)}
