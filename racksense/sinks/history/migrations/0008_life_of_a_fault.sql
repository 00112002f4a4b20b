-- Whether a GPU is usable, a NIC's GUID and stuck counters, what a signal waits for, and how many faults an
-- incident has taken in.

ALTER TABLE stored_statuses
    ADD COLUMN IF NOT EXISTS usable Nullable(Bool) CODEC(ZSTD);

ALTER TABLE stored_nic_samples
    ADD COLUMN IF NOT EXISTS stuck_counters Array(LowCardinality(String)) CODEC(ZSTD);

ALTER TABLE stored_nic_info
    ADD COLUMN IF NOT EXISTS guid LowCardinality(Nullable(String)) CODEC(ZSTD);

ALTER TABLE stored_signals
    ADD COLUMN IF NOT EXISTS needs String CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS resets Int64 CODEC(ZSTD);

ALTER TABLE stored_incident_revisions
    ADD COLUMN IF NOT EXISTS faults Int64 CODEC(ZSTD);

-- Again, for the new column.
CREATE OR REPLACE VIEW incidents AS
SELECT * EXCEPT (stream, loaded), toBool(action != 'resolve') AS open
FROM stored_incident_revisions
ORDER BY run, id, revision DESC
LIMIT 1 BY run, id;
