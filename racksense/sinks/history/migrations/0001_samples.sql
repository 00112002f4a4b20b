-- What devices reported. Every statement of a migration must be safe to run twice.
--
-- Partitions and retention go by the day of loading, not by the sample's time. So a batch makes one part
-- and lands whole, and an old recording is kept as long as a new one.
-- The hour leads the sorting key, so that both one moment of a fleet and weeks of one GPU are short reads.
-- Thousandths in a Decimal32 take far less room than a float's noisy bits.

-- How far each stream is loaded, and which messages each source has delivered. Values are JSON.
CREATE TABLE IF NOT EXISTS ledger (
    kind    LowCardinality(String) CODEC(ZSTD),
    run     LowCardinality(String) CODEC(ZSTD),
    name    String CODEC(ZSTD),
    value   String CODEC(ZSTD),
    version UInt64 CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (kind, run, name)
SETTINGS old_parts_lifetime = 120;

CREATE TABLE IF NOT EXISTS stored_gpu_samples (
    run                           LowCardinality(String) CODEC(ZSTD),
    time                          DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster                       LowCardinality(String) CODEC(ZSTD),
    host                          LowCardinality(String) CODEC(ZSTD),
    gpu                           LowCardinality(String) CODEC(ZSTD),
    `index`                       Nullable(Int32) CODEC(ZSTD),
    unreadable                    LowCardinality(Nullable(String)) CODEC(ZSTD),
    temperature_celsius           Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    memory_temperature_celsius    Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    utilization_percent           Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    memory_busy_percent           Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    memory_used_bytes             Nullable(Int64) CODEC(GCD, Delta, ZSTD),
    memory_total_bytes            Nullable(Int64) CODEC(ZSTD),
    power_watts                   Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    power_limit_watts             Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    energy_millijoules            Nullable(Int64) CODEC(Delta, ZSTD),
    sm_clock_mhz                  Nullable(Int32) CODEC(ZSTD),
    memory_clock_mhz              Nullable(Int32) CODEC(ZSTD),
    clock_event_reasons           Nullable(Int32) CODEC(ZSTD),
    fan_percent                   Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    ecc_sbe_volatile              Nullable(Int32) CODEC(ZSTD),
    ecc_dbe_volatile              Nullable(Int32) CODEC(ZSTD),
    ecc_sbe_aggregate             Nullable(Int32) CODEC(ZSTD),
    ecc_dbe_aggregate             Nullable(Int32) CODEC(ZSTD),
    power_violation_ns            Nullable(Int64) CODEC(Delta, ZSTD),
    thermal_violation_ns          Nullable(Int64) CODEC(Delta, ZSTD),
    reliability_violation_ns      Nullable(Int64) CODEC(Delta, ZSTD),
    hardware_thermal_violation_ns Nullable(Int64) CODEC(Delta, ZSTD),
    power_brake_violation_ns      Nullable(Int64) CODEC(Delta, ZSTD),
    remapped_rows_correctable     Nullable(Int32) CODEC(ZSTD),
    remapped_rows_uncorrectable   Nullable(Int32) CODEC(ZSTD),
    row_remap_pending             Nullable(Bool) CODEC(ZSTD),
    row_remap_failed              Nullable(Bool) CODEC(ZSTD),
    recovery_action               Nullable(Int32) CODEC(ZSTD),
    nvlinks                       Nullable(Int32) CODEC(ZSTD),
    nvlinks_up                    Nullable(Int32) CODEC(ZSTD),
    nvlink_errors                 Nullable(Int64) CODEC(Delta, ZSTD),
    nvlink_recoveries             Nullable(Int64) CODEC(Delta, ZSTD),
    fabric_state                  Nullable(Int32) CODEC(ZSTD),
    fabric_health                 Nullable(Int32) CODEC(ZSTD),
    mig_enabled                   Bool CODEC(ZSTD),
    interval_ms                   Nullable(Int64) CODEC(ZSTD),
    clock_error_ms                Nullable(Int64) CODEC(ZSTD),
    stream                        LowCardinality(String) CODEC(ZSTD),
    loaded                        DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    idle_percent                  Nullable(Int32) ALIAS
        100 * (utilization_percent < 10) * ifNull(memory_used_bytes < memory_total_bytes / 5, 1),
    throttled_percent             Nullable(Int32) ALIAS 100 * (bitAnd(clock_event_reasons, 0xEC) != 0)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), host, gpu, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

-- A column METRIC_min, _max, _sum, _count or _any (bits ORed) is filled from the sample's column METRIC.
CREATE TABLE IF NOT EXISTS stored_gpu_samples_1m (
    run                              LowCardinality(String) CODEC(ZSTD),
    time                             DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                          LowCardinality(String) CODEC(ZSTD),
    host                             LowCardinality(String) CODEC(ZSTD),
    gpu                              LowCardinality(String) CODEC(ZSTD),
    `index`                          Nullable(Int32) CODEC(ZSTD),
    samples                          SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    temperature_celsius_min          SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    temperature_celsius_max          SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    temperature_celsius_sum          SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    temperature_celsius_count        SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_temperature_celsius_min   SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    memory_temperature_celsius_max   SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    memory_temperature_celsius_sum   SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    memory_temperature_celsius_count SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    utilization_percent_min          SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    utilization_percent_max          SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    utilization_percent_sum          SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    utilization_percent_count        SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_used_bytes_min            SimpleAggregateFunction(min, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    memory_used_bytes_max            SimpleAggregateFunction(max, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    memory_used_bytes_sum            SimpleAggregateFunction(sumWithOverflow, Int64) CODEC(GCD, T64, ZSTD),
    memory_used_bytes_count          SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    power_watts_min                  SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    power_watts_max                  SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    power_watts_sum                  SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    power_watts_count                SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    sm_clock_mhz_min                 SimpleAggregateFunction(min, Nullable(Int32)) CODEC(ZSTD),
    sm_clock_mhz_max                 SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    sm_clock_mhz_sum                 SimpleAggregateFunction(sumWithOverflow, Int64) CODEC(GCD, T64, ZSTD),
    sm_clock_mhz_count               SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_busy_percent_max          SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    memory_busy_percent_sum          SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    memory_busy_percent_count        SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    fan_percent_max                  SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    fan_percent_sum                  SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    fan_percent_count                SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    idle_percent_sum                 SimpleAggregateFunction(sumWithOverflow, Int64) CODEC(GCD, T64, ZSTD),
    idle_percent_count               SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    throttled_percent_sum            SimpleAggregateFunction(sumWithOverflow, Int64) CODEC(GCD, T64, ZSTD),
    throttled_percent_count          SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    clock_event_reasons_any          SimpleAggregateFunction(groupBitOr, UInt32) CODEC(ZSTD),
    memory_total_bytes_max           SimpleAggregateFunction(max, Nullable(Int64)) CODEC(ZSTD),
    power_limit_watts_min            SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    nvlinks_up_min                   SimpleAggregateFunction(min, Nullable(Int32)) CODEC(ZSTD),
    energy_millijoules_max           SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    ecc_sbe_volatile_min             SimpleAggregateFunction(min, Nullable(Int32)) CODEC(ZSTD),
    ecc_sbe_volatile_max             SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    ecc_dbe_volatile_min             SimpleAggregateFunction(min, Nullable(Int32)) CODEC(ZSTD),
    ecc_dbe_volatile_max             SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    ecc_sbe_aggregate_min            SimpleAggregateFunction(min, Nullable(Int32)) CODEC(ZSTD),
    ecc_sbe_aggregate_max            SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    ecc_dbe_aggregate_min            SimpleAggregateFunction(min, Nullable(Int32)) CODEC(ZSTD),
    ecc_dbe_aggregate_max            SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    power_violation_ns_max           SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    thermal_violation_ns_max         SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    remapped_rows_correctable_max    SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    remapped_rows_uncorrectable_max  SimpleAggregateFunction(max, Nullable(Int32)) CODEC(ZSTD),
    nvlink_errors_max                SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    stream                           LowCardinality(String) CODEC(ZSTD),
    loaded_on                        Date CODEC(ZSTD),
    loaded                           SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16,
    INDEX by_gpu gpu TYPE bloom_filter(0.001)
)
ENGINE = AggregatingMergeTree
PARTITION BY loaded_on
PRIMARY KEY (run, toStartOfHour(time), host, gpu, time)
ORDER BY (run, toStartOfHour(time), host, gpu, time, cluster, `index`, stream, loaded_on)
TTL loaded_on + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456, allow_nullable_key = 1;

CREATE TABLE IF NOT EXISTS stored_gpu_samples_1h AS stored_gpu_samples_1m
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), host, gpu, time)
ORDER BY (run, toDate(time), host, gpu, time, cluster, `index`, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456, allow_nullable_key = 1;

CREATE TABLE IF NOT EXISTS stored_mig_samples (
    run                 LowCardinality(String) CODEC(ZSTD),
    time                DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster             LowCardinality(String) CODEC(ZSTD),
    host                LowCardinality(String) CODEC(ZSTD),
    gpu                 LowCardinality(String) CODEC(ZSTD),
    `index`             Nullable(Int32) CODEC(ZSTD),
    instance            Int64 CODEC(ZSTD),
    profile             LowCardinality(Nullable(String)) CODEC(ZSTD),
    utilization_percent Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    memory_used_bytes   Nullable(Int64) CODEC(GCD, Delta, ZSTD),
    memory_total_bytes  Nullable(Int64) CODEC(ZSTD),
    interval_ms         Nullable(Int64) CODEC(ZSTD),
    clock_error_ms      Nullable(Int64) CODEC(ZSTD),
    stream              LowCardinality(String) CODEC(ZSTD),
    loaded              DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), host, gpu, instance, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_mig_samples_1m (
    run                       LowCardinality(String) CODEC(ZSTD),
    time                      DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                   LowCardinality(String) CODEC(ZSTD),
    host                      LowCardinality(String) CODEC(ZSTD),
    gpu                       LowCardinality(String) CODEC(ZSTD),
    `index`                   Nullable(Int32) CODEC(ZSTD),
    instance                  Int64 CODEC(ZSTD),
    profile                   LowCardinality(Nullable(String)) CODEC(ZSTD),
    samples                   SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    utilization_percent_min   SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    utilization_percent_max   SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    utilization_percent_sum   SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    utilization_percent_count SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_used_bytes_min     SimpleAggregateFunction(min, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    memory_used_bytes_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    memory_used_bytes_sum     SimpleAggregateFunction(sumWithOverflow, Int64) CODEC(GCD, T64, ZSTD),
    memory_used_bytes_count   SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_total_bytes_max    SimpleAggregateFunction(max, Nullable(Int64)) CODEC(ZSTD),
    stream                    LowCardinality(String) CODEC(ZSTD),
    loaded_on                 Date CODEC(ZSTD),
    loaded                    SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16,
    INDEX by_gpu gpu TYPE bloom_filter(0.001)
)
ENGINE = AggregatingMergeTree
PARTITION BY loaded_on
PRIMARY KEY (run, toStartOfHour(time), host, gpu, time)
ORDER BY (run, toStartOfHour(time), host, gpu, time, cluster, `index`, instance, profile, stream, loaded_on)
TTL loaded_on + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456, allow_nullable_key = 1;

CREATE TABLE IF NOT EXISTS stored_mig_samples_1h AS stored_mig_samples_1m
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), host, gpu, time)
ORDER BY (run, toDate(time), host, gpu, time, cluster, `index`, instance, profile, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456, allow_nullable_key = 1;

CREATE TABLE IF NOT EXISTS stored_host_samples (
    run                    LowCardinality(String) CODEC(ZSTD),
    time                   DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster                LowCardinality(String) CODEC(ZSTD),
    host                   LowCardinality(String) CODEC(ZSTD),
    boot_time              Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    cpu_percent            Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    memory_used_bytes      Nullable(Int64) CODEC(GCD, Delta, ZSTD),
    memory_total_bytes     Nullable(Int64) CODEC(ZSTD),
    disk_used_bytes        Nullable(Int64) CODEC(GCD, Delta, ZSTD),
    disk_total_bytes       Nullable(Int64) CODEC(ZSTD),
    disk_read_bytes        Nullable(Int64) CODEC(Delta, ZSTD),
    disk_written_bytes     Nullable(Int64) CODEC(Delta, ZSTD),
    network_received_bytes Nullable(Int64) CODEC(Delta, ZSTD),
    network_sent_bytes     Nullable(Int64) CODEC(Delta, ZSTD),
    interval_ms            Nullable(Int64) CODEC(ZSTD),
    clock_error_ms         Nullable(Int64) CODEC(ZSTD),
    stream                 LowCardinality(String) CODEC(ZSTD),
    loaded                 DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), host, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_host_samples_1m (
    run                        LowCardinality(String) CODEC(ZSTD),
    time                       DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                    LowCardinality(String) CODEC(ZSTD),
    host                       LowCardinality(String) CODEC(ZSTD),
    samples                    SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    cpu_percent_min            SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    cpu_percent_max            SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    cpu_percent_sum            SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    cpu_percent_count          SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_used_bytes_min      SimpleAggregateFunction(min, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    memory_used_bytes_max      SimpleAggregateFunction(max, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    memory_used_bytes_sum      SimpleAggregateFunction(sumWithOverflow, Int64) CODEC(GCD, T64, ZSTD),
    memory_used_bytes_count    SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_total_bytes_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(ZSTD),
    disk_used_bytes_max        SimpleAggregateFunction(max, Nullable(Int64)) CODEC(GCD, Delta, ZSTD),
    disk_total_bytes_max       SimpleAggregateFunction(max, Nullable(Int64)) CODEC(ZSTD),
    disk_read_bytes_max        SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    disk_written_bytes_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    network_received_bytes_max SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    network_sent_bytes_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    stream                     LowCardinality(String) CODEC(ZSTD),
    loaded_on                  Date CODEC(ZSTD),
    loaded                     SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY loaded_on
PRIMARY KEY (run, toStartOfHour(time), host, time)
ORDER BY (run, toStartOfHour(time), host, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_host_samples_1h AS stored_host_samples_1m
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), host, time)
ORDER BY (run, toDate(time), host, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_gpu_info (
    run                            LowCardinality(String) CODEC(ZSTD),
    time                           DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster                        LowCardinality(String) CODEC(ZSTD),
    host                           LowCardinality(String) CODEC(ZSTD),
    gpu                            LowCardinality(String) CODEC(ZSTD),
    `index`                        Nullable(Int32) CODEC(ZSTD),
    model                          LowCardinality(Nullable(String)) CODEC(ZSTD),
    serial                         LowCardinality(Nullable(String)) CODEC(ZSTD),
    pci_address                    LowCardinality(Nullable(String)) CODEC(ZSTD),
    driver_version                 LowCardinality(Nullable(String)) CODEC(ZSTD),
    vbios_version                  LowCardinality(Nullable(String)) CODEC(ZSTD),
    inforom_version                LowCardinality(Nullable(String)) CODEC(ZSTD),
    gsp_firmware_version           LowCardinality(Nullable(String)) CODEC(ZSTD),
    fabric_cluster_uuid            LowCardinality(Nullable(String)) CODEC(ZSTD),
    fabric_clique_id               Nullable(Int64) CODEC(ZSTD),
    chassis_serial                 LowCardinality(Nullable(String)) CODEC(ZSTD),
    tray_index                     Nullable(Int64) CODEC(ZSTD),
    power_min_limit_watts          Nullable(Float64) CODEC(ZSTD),
    power_max_limit_watts          Nullable(Float64) CODEC(ZSTD),
    slowdown_temperature_celsius   Nullable(Float64) CODEC(ZSTD),
    shutdown_temperature_celsius   Nullable(Float64) CODEC(ZSTD),
    memory_max_temperature_celsius Nullable(Float64) CODEC(ZSTD),
    interval_ms                    Nullable(Int64) CODEC(ZSTD),
    clock_error_ms                 Nullable(Int64) CODEC(ZSTD),
    stream                         LowCardinality(String) CODEC(ZSTD),
    loaded                         DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, host, gpu, time)
TTL toDate(loaded) + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_device_events (
    run             LowCardinality(String) CODEC(ZSTD),
    time            DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster         LowCardinality(String) CODEC(ZSTD),
    host            LowCardinality(String) CODEC(ZSTD),
    kind            LowCardinality(String) CODEC(ZSTD),
    origin          LowCardinality(String) CODEC(ZSTD),
    code            Nullable(Int64) CODEC(ZSTD),
    gpu             LowCardinality(Nullable(String)) CODEC(ZSTD),
    pci_address     LowCardinality(Nullable(String)) CODEC(ZSTD),
    instance        Nullable(Int64) CODEC(ZSTD),
    fatal           Nullable(Bool) CODEC(ZSTD),
    recovery_action Nullable(Int64) CODEC(ZSTD),
    text            Nullable(String) CODEC(ZSTD),
    interval_ms     Nullable(Int64) CODEC(ZSTD),
    clock_error_ms  Nullable(Int64) CODEC(ZSTD),
    stream          LowCardinality(String) CODEC(ZSTD),
    loaded          DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, host, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;
