-- What NICs, switches, PDUs and controllers reported, laid out like the samples of GPUs.
--
-- Switches' own metrics, PDUs and controllers are read a few times a minute at most, so they have hourly
-- rollups only. Their watts can pass what a Decimal32 holds.

CREATE TABLE IF NOT EXISTS stored_nic_samples (
    run                   LowCardinality(String) CODEC(ZSTD),
    time                  DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster               LowCardinality(String) CODEC(ZSTD),
    host                  LowCardinality(String) CODEC(ZSTD),
    nic                   LowCardinality(String) CODEC(ZSTD),
    link_up               Nullable(Bool) CODEC(ZSTD),
    rate_gigabits         Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    sent_bytes            Nullable(Int64) CODEC(Delta, ZSTD),
    received_bytes        Nullable(Int64) CODEC(Delta, ZSTD),
    sent_packets          Nullable(Int64) CODEC(Delta, ZSTD),
    received_packets      Nullable(Int64) CODEC(Delta, ZSTD),
    out_of_sequence       Nullable(Int64) CODEC(Delta, ZSTD),
    sequence_errors       Nullable(Int64) CODEC(Delta, ZSTD),
    ack_timeouts          Nullable(Int64) CODEC(Delta, ZSTD),
    ecn_marks             Nullable(Int64) CODEC(Delta, ZSTD),
    cnps_sent             Nullable(Int64) CODEC(Delta, ZSTD),
    cnps_handled          Nullable(Int64) CODEC(Delta, ZSTD),
    pause_frames_received Nullable(Int64) CODEC(Delta, ZSTD),
    pause_frames_sent     Nullable(Int64) CODEC(Delta, ZSTD),
    pause_received_us     Nullable(Int64) CODEC(Delta, ZSTD),
    send_wait_ticks       Nullable(Int64) CODEC(Delta, ZSTD),
    drops                 Nullable(Int64) CODEC(Delta, ZSTD),
    out_of_buffer         Nullable(Int64) CODEC(Delta, ZSTD),
    link_errors           Nullable(Int64) CODEC(Delta, ZSTD),
    link_downs            Nullable(Int64) CODEC(Delta, ZSTD),
    interval_ms           Nullable(Int64) CODEC(ZSTD),
    clock_error_ms        Nullable(Int64) CODEC(ZSTD),
    stream                LowCardinality(String) CODEC(ZSTD),
    loaded                DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), host, nic, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_nic_samples_1m (
    run                       LowCardinality(String) CODEC(ZSTD),
    time                      DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                   LowCardinality(String) CODEC(ZSTD),
    host                      LowCardinality(String) CODEC(ZSTD),
    nic                       LowCardinality(String) CODEC(ZSTD),
    samples                   SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    link_up_min               SimpleAggregateFunction(min, Nullable(Bool)) CODEC(ZSTD),
    rate_gigabits_min         SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    sent_bytes_max            SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    received_bytes_max        SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    sent_packets_max          SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    received_packets_max      SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    out_of_sequence_max       SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    sequence_errors_max       SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    ack_timeouts_max          SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    ecn_marks_max             SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    cnps_sent_max             SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    cnps_handled_max          SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    pause_frames_received_max SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    pause_frames_sent_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    pause_received_us_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    send_wait_ticks_max       SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    drops_max                 SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    out_of_buffer_max         SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    link_errors_max           SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    link_downs_max            SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    stream                    LowCardinality(String) CODEC(ZSTD),
    loaded_on                 Date CODEC(ZSTD),
    loaded                    SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY loaded_on
PRIMARY KEY (run, toStartOfHour(time), host, nic, time)
ORDER BY (run, toStartOfHour(time), host, nic, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_nic_samples_1h AS stored_nic_samples_1m
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), host, nic, time)
ORDER BY (run, toDate(time), host, nic, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_pause_samples (
    run             LowCardinality(String) CODEC(ZSTD),
    time            DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster         LowCardinality(String) CODEC(ZSTD),
    host            LowCardinality(String) CODEC(ZSTD),
    nic             LowCardinality(String) CODEC(ZSTD),
    priority        Int64 CODEC(ZSTD),
    frames_received Nullable(Int64) CODEC(Delta, ZSTD),
    frames_sent     Nullable(Int64) CODEC(Delta, ZSTD),
    received_us     Nullable(Int64) CODEC(Delta, ZSTD),
    sent_us         Nullable(Int64) CODEC(Delta, ZSTD),
    interval_ms     Nullable(Int64) CODEC(ZSTD),
    clock_error_ms  Nullable(Int64) CODEC(ZSTD),
    stream          LowCardinality(String) CODEC(ZSTD),
    loaded          DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), host, nic, priority, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_nic_info (
    run              LowCardinality(String) CODEC(ZSTD),
    time             DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster          LowCardinality(String) CODEC(ZSTD),
    host             LowCardinality(String) CODEC(ZSTD),
    nic              LowCardinality(String) CODEC(ZSTD),
    firmware_version LowCardinality(Nullable(String)) CODEC(ZSTD),
    board_id         LowCardinality(Nullable(String)) CODEC(ZSTD),
    pci_address      LowCardinality(Nullable(String)) CODEC(ZSTD),
    interface        LowCardinality(Nullable(String)) CODEC(ZSTD),
    link_layer       LowCardinality(Nullable(String)) CODEC(ZSTD),
    nearest_gpus     Array(LowCardinality(String)) CODEC(ZSTD),
    interval_ms      Nullable(Int64) CODEC(ZSTD),
    clock_error_ms   Nullable(Int64) CODEC(ZSTD),
    stream           LowCardinality(String) CODEC(ZSTD),
    loaded           DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, host, nic, time)
TTL toDate(loaded) + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_switch_samples (
    run                LowCardinality(String) CODEC(ZSTD),
    time               DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster            LowCardinality(String) CODEC(ZSTD),
    switch             LowCardinality(String) CODEC(ZSTD),
    cpu_percent        Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    memory_used_bytes  Nullable(Int64) CODEC(Delta, ZSTD),
    memory_total_bytes Nullable(Int64) CODEC(Delta, ZSTD),
    interval_ms        Nullable(Int64) CODEC(ZSTD),
    clock_error_ms     Nullable(Int64) CODEC(ZSTD),
    stream             LowCardinality(String) CODEC(ZSTD),
    loaded             DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), switch, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_switch_samples_1h (
    run                    LowCardinality(String) CODEC(ZSTD),
    time                   DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                LowCardinality(String) CODEC(ZSTD),
    switch                 LowCardinality(String) CODEC(ZSTD),
    samples                SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    cpu_percent_min        SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    cpu_percent_max        SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    cpu_percent_sum        SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    cpu_percent_count      SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    memory_used_bytes_max  SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    memory_total_bytes_max SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    stream                 LowCardinality(String) CODEC(ZSTD),
    loaded_on              Date CODEC(ZSTD),
    loaded                 SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), switch, time)
ORDER BY (run, toDate(time), switch, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_port_samples (
    run                   LowCardinality(String) CODEC(ZSTD),
    time                  DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster               LowCardinality(String) CODEC(ZSTD),
    switch                LowCardinality(String) CODEC(ZSTD),
    port                  LowCardinality(String) CODEC(ZSTD),
    link_up               Nullable(Bool) CODEC(ZSTD),
    sent_bytes            Nullable(Int64) CODEC(Delta, ZSTD),
    received_bytes        Nullable(Int64) CODEC(Delta, ZSTD),
    drops                 Nullable(Int64) CODEC(Delta, ZSTD),
    link_errors           Nullable(Int64) CODEC(Delta, ZSTD),
    ecn_marks             Nullable(Int64) CODEC(Delta, ZSTD),
    pause_frames_received Nullable(Int64) CODEC(Delta, ZSTD),
    pause_frames_sent     Nullable(Int64) CODEC(Delta, ZSTD),
    buffer_percent        Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    neighbour             LowCardinality(Nullable(String)) CODEC(ZSTD),
    neighbour_port        LowCardinality(Nullable(String)) CODEC(ZSTD),
    interval_ms           Nullable(Int64) CODEC(ZSTD),
    clock_error_ms        Nullable(Int64) CODEC(ZSTD),
    stream                LowCardinality(String) CODEC(ZSTD),
    loaded                DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), switch, port, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_port_samples_1m (
    run                       LowCardinality(String) CODEC(ZSTD),
    time                      DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                   LowCardinality(String) CODEC(ZSTD),
    switch                    LowCardinality(String) CODEC(ZSTD),
    port                      LowCardinality(String) CODEC(ZSTD),
    samples                   SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    link_up_min               SimpleAggregateFunction(min, Nullable(Bool)) CODEC(ZSTD),
    sent_bytes_max            SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    received_bytes_max        SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    drops_max                 SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    link_errors_max           SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    ecn_marks_max             SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    pause_frames_received_max SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    pause_frames_sent_max     SimpleAggregateFunction(max, Nullable(Int64)) CODEC(Delta, ZSTD),
    buffer_percent_min        SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    buffer_percent_max        SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    buffer_percent_sum        SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    buffer_percent_count      SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    stream                    LowCardinality(String) CODEC(ZSTD),
    loaded_on                 Date CODEC(ZSTD),
    loaded                    SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY loaded_on
PRIMARY KEY (run, toStartOfHour(time), switch, port, time)
ORDER BY (run, toStartOfHour(time), switch, port, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_port_samples_1h AS stored_port_samples_1m
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), switch, port, time)
ORDER BY (run, toDate(time), switch, port, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_queue_samples (
    run                   LowCardinality(String) CODEC(ZSTD),
    time                  DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster               LowCardinality(String) CODEC(ZSTD),
    switch                LowCardinality(String) CODEC(ZSTD),
    port                  LowCardinality(String) CODEC(ZSTD),
    queue                 LowCardinality(String) CODEC(ZSTD),
    sent_packets          Nullable(Int64) CODEC(Delta, ZSTD),
    drops                 Nullable(Int64) CODEC(Delta, ZSTD),
    ecn_marks             Nullable(Int64) CODEC(Delta, ZSTD),
    buffer_bytes          Nullable(Int64) CODEC(Delta, ZSTD),
    buffer_percent        Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    pause_frames_received Nullable(Int64) CODEC(Delta, ZSTD),
    pause_frames_sent     Nullable(Int64) CODEC(Delta, ZSTD),
    interval_ms           Nullable(Int64) CODEC(ZSTD),
    clock_error_ms        Nullable(Int64) CODEC(ZSTD),
    stream                LowCardinality(String) CODEC(ZSTD),
    loaded                DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), switch, port, queue, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_bgp_samples (
    run            LowCardinality(String) CODEC(ZSTD),
    time           DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster        LowCardinality(String) CODEC(ZSTD),
    switch         LowCardinality(String) CODEC(ZSTD),
    peer           LowCardinality(String) CODEC(ZSTD),
    established    Bool CODEC(ZSTD),
    description    LowCardinality(Nullable(String)) CODEC(ZSTD),
    interval_ms    Nullable(Int64) CODEC(ZSTD),
    clock_error_ms Nullable(Int64) CODEC(ZSTD),
    stream         LowCardinality(String) CODEC(ZSTD),
    loaded         DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), switch, peer, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_pdu_samples (
    run                 LowCardinality(String) CODEC(ZSTD),
    time                DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster             LowCardinality(String) CODEC(ZSTD),
    pdu                 LowCardinality(String) CODEC(ZSTD),
    current_amps        Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    power_watts         Nullable(Float64) CODEC(ZSTD),
    voltage_volts       Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    temperature_celsius Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    humidity_percent    Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    interval_ms         Nullable(Int64) CODEC(ZSTD),
    clock_error_ms      Nullable(Int64) CODEC(ZSTD),
    stream              LowCardinality(String) CODEC(ZSTD),
    loaded              DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), pdu, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_pdu_samples_1h (
    run                       LowCardinality(String) CODEC(ZSTD),
    time                      DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                   LowCardinality(String) CODEC(ZSTD),
    pdu                       LowCardinality(String) CODEC(ZSTD),
    samples                   SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    current_amps_min          SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    current_amps_max          SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    current_amps_sum          SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    current_amps_count        SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    power_watts_min           SimpleAggregateFunction(min, Nullable(Float64)) CODEC(ZSTD),
    power_watts_max           SimpleAggregateFunction(max, Nullable(Float64)) CODEC(ZSTD),
    power_watts_sum           SimpleAggregateFunction(sumWithOverflow, Float64) CODEC(ZSTD),
    power_watts_count         SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    voltage_volts_min         SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    voltage_volts_max         SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    voltage_volts_sum         SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    voltage_volts_count       SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    temperature_celsius_min   SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    temperature_celsius_max   SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    temperature_celsius_sum   SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    temperature_celsius_count SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    humidity_percent_min      SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    humidity_percent_max      SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    humidity_percent_sum      SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    humidity_percent_count    SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    stream                    LowCardinality(String) CODEC(ZSTD),
    loaded_on                 Date CODEC(ZSTD),
    loaded                    SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), pdu, time)
ORDER BY (run, toDate(time), pdu, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_bank_samples (
    run             LowCardinality(String) CODEC(ZSTD),
    time            DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster         LowCardinality(String) CODEC(ZSTD),
    pdu             LowCardinality(String) CODEC(ZSTD),
    bank            LowCardinality(String) CODEC(ZSTD),
    breaker_tripped Nullable(Bool) CODEC(ZSTD),
    current_amps    Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    rated_amps      Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    power_watts     Nullable(Float64) CODEC(ZSTD),
    voltage_volts   Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    interval_ms     Nullable(Int64) CODEC(ZSTD),
    clock_error_ms  Nullable(Int64) CODEC(ZSTD),
    stream          LowCardinality(String) CODEC(ZSTD),
    loaded          DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), pdu, bank, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_bank_samples_1h (
    run                 LowCardinality(String) CODEC(ZSTD),
    time                DateTime('UTC') CODEC(Delta, ZSTD),
    cluster             LowCardinality(String) CODEC(ZSTD),
    pdu                 LowCardinality(String) CODEC(ZSTD),
    bank                LowCardinality(String) CODEC(ZSTD),
    samples             SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    breaker_tripped_max SimpleAggregateFunction(max, Nullable(Bool)) CODEC(ZSTD),
    current_amps_min    SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    current_amps_max    SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    current_amps_sum    SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    current_amps_count  SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    rated_amps_min      SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    power_watts_min     SimpleAggregateFunction(min, Nullable(Float64)) CODEC(ZSTD),
    power_watts_max     SimpleAggregateFunction(max, Nullable(Float64)) CODEC(ZSTD),
    power_watts_sum     SimpleAggregateFunction(sumWithOverflow, Float64) CODEC(ZSTD),
    power_watts_count   SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    voltage_volts_min   SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    voltage_volts_max   SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    voltage_volts_sum   SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    voltage_volts_count SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    stream              LowCardinality(String) CODEC(ZSTD),
    loaded_on           Date CODEC(ZSTD),
    loaded              SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), pdu, bank, time)
ORDER BY (run, toDate(time), pdu, bank, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_part_samples (
    run                    LowCardinality(String) CODEC(ZSTD),
    time                   DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster                LowCardinality(String) CODEC(ZSTD),
    source                 LowCardinality(String) CODEC(ZSTD),
    kind                   LowCardinality(String) CODEC(ZSTD),
    part                   LowCardinality(String) CODEC(ZSTD),
    failed                 Nullable(Bool) CODEC(ZSTD),
    speed_rpm              Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    power_watts            Nullable(Float64) CODEC(ZSTD),
    flow_liters_per_minute Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    temperature_celsius    Nullable(Decimal32(3)) CODEC(GCD, T64, ZSTD),
    interval_ms            Nullable(Int64) CODEC(ZSTD),
    clock_error_ms         Nullable(Int64) CODEC(ZSTD),
    stream                 LowCardinality(String) CODEC(ZSTD),
    loaded                 DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, toStartOfHour(time), source, kind, part, time)
TTL toDate(loaded) + INTERVAL 31 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_part_samples_1h (
    run                          LowCardinality(String) CODEC(ZSTD),
    time                         DateTime('UTC') CODEC(Delta, ZSTD),
    cluster                      LowCardinality(String) CODEC(ZSTD),
    source                       LowCardinality(String) CODEC(ZSTD),
    kind                         LowCardinality(String) CODEC(ZSTD),
    part                         LowCardinality(String) CODEC(ZSTD),
    samples                      SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    failed_max                   SimpleAggregateFunction(max, Nullable(Bool)) CODEC(ZSTD),
    speed_rpm_min                SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    speed_rpm_max                SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    speed_rpm_sum                SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    speed_rpm_count              SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    power_watts_min              SimpleAggregateFunction(min, Nullable(Float64)) CODEC(ZSTD),
    power_watts_max              SimpleAggregateFunction(max, Nullable(Float64)) CODEC(ZSTD),
    power_watts_sum              SimpleAggregateFunction(sumWithOverflow, Float64) CODEC(ZSTD),
    power_watts_count            SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    flow_liters_per_minute_min   SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    flow_liters_per_minute_max   SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    flow_liters_per_minute_sum   SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    flow_liters_per_minute_count SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    temperature_celsius_min      SimpleAggregateFunction(min, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    temperature_celsius_max      SimpleAggregateFunction(max, Nullable(Decimal32(3))) CODEC(GCD, T64, ZSTD),
    temperature_celsius_sum      SimpleAggregateFunction(sumWithOverflow, Decimal64(3)) CODEC(GCD, T64, ZSTD),
    temperature_celsius_count    SimpleAggregateFunction(sumWithOverflow, Int32) CODEC(ZSTD),
    stream                       LowCardinality(String) CODEC(ZSTD),
    loaded_on                    Date CODEC(ZSTD),
    loaded                       SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    INDEX by_load loaded TYPE minmax GRANULARITY 16
)
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(loaded_on)
PRIMARY KEY (run, toDate(time), source, kind, part, time)
ORDER BY (run, toDate(time), source, kind, part, time, cluster, stream, loaded_on)
TTL loaded_on + INTERVAL 732 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;

CREATE TABLE IF NOT EXISTS stored_firmware (
    run            LowCardinality(String) CODEC(ZSTD),
    time           DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    cluster        LowCardinality(String) CODEC(ZSTD),
    source         LowCardinality(String) CODEC(ZSTD),
    component      LowCardinality(String) CODEC(ZSTD),
    version        LowCardinality(String) CODEC(ZSTD),
    interval_ms    Nullable(Int64) CODEC(ZSTD),
    clock_error_ms Nullable(Int64) CODEC(ZSTD),
    stream         LowCardinality(String) CODEC(ZSTD),
    loaded         DateTime64(3, 'UTC') CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(loaded)
ORDER BY (run, source, component, time)
TTL toDate(loaded) + INTERVAL 91 DAY
SETTINGS old_parts_lifetime = 120, ttl_only_drop_parts = 1, min_bytes_for_wide_part = 268435456;
