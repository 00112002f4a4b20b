-- Each NVLink domain's state: every revision, and a view of the latest.

CREATE TABLE IF NOT EXISTS stored_rack_revisions (
    run         LowCardinality(String) CODEC(ZSTD),
    time        DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    revision    Int64 CODEC(Delta, ZSTD),
    cluster     LowCardinality(String) CODEC(ZSTD),
    domain      LowCardinality(String) CODEC(ZSTD),
    rack        LowCardinality(String) CODEC(ZSTD),
    state       LowCardinality(String) CODEC(ZSTD),
    usable_gpus Int64 CODEC(ZSTD),
    gpus        Int64 CODEC(ZSTD),
    reasons     Array(String) CODEC(ZSTD),
    objections  Array(String) CODEC(ZSTD),
    heard       Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    reservation Nullable(String) CODEC(ZSTD),
    customer    Nullable(String) CODEC(ZSTD),
    policy      Nullable(String) CODEC(ZSTD),
    in_repair   Bool CODEC(ZSTD),
    removed     Bool CODEC(ZSTD),
    stream      LowCardinality(String) CODEC(ZSTD),
    loaded      DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, cluster, domain, revision)
SETTINGS old_parts_lifetime = 120;

CREATE OR REPLACE VIEW racks AS
SELECT * EXCEPT (stream, loaded)
FROM stored_rack_revisions
ORDER BY run, cluster, domain, revision DESC
LIMIT 1 BY run, cluster, domain;
