-- Actions, kept as incidents are: every revision, and a view of the latest.

CREATE TABLE IF NOT EXISTS stored_action_revisions (
    run        LowCardinality(String) CODEC(ZSTD),
    id         String CODEC(ZSTD),
    revision   Int64 CODEC(ZSTD),
    time       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster    LowCardinality(String) CODEC(ZSTD),
    kind       LowCardinality(String) CODEC(ZSTD),
    target     String CODEC(ZSTD),
    value      String CODEC(ZSTD),
    previous   Nullable(String) CODEC(ZSTD),
    reason     String CODEC(ZSTD),
    mode       LowCardinality(String) CODEC(ZSTD),
    state      LowCardinality(String) CODEC(ZSTD),
    expires    DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    changed_by String CODEC(ZSTD),
    note       String CODEC(ZSTD),
    incident   Nullable(String) CODEC(ZSTD),
    undoes     Nullable(String) CODEC(ZSTD),
    stream     LowCardinality(String) CODEC(ZSTD),
    loaded     DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, id, revision)
SETTINGS old_parts_lifetime = 120;

CREATE OR REPLACE VIEW actions AS
SELECT * EXCEPT (stream, loaded)
FROM stored_action_revisions
ORDER BY run, id, revision DESC
LIMIT 1 BY run, id;
