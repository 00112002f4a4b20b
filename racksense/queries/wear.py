"""Signs that a host is wearing out, as rows of `host`, `sign`, `time_ms`, `amount` and `label`."""

from racksense.queries.metrics import GPU_COUNTERS, HOURS, counter_rises, gpu_counters
from racksense.queries.sql import AMONG_HOSTS, END, IN_RUN, START, TIME_MS, WITHIN

# A wider job's failure says next to nothing of any one host.
MAX_JOB_HOSTS = 16


def _still_there(gpu: str = "gpu") -> str:
    """What a GPU did says nothing of its host once it has been replaced."""
    return f"""(toString(host), ifNull(toString({gpu}), '')) NOT IN (
        SELECT toString(host), assumeNotNull(toString(gpu)) FROM stored_events
        WHERE {WITHIN} AND kind = 'gpu_retired' AND gpu IS NOT NULL)"""


# One fault logs many lines, so ten minutes count once.
XIDS = f"""
    SELECT host, 'xid' AS sign, min({TIME_MS}) AS time_ms, 1 AS amount,
        arrayStringConcat(arraySort(groupUniqArray(assumeNotNull(code))), ', ') AS label
    FROM stored_events
    WHERE {WITHIN} AND kind = 'xid' AND has({{codes:Array(Int64)}}, code) AND {_still_there()}
    GROUP BY host, toStartOfTenMinutes(time)"""

# Each time that one opened or reopened, under the cause and culprit that it had in the end.
INCIDENTS = f"""
    SELECT host, if(severity = 'critical', 'critical_incident', 'warning_incident') AS sign,
        arrayJoin(openings) AS time_ms, 1 AS amount, cause AS label
    FROM (
        SELECT groupUniqArrayIf({TIME_MS}, action IN ('open', 'reopen')) AS openings,
            argMax(ifNull(r.host, ''), revision) AS host, argMax(r.cause, revision) AS cause,
            argMax(r.culprit, revision) AS culprit, min(r.severity) AS severity,
            argMax(duplicate_of IS NOT NULL, revision) AS merged
        FROM stored_incident_revisions AS r WHERE {WITHIN} GROUP BY id)
    WHERE host != '' AND NOT merged AND NOT has({{no_wear:Array(String)}}, cause)
        AND {_still_there("substring(culprit, 5)")}"""

# A failed job is shared out among its hosts.
JOBS = f"""
    SELECT host, if(state = 'failed', 'failed_job', 'node_failure') AS sign,
        min(toUnixTimestamp64Milli(assumeNotNull(ended))) AS time_ms, sum(1 / length(hosts)) AS amount,
        '' AS label
    FROM jobs ARRAY JOIN hosts AS host
    WHERE {IN_RUN} AND ended BETWEEN {START} AND {END} AND state IN ('failed', 'node_fail', 'boot_fail')
        AND length(hosts) <= {MAX_JOB_HOSTS}
    GROUP BY host, sign, toDate(ended)"""

_RISES = counter_rises(gpu_counters(HOURS, f"{WITHIN} AND {AMONG_HOSTS}", GPU_COUNTERS), GPU_COUNTERS)
GROWTH = f"""
    SELECT host, rise.1 AS sign, min(toInt64(time)) * 1000 AS time_ms, sum(rise.2) AS amount, '' AS label
    FROM {_RISES} ARRAY JOIN [{", ".join(f"('{name}', {name})" for name in GPU_COUNTERS)}] AS rise
    WHERE rise.2 > 0 AND {_still_there()} GROUP BY host, sign, toDate(time)"""


def newest(signs: str) -> str:
    return f"SELECT * FROM ({signs}) ORDER BY time_ms DESC, host"
