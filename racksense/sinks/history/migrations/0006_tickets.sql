-- Each incident's ticket: every revision, and a view of the latest.

CREATE TABLE IF NOT EXISTS stored_ticket_revisions (
    run           LowCardinality(String) CODEC(ZSTD),
    incident      String CODEC(ZSTD),
    revision      Int64 CODEC(Delta, ZSTD),
    time          DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    summary       String CODEC(ZSTD),
    delivery      LowCardinality(String) CODEC(ZSTD),
    number        Nullable(String) CODEC(ZSTD),
    url           Nullable(String) CODEC(ZSTD),
    state         LowCardinality(Nullable(String)) CODEC(ZSTD),
    waiting_since Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    error         Nullable(String) CODEC(ZSTD),
    folded_into   Nullable(String) CODEC(ZSTD),
    stream        LowCardinality(String) CODEC(ZSTD),
    loaded        DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (run, incident, revision)
SETTINGS old_parts_lifetime = 120;

CREATE OR REPLACE VIEW tickets AS
SELECT * EXCEPT (stream, loaded)
FROM stored_ticket_revisions
ORDER BY run, incident, revision DESC
LIMIT 1 BY run, incident;
