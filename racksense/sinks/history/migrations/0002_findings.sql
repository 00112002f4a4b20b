-- What racksense concluded. The sorting key is a row's identity, so a repeat replaces its first copy.
-- A repeat has the same time too. With the time in the key, a fresh start that counts from 1 again
-- replaces nothing.

CREATE TABLE IF NOT EXISTS stored_statuses (
    run      LowCardinality(String) CODEC(ZSTD),
    time     DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster  LowCardinality(String) CODEC(ZSTD),
    host     LowCardinality(String) CODEC(ZSTD),
    gpu      LowCardinality(String) CODEC(ZSTD),
    `index`  Nullable(Int64) CODEC(ZSTD),
    instance Nullable(Int64) CODEC(ZSTD),
    status   LowCardinality(String) CODEC(ZSTD),
    reasons  Array(LowCardinality(String)) CODEC(ZSTD),
    revision Int64 CODEC(ZSTD),
    stream   LowCardinality(String) CODEC(ZSTD),
    loaded   DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, host, time, revision)
TTL toDate(loaded) + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_events (
    run      LowCardinality(String) CODEC(ZSTD),
    time     DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster  LowCardinality(String) CODEC(ZSTD),
    host     LowCardinality(String) CODEC(ZSTD),
    kind     LowCardinality(String) CODEC(ZSTD),
    gpu      LowCardinality(Nullable(String)) CODEC(ZSTD),
    instance Nullable(Int64) CODEC(ZSTD),
    code     Nullable(Int64) CODEC(ZSTD),
    text     String CODEC(ZSTD),
    revision Int64 CODEC(ZSTD),
    stream   LowCardinality(String) CODEC(ZSTD),
    loaded   DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, host, time, revision)
TTL toDate(loaded) + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120;

-- `position` is the signal's place within its report.
CREATE TABLE IF NOT EXISTS stored_signals (
    run         LowCardinality(String) CODEC(ZSTD),
    time        DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster     LowCardinality(String) CODEC(ZSTD),
    source      LowCardinality(String) CODEC(ZSTD),
    device      LowCardinality(String) CODEC(ZSTD),
    rule        LowCardinality(String) CODEC(ZSTD),
    cause       LowCardinality(String) CODEC(ZSTD),
    state       LowCardinality(String) CODEC(ZSTD),
    severity    LowCardinality(String) CODEC(ZSTD),
    onset       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    text        String CODEC(ZSTD),
    advice      String CODEC(ZSTD),
    slowdown_percent Nullable(Float64) CODEC(ZSTD),
    also_affects Array(String) CODEC(ZSTD),
    `partition` Int64 CODEC(ZSTD),
    sequence    Int64 CODEC(ZSTD),
    position    Int64 CODEC(ZSTD),
    stream      LowCardinality(String) CODEC(ZSTD),
    loaded      DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, time, `partition`, sequence, position)
TTL toDate(loaded) + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_decisions (
    run       LowCardinality(String) CODEC(ZSTD),
    time      DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    sequence  Int64 CODEC(ZSTD),
    key       String CODEC(ZSTD),
    issued_by String CODEC(ZSTD),
    verb      LowCardinality(String) CODEC(ZSTD),
    target    String CODEC(ZSTD),
    value     String CODEC(ZSTD),
    note      String CODEC(ZSTD),
    refusal   Nullable(String) CODEC(ZSTD),
    stream    LowCardinality(String) CODEC(ZSTD),
    loaded    DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, time, sequence)
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_incident_revisions (
    run           LowCardinality(String) CODEC(ZSTD),
    id            String CODEC(ZSTD),
    revision      Int64 CODEC(ZSTD),
    time          DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    action        LowCardinality(String) CODEC(ZSTD),
    change        String CODEC(ZSTD),
    cluster       LowCardinality(String) CODEC(ZSTD),
    cause         LowCardinality(String) CODEC(ZSTD),
    culprit       String CODEC(ZSTD),
    host          LowCardinality(Nullable(String)) CODEC(ZSTD),
    severity      LowCardinality(String) CODEC(ZSTD),
    priority      Int64 CODEC(ZSTD),
    summary       String CODEC(ZSTD),
    advice        String CODEC(ZSTD),
    since         DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    affected_gpus Int64 CODEC(ZSTD),
    gpus          Array(Tuple(
        id String, host String, `index` Nullable(Int64),
        pci_address Nullable(String), serial Nullable(String), model Nullable(String)
    )) CODEC(ZSTD),
    evidence      Array(Tuple(
        device String, rule String, severity String, since DateTime64(3, 'UTC'), raised Bool, text String
    )) CODEC(ZSTD),
    earlier       Array(String) CODEC(ZSTD),
    resolution    LowCardinality(Nullable(String)) CODEC(ZSTD),
    duplicate_of  Nullable(String) CODEC(ZSTD),
    deliverable   Bool CODEC(ZSTD),
    slowdown_percent Nullable(Float64) CODEC(ZSTD),
    acknowledged_by Nullable(String) CODEC(ZSTD),
    stream        LowCardinality(String) CODEC(ZSTD),
    loaded        DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, id, revision)
SETTINGS old_parts_lifetime = 120;

CREATE OR REPLACE VIEW incidents AS
SELECT * EXCEPT (stream, loaded), toBool(action != 'resolve') AS open
FROM stored_incident_revisions
ORDER BY run, id, revision DESC
LIMIT 1 BY run, id;
