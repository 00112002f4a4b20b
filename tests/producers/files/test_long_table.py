MIB = 2**20


def table(*rows, header="time,source,device,metric,value"):
    """Rows of (second, device, metric, value); DCGM's prefix goes before a metric in upper case."""
    return "\n".join(
        [header]
        + [
            f"{1773489600 + second},n01,{device},{'DCGM_FI_DEV_' * metric.isupper()}{metric},{value}"
            for second, device, metric, value in rows
        ]
    )


def test_rows_of_one_moment_make_one_reading(read):
    result = read(
        table(
            (0, "GPU-b", "GPU_TEMP", 70),
            (0, 0, "GPU_TEMP", 61),
            (0, 0, "THERMAL_VIOLATION", 2**60 + 1),
            (0, 0, "FB_USED", 100),
            (0, 0, "FB_FREE", 890),
            (0, 0, "FB_RESERVED", 10),
            (0, 0, "GPU_UTIL_RATIO", 0.07),
            (0, 0, "ROW_REMAP_FAILURE", 1),
        )
    )
    assert len(result.messages) == 1
    gpu, other = sorted(result.gpus, key=lambda gpu: gpu.temperature_celsius)
    assert (gpu.id, other.id) == ("n01/0", "GPU-b")
    assert (gpu.memory_used_bytes, gpu.memory_total_bytes) == (100 * MIB, 1000 * MIB)
    assert (gpu.utilization_percent, gpu.thermal_violation_ns, gpu.row_remap_failed) == (7, 2**60 + 1, True)


def test_other_headers(read):
    rows = [(0, 0, "GPU_TEMP", 61)]
    assert read(table(*rows, header="TS,Hostname,GPU,__name__,Value")).records == read(table(*rows)).records


def test_load_holds_while_absent_but_not_once_unknown(read):
    gpus = read(
        table(
            (0, 0, "GPU_UTIL", 3),
            (0, 0, "FB_USED", 100),
            (0, 0, "FB_FREE", 900),
            (10, 0, "GPU_TEMP", 61),
            (20, 0, "FB_USED", 500),
            (30, 0, "GPU_UTIL", "N/A"),
            (40, 0, "GPU_TEMP", 62),
            (4000, 0, "GPU_TEMP", 63),
        )
    ).gpus
    assert [gpu.utilization_percent for gpu in gpus] == [3, 3, 3, None, None, None]
    assert [gpu.memory_total_bytes for gpu in gpus] == [1000 * MIB] * 5 + [None]
    assert [gpu.temperature_celsius for gpu in gpus] == [None, 61, None, None, 62, 63]


def test_the_interval_is_not_that_between_staggered_metrics(read):
    metrics = ["GPU_TEMP", "GPU_UTIL", "POWER_USAGE"]
    rows = [(300 * sweep + n, 0, metric, 50) for sweep in range(5) for n, metric in enumerate(metrics)]
    assert {message.interval_ms for message in read(table(*rows)).messages} == {300_000}


def test_sentinels_are_found_before_scaling(read):
    result = read(table((0, 0, "GPU_TEMP", 61), (0, 0, "GPU_ENERGY_JOULES_TOTAL", 2147483634)))
    assert result.gpus[0].energy_millijoules is None
    assert "impossible values taken as unknown: 1" in result.notes


def test_unknown_metrics_are_counted_and_named_once(read, refusal):
    others = [(0, "mlx5_0", "lifespan", 1), (9, "mlx5_0", "lifespan", 2), (0, 1, "wind", 24)]
    result = read(table((0, 0, "GPU_TEMP", 61), *others))
    assert [gpu.id for gpu in result.gpus] == ["n01/0"]
    assert "unknown metrics skipped: 3, of 'lifespan' (2), 'wind' (1)" in result.notes
    assert "'lifespan' (2)" in refusal(table(*others))


def test_map_names_a_metric(read):
    assert read(table((0, 0, "die", 61)), flags="--map die=temperature").gpus[0].temperature_celsius == 61


def test_only_a_change_of_the_xid_gauge_is_an_event(read):
    result = read(table(*((n, 0, "XID_ERRORS", code) for n, code in enumerate([13, 13, 79, 79, 0, 79]))))
    codes = [[event.code for event in message.readings[0].events] for message in result.messages]
    assert codes == [[], [], [79], [], [], [79]]


def test_mig_rows_share_their_gpu(read):
    rows = "".join(
        f"1773489600,n01,GPU-a,{instance},DCGM_FI_{metric},{value}\n"
        for instance, active, watts in [(3, 0.5, 200), (4, 0, 201)]
        for metric, value in [("PROF_GR_ENGINE_ACTIVE", active), ("DEV_POWER_USAGE", watts)]
    )
    (gpu,) = read("time,Hostname,UUID,GPU_I_ID,metric,value\n" + rows).gpus
    assert [(mig.instance, mig.utilization_percent) for mig in gpu.instances] == [(3, 50), (4, 0)]
    assert (gpu.power_watts, gpu.utilization_percent) == (201, None)
