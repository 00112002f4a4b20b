-- What other systems know: jobs, patterns in system logs, and the spreadsheets about parts and people.

-- A job that is requeued keeps its id, and is submitted anew. GPUs' labels give a row for each host.
-- Two clusters' jobs may share an id and a second. The first host tells them apart, since a cluster has other
-- names in Slurm and in the inventory. Only jobs without any time, which are filed under 2000, go by cluster.
CREATE TABLE IF NOT EXISTS stored_jobs (
    run         LowCardinality(String) CODEC(ZSTD),
    time        DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster     LowCardinality(String) CODEC(ZSTD),
    scheduler   LowCardinality(String) CODEC(ZSTD),
    job         String CODEC(ZSTD),
    name        String CODEC(ZSTD),
    user        LowCardinality(String) CODEC(ZSTD),
    account     LowCardinality(String) CODEC(ZSTD),
    `partition` LowCardinality(String) CODEC(ZSTD),
    state       LowCardinality(String) CODEC(ZSTD),
    exit_code   Nullable(Int64) CODEC(ZSTD),
    submitted   DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    started     Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    ended       Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    hosts       Array(LowCardinality(String)) CODEC(ZSTD),
    gpu_count   Nullable(Int64) CODEC(ZSTD),
    gpus        Array(String) CODEC(ZSTD),
    stream      LowCardinality(String) CODEC(ZSTD),
    loaded      DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    known_until Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    raw_id      String CODEC(ZSTD),
    seen_on     LowCardinality(String) CODEC(ZSTD),
    gpu_indexes Array(Int64) CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (run, job, submitted, seen_on,
          if(toYear(submitted) = 2000, toString(cluster), splitByChar('.', lower(toString(hosts[1])))[1]))
TTL toDate(loaded) + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120;

-- Counts of one minute that begin at the same second are of the same lines, seen again or further.
CREATE TABLE IF NOT EXISTS stored_log_patterns (
    run     LowCardinality(String) CODEC(ZSTD),
    time    DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster LowCardinality(String) CODEC(ZSTD),
    host    LowCardinality(String) CODEC(ZSTD),
    program LowCardinality(String) CODEC(ZSTD),
    level   LowCardinality(Nullable(String)) CODEC(ZSTD),
    pattern String CODEC(ZSTD),
    lines   Int64 CODEC(ZSTD),
    example String CODEC(ZSTD),
    stream  LowCardinality(String) CODEC(ZSTD),
    loaded  DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    first_second Int64 CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(lines)
ORDER BY (run, time, host, program, pattern, first_second)
TTL toDate(loaded) + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_replacements (
    run        LowCardinality(String) CODEC(ZSTD),
    id         String CODEC(ZSTD),
    time       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster    LowCardinality(String) CODEC(ZSTD),
    host       LowCardinality(String) CODEC(ZSTD),
    part       LowCardinality(String) CODEC(ZSTD),
    quantity   Int64 CODEC(ZSTD),
    technician LowCardinality(String) CODEC(ZSTD),
    reason     String CODEC(ZSTD),
    stream     LowCardinality(String) CODEC(ZSTD),
    loaded     DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    removed    Bool CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(loaded, removed)
ORDER BY (run, id)
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_parts (
    run            LowCardinality(String) CODEC(ZSTD),
    time           DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    part           String CODEC(ZSTD),
    site           LowCardinality(String) CODEC(ZSTD),
    stock          Nullable(Int64) CODEC(ZSTD),
    lead_time_days Nullable(Float64) CODEC(ZSTD),
    supplier       String CODEC(ZSTD),
    stream         LowCardinality(String) CODEC(ZSTD),
    loaded         DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    removed        Bool CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(time, removed)
ORDER BY (run, part, site)
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_technicians (
    run        LowCardinality(String) CODEC(ZSTD),
    time       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    technician String CODEC(ZSTD),
    skills     Array(String) CODEC(ZSTD),
    sites      Array(String) CODEC(ZSTD),
    stream     LowCardinality(String) CODEC(ZSTD),
    loaded     DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    removed    Bool CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(time, removed)
ORDER BY (run, technician)
SETTINGS old_parts_lifetime = 120;

ALTER TABLE stored_incident_revisions
    ADD COLUMN IF NOT EXISTS affected_jobs Int64 CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS jobs Array(Tuple(
        job String, effect String, scheduler String, state String, name String, user String,
        started DateTime64(3, 'UTC'), ended Nullable(DateTime64(3, 'UTC'))
    )) CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS affected_hosts Array(Tuple(name String, gpu_indexes Array(Int64))) CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS periods Array(Tuple(
        since DateTime64(3, 'UTC'), until Nullable(DateTime64(3, 'UTC')), slowdown_percent Nullable(Float64)
    )) CODEC(ZSTD);

-- Again, for the new columns.
CREATE OR REPLACE VIEW incidents AS
SELECT * EXCEPT (stream, loaded), toBool(action != 'resolve') AS open
FROM stored_incident_revisions
ORDER BY run, id, revision DESC
LIMIT 1 BY run, id;

-- One row for each run of a job. Where labels tell of a Slurm job, they add its GPUs to the accounting's row,
-- and without one they make a row of their own from all its hosts. A job's row from the queue, which has no hosts,
-- gives way to the one that has.
CREATE OR REPLACE VIEW jobs AS
WITH labelled AS (
    SELECT s.run AS run, max(s.time) AS time, s.cluster AS cluster, s.raw_id AS raw_id,
           min(s.submitted) AS submitted, if(count(s.ended) = count(), max(s.ended), NULL) AS ended,
           arraySort(groupUniqArray(toString(s.seen_on))) AS hosts, arraySort(groupUniqArrayArray(s.gpus)) AS gpus
    FROM stored_jobs AS s FINAL WHERE s.scheduler = 'slurm' AND s.seen_on != ''
    GROUP BY s.run, s.cluster, s.raw_id
)
SELECT j.run AS run, j.time AS time, j.cluster AS cluster, j.scheduler AS scheduler, j.job AS job, j.name AS name,
       j.user AS user, j.account AS account, j.`partition` AS `partition`, j.state AS state,
       j.exit_code AS exit_code, j.submitted AS submitted, j.started AS started, j.ended AS ended,
       CAST(j.hosts, 'Array(String)') AS hosts, j.gpu_count AS gpu_count, if(empty(j.gpus), l.gpus, j.gpus) AS gpus,
       toBool(j.state IN ('failed', 'node_fail', 'out_of_memory', 'boot_fail')) AS failed
FROM stored_jobs AS j FINAL
ANY LEFT JOIN labelled AS l ON j.run = l.run AND j.raw_id = l.raw_id AND hasAny(j.hosts, l.hosts)
WHERE (j.scheduler != 'slurm' OR j.seen_on = '')
    AND (notEmpty(j.hosts) OR sipHash64(j.run, j.job, j.submitted) NOT IN (
        SELECT sipHash64(run, job, submitted) FROM stored_jobs WHERE notEmpty(hosts) AND toYear(submitted) > 2000
    ))
UNION ALL
SELECT l.run, l.time, l.cluster, toLowCardinality('slurm'), l.raw_id, '', toLowCardinality(''),
       toLowCardinality(''), toLowCardinality(''), toLowCardinality(if(l.ended IS NULL, 'running', 'ended')),
       NULL, l.submitted, l.submitted, l.ended, l.hosts, toInt64(length(l.gpus)), l.gpus, false
FROM labelled AS l
WHERE (l.run, l.cluster, l.raw_id) NOT IN (
    SELECT l.run, l.cluster, l.raw_id FROM stored_jobs AS j
    JOIN labelled AS l ON j.run = l.run AND j.raw_id = l.raw_id
    WHERE j.seen_on = '' AND hasAny(j.hosts, l.hosts)
);

-- The rule of processors/correlating/jobs.py, on all that the history has by now.
-- An incident without `affected_hosts` and `periods` is judged by its other columns.
-- What a replay left open is not known to go on past its telemetry.
CREATE OR REPLACE VIEW incident_jobs AS
WITH toDateTime64('2100-01-01', 3, 'UTC') AS never,
reached AS (
    SELECT i.run AS run, i.id AS incident, i.cause AS cause, i.culprit AS culprit, i.since AS since,
           if(i.open, NULL, i.time) AS resolved, place.1 AS on_host, place.2 AS indexes,
           arrayMap(
               p -> (p.1, ifNull(p.2, e.blind_from + toIntervalSecond(if(p.3 IS NULL, 300, 0))), p.3),
               if(empty(i.periods), [(i.since, resolved, r.slowdown_percent)],
                  arrayMap(p -> (p.since, p.until, p.slowdown_percent), i.periods))
           ) AS periods,
           arrayMin(p -> p.1, periods) - INTERVAL 30 SECOND AS earliest,
           arrayMax(p -> ifNull(p.2, never), periods) AS latest
    FROM incidents AS i
    JOIN (SELECT run, id, max(slowdown_percent) AS slowdown_percent FROM stored_incident_revisions GROUP BY run, id)
        AS r ON i.run = r.run AND i.id = r.id
    LEFT JOIN (SELECT run, toNullable(max(time)) AS blind_from FROM stored_decisions
               WHERE verb = 'end_of_devices' GROUP BY run) AS e ON i.run = e.run
    ARRAY JOIN if(
        empty(i.affected_hosts),
        arrayMap(name -> (name, emptyArrayInt64()), arrayDistinct(arrayPushBack(i.gpus.host, ifNull(i.host, '')))),
        arrayMap(h -> (h.name, h.gpu_indexes), i.affected_hosts)
    ) AS place
    WHERE i.duplicate_of IS NULL AND i.cause != 'at_risk'
),
near AS (
    SELECT i.run AS run, i.on_host AS on_host, i.* EXCEPT (run, on_host), j.* EXCEPT (run, on_host)
    FROM (
        SELECT run, cluster, scheduler, job, raw_id, name, user, state, submitted, seen_on, gpu_indexes, ended,
               assumeNotNull(s.started) AS started, coalesce(ended, known_until, never) AS last,
               toString(arrayJoin(hosts)) AS on_host
        FROM stored_jobs AS s FINAL WHERE s.started IS NOT NULL
    ) AS j
    JOIN reached AS i ON i.run = j.run AND i.on_host = j.on_host AND j.started <= i.latest AND j.last >= i.earliest
),
labels AS (SELECT * FROM stored_jobs FINAL WHERE scheduler = 'slurm' AND seen_on != ''),
judged AS (
    SELECT j.run AS run, j.incident AS incident, j.cause AS cause, j.culprit AS culprit, j.since AS since,
           j.resolved AS resolved, j.cluster AS cluster, j.scheduler AS scheduler, j.job AS job, j.name AS name,
           j.user AS user, j.state AS state, j.started AS started, j.ended AS ended,
           j.scheduler = 'slurm' AND j.seen_on != '' AS is_label,
           if(is_label, first.submitted, j.submitted) AS submitted,
           if(j.seen_on = '', here.gpu_indexes, j.gpu_indexes) AS held,
           arrayFilter(p -> j.started < ifNull(p.2, never) AND p.1 < j.last, j.periods) AS shared,
           nullIf(arrayMax(p -> ifNull(p.3, 0), shared), 0) AS slowdown_percent,
           multiIf(
               j.state IN ('failed', 'node_fail', 'boot_fail') AND j.ended IS NOT NULL
                   AND j.cause NOT IN ('firmware_mismatch', 'telemetry_lost', 'breaker_overload')
                   AND arrayExists(p -> j.last BETWEEN p.1 - INTERVAL 30 SECOND AND ifNull(p.2, never), j.periods), 1,
               ifNull(slowdown_percent, 0) >= 5, 2, notEmpty(shared), 3, 0
           ) AS verdict
    FROM near AS j
    LEFT JOIN (SELECT run, seen_on, raw_id, groupUniqArrayArray(gpu_indexes) AS gpu_indexes FROM labels GROUP BY ALL)
        AS here ON j.run = here.run AND j.on_host = here.seen_on AND j.raw_id = here.raw_id
    LEFT JOIN (SELECT run, cluster, raw_id, min(submitted) AS submitted FROM labels GROUP BY ALL)
        AS first ON j.run = first.run AND j.cluster = first.cluster AND j.raw_id = first.raw_id
    WHERE (empty(held) OR empty(j.indexes) OR hasAny(held, j.indexes))
        AND NOT (is_label AND (j.run, j.on_host, j.raw_id) IN (
            SELECT run, arrayJoin(hosts), raw_id FROM stored_jobs
            WHERE seen_on = '' AND raw_id IN (SELECT raw_id FROM labels)
        ))
)
SELECT run, incident, cause, culprit, since, resolved, slowdown_percent, cluster, job, submitted,
       ['failed', 'slowed', 'unknown'][verdict] AS effect, scheduler, name, user, state, started, ended
FROM judged WHERE verdict > 0
ORDER BY verdict, started
LIMIT 1 BY run, incident, job, submitted;
