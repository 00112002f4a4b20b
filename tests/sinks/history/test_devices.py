from itertools import compress

from msgspec.structs import astuple

from racksense.schemas.fabric import NicSample
from racksense.schemas.facility import BankSample, PduSample
from racksense.schemas.telemetry import Reading, Telemetry
from racksense.sinks.history.rows import SAMPLE_TABLES
from tests.every_device import reading_of_every_device
from tests.sinks.history.fleet import START_MS


def test_every_field_of_every_device_comes_back(history):
    reading = reading_of_every_device(START_MS)
    history.load("s", 0, 0, [Telemetry("live", "c1", "s1", 1, 0, [reading])])
    nics, ports = reading.nics, reading.ports
    expected = {
        ("nic_samples", "host"): [("s1", nic) for nic in nics],
        ("pause_samples", "nic"): [(nic.name, pause) for nic in nics for pause in nic.priorities],
        ("nic_info", "nic"): [(nic.name, nic.info) for nic in nics],
        ("switch_samples", "switch"): [("s1", reading.switch)],
        ("port_samples", "switch"): [("s1", port) for port in ports],
        ("queue_samples", "port"): [(port.name, queue) for port in ports for queue in port.queues],
        ("bgp_samples", "switch"): [("s1", session) for session in reading.bgp_sessions],
        ("pdu_samples", "pdu"): [("s1", reading.pdu)],
        ("bank_samples", "pdu"): [("s1", bank) for bank in reading.banks],
        ("part_samples", "source"): [("s1", part) for part in reading.parts],
        ("firmware", "source"): [("s1", firmware) for firmware in reading.firmware],
    }
    for (table, owner), samples in expected.items():
        columns = [column for column, _ in SAMPLE_TABLES[table].fields() if column]
        stored = history.query(f"SELECT {owner}, {', '.join(columns)} FROM {table}").rows
        is_column = [bool(column) for column, _ in SAMPLE_TABLES[table].fields()]
        sent = [(name, *compress(astuple(sample), is_column)) for name, sample in samples]
        assert sorted(stored) == sorted(sent), table


def test_rollups_keep_the_worst_state_and_the_last_count(history):
    readings = [
        Reading(
            START_MS + n,
            nics=[NicSample("mlx5_0", up, sent_bytes=10 * n)],
            banks=[BankSample("1", tripped, amps)],
            pdu=PduSample(power_watts=2e6),
        )
        for n, (up, tripped, amps) in enumerate([(True, False, 9.0), (False, True, 0.0), (None, None, None)])
    ]
    history.load("s", 0, 0, [Telemetry("live", "c1", "s1", 1, 0, readings)])
    for query, row in {
        "nic, samples, link_up_min, sent_bytes_max FROM nic_samples_1m": ("mlx5_0", 3, False, 20),
        "bank, breaker_tripped_max, current_amps_avg FROM bank_samples_1h": ("1", True, 4.5),
        "power_watts_avg, humidity_percent_max FROM pdu_samples_1h": (2e6, None),
    }.items():
        assert history.query(f"SELECT {query}").rows == [row]
