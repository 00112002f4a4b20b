-- What other systems know: jobs, patterns in system logs, and the spreadsheets about parts and people.

-- A job that is requeued keeps its id, and is submitted anew.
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
    failed      Bool ALIAS state IN ('failed', 'node_fail', 'out_of_memory', 'boot_fail')
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (run, cluster, job, submitted)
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

CREATE OR REPLACE VIEW incident_jobs AS
SELECT DISTINCT i.run AS run, i.id AS incident, i.cause AS cause, i.culprit AS culprit, i.since AS since,
       if(i.open, NULL, i.time) AS resolved, i.slowdown_percent AS slowdown_percent,
       j.cluster AS cluster, j.job AS job, j.submitted AS submitted,
       multiIf(j.state IN ('failed', 'node_fail', 'out_of_memory', 'boot_fail') AND (i.open OR j.ended <= i.time),
               'failed', i.slowdown_percent > 0, 'slowed', 'unknown') AS effect
FROM (SELECT *, arrayJoin(arrayDistinct(arrayPushBack(gpus.host, ifNull(host, '')))) AS on_host
      FROM incidents WHERE duplicate_of IS NULL) AS i
JOIN (SELECT *, arrayJoin(hosts) AS on_host FROM stored_jobs FINAL) AS j
    ON i.run = j.run AND i.on_host = j.on_host
WHERE (i.open OR j.started <= i.time) AND j.started IS NOT NULL AND (j.ended IS NULL OR j.ended >= i.since);
