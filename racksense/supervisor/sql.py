"""The supervisor's statements. Whatever comes from outside is bound, never written in."""

from racksense.schemas.actions import SUPERVISOR
from racksense.schemas.catalog.causes import AT_RISK
from racksense.supervisor.facts import HEALTHY, PLANNED

# A wider job's failure says next to nothing of any one host.
MAX_JOB_HOSTS = 16

_SINCE, _UNTIL = (f"fromUnixTimestamp64Milli({{{end}_ms:Int64}})" for end in ("since", "until"))
_RUN = "run = {run:String}"
_SO_FAR = f"{_RUN} AND time <= {_UNTIL}"
_WITHIN = f"{_SO_FAR} AND time >= {_SINCE}"
# For the large tables, whose sorting keys let a range of hosts be read alone.
_HOSTS = "host BETWEEN {first_host:String} AND {last_host:String}"
_MS = "toUnixTimestamp64Milli(time)"


def _still_there(gpu: str = "gpu") -> str:
    """What a GPU did says nothing of its host once it has been replaced."""
    return f"""(toString(host), ifNull(toString({gpu}), '')) NOT IN (
        SELECT toString(host), assumeNotNull(toString(gpu)) FROM stored_events
        WHERE {_WITHIN} AND kind = 'gpu_retired' AND gpu IS NOT NULL)"""


# One fault logs many lines, so ten minutes count once.
XIDS = f"""
    SELECT host, 'xid' AS sign, min({_MS}) AS time_ms, 1 AS amount,
        arrayStringConcat(arraySort(groupUniqArray(assumeNotNull(code))), ', ') AS label
    FROM stored_events
    WHERE {_WITHIN} AND kind = 'xid' AND has({{codes:Array(Int64)}}, code) AND {_still_there()}
    GROUP BY host, toStartOfTenMinutes(time)"""

# Each time that one opened or reopened, under the cause and culprit that it had in the end.
INCIDENTS = f"""
    SELECT host, if(severity = 'critical', 'critical_incident', 'warning_incident') AS sign,
        arrayJoin(openings) AS time_ms, 1 AS amount, cause AS label
    FROM (
        SELECT groupUniqArrayIf({_MS}, action IN ('open', 'reopen')) AS openings,
            argMax(ifNull(r.host, ''), revision) AS host, argMax(r.cause, revision) AS cause,
            argMax(r.culprit, revision) AS culprit, min(r.severity) AS severity,
            argMax(duplicate_of IS NOT NULL, revision) AS merged
        FROM stored_incident_revisions AS r WHERE {_WITHIN} GROUP BY id)
    WHERE host != '' AND NOT merged AND NOT has({{no_wear:Array(String)}}, cause)
        AND {_still_there("substring(culprit, 5)")}"""

_COUNTERS = {
    "correctable": "ifNull(ecc_sbe_volatile_{0}, ecc_sbe_aggregate_{0})",
    "uncorrectable": "ifNull(ecc_dbe_volatile_{0}, ecc_dbe_aggregate_{0})",
    "remap": "if(remapped_rows_correctable_max IS NULL, remapped_rows_uncorrectable_max,"
    " remapped_rows_correctable_max + ifNull(remapped_rows_uncorrectable_max, 0))",
}


def _each_counter(template: str, between: str = ", ") -> str:
    return between.join(
        template.format(name=name, low=value.format("min"), high=value.format("max"))
        for name, value in _COUNTERS.items()
    )


# A counter's first value is only a baseline, and so is its value after a drop.
_RISES = _each_counter(
    "('{name}', ifNull({name}_high - if({name}_high >= (anyLast({name}_high) OVER earlier AS {name}_before),"
    " {name}_before, {name}_low), 0))"
)

# By host and day. Only the few GPUs whose counters have moved get as far as the window function.
GROWTH = f"""
    SELECT host, rise.1 AS sign, min(toInt64(time)) * 1000 AS time_ms, sum(rise.2) AS amount, '' AS label
    FROM (
        SELECT host, time, [{_RISES}] AS rises
        FROM (
            SELECT host, gpu, time, {_each_counter("min({low}) AS {name}_low, max({high}) AS {name}_high")}
            FROM stored_gpu_samples_1h
            WHERE {_WITHIN} AND {_HOSTS} AND gpu IN (
                SELECT gpu FROM stored_gpu_samples_1h WHERE {_WITHIN} AND {_HOSTS}
                GROUP BY gpu HAVING {_each_counter("max({high}) > min({low})", " OR ")})
            GROUP BY host, gpu, time HAVING {_still_there()})
        WINDOW earlier AS (PARTITION BY host, gpu ORDER BY time
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
    ARRAY JOIN rises AS rise WHERE rise.2 > 0
    GROUP BY host, sign, toDate(time)"""

# A failed job is shared out among its hosts.
JOBS = f"""
    SELECT host, if(state = 'failed', 'failed_job', 'node_failure') AS sign,
        min(toUnixTimestamp64Milli(assumeNotNull(ended))) AS time_ms, sum(1 / length(hosts)) AS amount,
        '' AS label
    FROM jobs ARRAY JOIN hosts AS host
    WHERE {_RUN} AND ended BETWEEN {_SINCE} AND {_UNTIL} AND state IN ('failed', 'node_fail', 'boot_fail')
        AND length(hosts) <= {MAX_JOB_HOSTS}
    GROUP BY host, sign, toDate(ended)"""

# A host stays retired until it has a new status or Xid.
_SEEN = f"SELECT toString(host) AS name, argMax(toString(cluster), time) AS seen_in, max({_MS}) AS time_ms"
FLEET = f"""
    SELECT name, argMaxIf(seen_in, time_ms, seen_in != '') AS cluster,
        argMax(seen_in, time_ms) = '' AS retired
    FROM (
        {_SEEN} FROM stored_statuses WHERE {_SO_FAR} GROUP BY host
        UNION ALL {_SEEN} FROM stored_events WHERE {_SO_FAR} AND kind = 'xid' GROUP BY host
        UNION ALL SELECT substring(target, 6), '', {_MS} + 1 FROM stored_decisions
        WHERE {_SO_FAR} AND verb = 'retire' AND refusal IS NULL AND startsWith(target, 'host/'))
    GROUP BY name"""

_DRAINS = f"""
    SELECT arrayJoin(splitByChar(',', value)) AS host, {_MS} AS time_ms, kind = 'drain' AS is_out
    FROM actions WHERE {_SO_FAR}
        AND ((kind = 'drain' AND state IN ('done', 'unknown')) OR (kind = 'resume' AND state = 'done'))"""

_STATE = f"""multiIf(
    status IN ('idle', 'active'), '{HEALTHY}', status = 'pending', '{PLANNED}',
    status = 'warning' AND hasAll(['power_violation', 'ecc_sbe'], reasons), '{HEALTHY}',
    status != 'agent_missing' AND hasAny(['temperature', 'thermal_violation'], reasons), 'gpu_overheat',
    toString(status))"""

# Every change to a GPU, in three strands that are followed apart: its status, its incidents, and drains.
# Healthy GPUs change between idle and active all day, so a day without trouble is cut to one row first. So is
# all that came before the period, at the time of its last change.
_CHANGES = f"""
    SELECT toString(host) AS on_host, toString(gpu) AS id,
        if(max(time) < {_SINCE}, max({_MS}), min({_MS})) AS time_ms,
        argMax({_STATE}, (time, revision)) AS new_state, 0 AS opened, NULL AS new_cause, NULL AS is_out
    FROM stored_statuses WHERE {_SO_FAR} AND {_HOSTS}
    GROUP BY host, gpu, multiIf(time < {_SINCE}, 0, (host, gpu, toDate(time)) IN (
        SELECT host, gpu, toDate(time) FROM stored_statuses
        WHERE {_WITHIN} AND {_HOSTS} AND {_STATE} != '{HEALTHY}'
        UNION ALL SELECT host, assumeNotNull(gpu), toDate(time) FROM stored_events
        WHERE {_WITHIN} AND kind = 'gpu_retired'
    ), {_MS}, toInt64(toDate(time)))
    UNION ALL
    SELECT toString(host), assumeNotNull(toString(gpu)), {_MS}, '', 0, NULL, NULL
    FROM stored_events WHERE {_SO_FAR} AND kind = 'gpu_retired'
    UNION ALL
    SELECT slot.host, slot.id, edge.1, NULL, edge.2, if(edge.2 > 0, toString(cause), NULL), NULL
    FROM (
        SELECT gpus, cause, severity, action, {_MS} AS from_ms,
            leadInFrame(from_ms, 1, {{until_ms:Int64}}) OVER (PARTITION BY id ORDER BY revision
                ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS to_ms
        FROM incident_revisions WHERE {_SO_FAR})
    ARRAY JOIN gpus AS slot ARRAY JOIN [(from_ms, 1), (to_ms, -1)] AS edge
    WHERE action != 'resolve' AND severity = 'critical' AND to_ms > {{since_ms:Int64}}
        AND cause IN ('gpu_fault', 'gpu_memory', 'gpu_lost')
    UNION ALL
    SELECT drains.host, slots.id, time_ms, NULL, 0, NULL, is_out FROM ({_DRAINS}) AS drains
    JOIN (SELECT DISTINCT toString(host) AS on_host, toString(gpu) AS id FROM stored_statuses
        WHERE {_SO_FAR} AND {_HOSTS} AND host IN (SELECT host FROM ({_DRAINS}))
    ) AS slots ON drains.host = slots.on_host"""

# A retirement comes last of what happened at its moment.
_IN_ORDER = "PARTITION BY on_host, id ORDER BY time_ms, new_state = ''"
HOURS = f"""
    SELECT on_host AS host,
        multiIf(status = '{PLANNED}', status, incidents > 0, ifNull(cause, ''), status != '{HEALTHY}', status,
            ifNull(drained, 0), 'drained', status) AS state,
        sum(greatest(next_ms, {{since_ms:Int64}}) - greatest(time_ms, {{since_ms:Int64}})) / 3.6e6
            AS gpu_hours
    FROM (
        SELECT on_host, time_ms, ifNull(anyLast(new_state) OVER so_far, '') AS status,
            sum(opened) OVER so_far AS incidents, anyLast(new_cause) OVER so_far AS cause,
            anyLast(is_out) OVER so_far AS drained,
            leadInFrame(time_ms, 1, {{until_ms:Int64}}) OVER (
                {_IN_ORDER} ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS next_ms
        FROM ({_CHANGES})
        WINDOW so_far AS ({_IN_ORDER} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW))
    WHERE status != '' GROUP BY host, state HAVING gpu_hours > 0"""

_ANSWERED = "r.state IN ('approved', 'rejected')"
PROPOSALS = f"""
    SELECT id, any(r.kind) AS kind, any(r.cluster) AS cluster, substring(any(target), 6) AS host,
        if(kind = 'ticket', nullIf(any(value), ''), NULL) AS technician, any(r.reason) AS reason,
        argMax(r.state, revision) AS state, argMax(r.note, revision) AS note, max(r.incident) AS incident,
        min({_MS}) AS proposed_ms, max({_MS}) AS changed_ms,
        toUnixTimestamp64Milli(any(expires)) AS expires_ms,
        anyIfOrNull(toString(r.state), {_ANSWERED}) AS verdict,
        anyIfOrNull({_MS}, {_ANSWERED}) AS answered_ms,
        anyIfOrNull(changed_by, {_ANSWERED}) AS answered_by, anyIfOrNull(r.note, {_ANSWERED}) AS answer
    FROM stored_action_revisions AS r WHERE {_RUN} AND r.kind IN ('ticket', 'drain')
    GROUP BY id HAVING countIf(revision = 1 AND changed_by = '{SUPERVISOR}') > 0
    ORDER BY proposed_ms DESC, id"""

CLEARED = f"""
    SELECT substring(target, 6) AS host, groupArray({_MS}) AS times_ms FROM stored_decisions
    WHERE {_WITHIN} AND verb = 'clear' AND refusal IS NULL AND startsWith(target, 'host/')
    GROUP BY host"""

DRAINED = f"""
    SELECT host FROM ({_DRAINS}) GROUP BY host HAVING argMax(is_out, time_ms)
    UNION DISTINCT SELECT arrayJoin(splitByChar(',', value)) FROM actions
    WHERE {_RUN} AND kind = 'drain' AND state IN ('approved', 'started')"""

TICKETED = f"""
    SELECT any(host) AS on_host FROM stored_incident_revisions WHERE {_RUN} AND cause = '{AT_RISK}'
    GROUP BY id HAVING argMax(action, revision) != 'resolve'"""

TECHNICIANS = f"SELECT technician, skills, sites FROM technicians WHERE {_RUN} ORDER BY technician"

RUNS = """
    SELECT run FROM (SELECT DISTINCT run FROM stored_statuses UNION DISTINCT SELECT run FROM stored_events)
    ORDER BY run"""

LAST_HEARD = f"""
    SELECT max(last_ms) AS present_ms FROM (
        SELECT max({_MS}) AS last_ms FROM stored_gpu_samples
        WHERE {_RUN} AND time >= (SELECT max(time) FROM stored_gpu_samples_1h WHERE {_RUN})
        UNION ALL SELECT toInt64(max(time)) * 1000 FROM stored_gpu_samples_1h WHERE {_RUN}
        UNION ALL SELECT max({_MS}) FROM stored_statuses WHERE {_RUN}
        UNION ALL SELECT max({_MS}) FROM stored_events WHERE {_RUN}
        UNION ALL SELECT max({_MS}) FROM stored_incident_revisions WHERE {_RUN})"""
