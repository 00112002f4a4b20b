"""The history's runs, and how far each reaches."""

from racksense.queries.sql import IN_RUN, Select, tuples


def last_sample(where: str) -> str:
    """The hourly rollup says where to look, so that the samples of months are not read."""
    hours = f"FROM stored_gpu_samples_1h WHERE {where}"
    # Read in the order of the table's key, which stops at the first row.
    last_day = f"ifNull((SELECT toDate(time) {hours} ORDER BY run DESC, 1 DESC LIMIT 1), toDate(0))"
    last_hour = f"(SELECT max(time) {hours} AND toDate(time) >= {last_day})"
    return f"(SELECT maxOrNull(time) FROM stored_gpu_samples WHERE {where} AND time >= {last_hour})"


def last_heard_ms(select: Select, run: str) -> int:
    """The present of a run that is not going on: the time of its last GPU sample or finding."""
    lasts = " UNION ALL ".join(
        f"SELECT toUnixTimestamp64Milli(toDateTime64(max(time), 3)) FROM stored_{table} WHERE {IN_RUN}"
        for table in ("gpu_samples_1h", "statuses", "events", "incident_revisions")
    )
    query = f"""SELECT max(last_ms) AS present_ms
        FROM (SELECT toUnixTimestamp64Milli({last_sample(IN_RUN)}) AS last_ms UNION ALL {lasts})"""
    return int(select(query, {"run": run})[0]["present_ms"])


def runs_with_findings(select: Select) -> list[str]:
    query = "SELECT DISTINCT run FROM stored_statuses UNION DISTINCT SELECT run FROM stored_events"
    return sorted(run for (run,) in tuples(select, query, {"run": ""}))
