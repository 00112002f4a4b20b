import json
import socket
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.cli import main
from racksense.errors import InputError, RacksenseError
from racksense.producers.collectors.pdus.collector import PduCollector
from racksense.producers.collectors.pdus.samples import bank_samples, pdu_sample
from racksense.producers.collectors.pdus.vendors import VENDORS
from racksense.producers.sampler import Sampler
from racksense.schemas.facility import BankSample as Bank
from racksense.schemas.facility import PduSample as Pdu
from tests.producers.collectors.pdus.agents import MADE_UP, pdu_config
from tests.producers.test_sampler import take

# Amps, watts, volts, degrees and humidity; then each bank's tripped, amps, rating, watts and volts.
EXPECTED = {
    "apc_ap7900b": (Pdu(2.7), []),
    "apc_ap8853": (Pdu(4.9, 1140, 242), [Bank("1", None, 0), Bank("2", None, 4.7)]),
    "apc_apdu9959eu3": (Pdu(5.4, 1170, 228), []),
    "eatonpdu_2": (Pdu(14.108, 1589, 118.45), []),
    "raritan-pdu_px3": (
        Pdu(7.467, 1665, 229, 29.8),
        [Bank("1", False, 0.485, 16), Bank("2", False, 0.333, 16)],
    ),
    "sentry4": (
        Pdu(5.6, 1701 + 1265, 207.9),
        [Bank(name, False) for name in ("1", "2", "3", "2.1.1", "2.1.2", "2.1.3")],
    ),
    "sentry4_switched8i": (
        Pdu(4.27, 806 + 856, 209.8, 27.1, 37),
        [Bank(name, False) for name in ("1", "2", "2.1.1", "2.1.2")],
    ),
    "apc-banks": (Pdu(None, None, None, 24.5, 41), [Bank("1", None, 12.3, 20), Bank("2", None, None, 20)]),
    "raritan-tripped": (Pdu(9.5, None, None, 25, 38), [Bank("1", True), Bank("2"), Bank("2.1", False)]),
    "sentry-tripped": (
        Pdu(temperature_celsius=35),
        [Bank("1", True), Bank("2", True), Bank("1.2.1", False, 18.5, 20), Bank("2.1.1")],
    ),
    "eaton-tripped": (
        Pdu(None, None, None, 20, 45.5),
        [Bank("1", True), Bank("2", False, 8.25, 16, 1800, 229.5), Bank("1.1")],
    ),
}


def scrape(*arguments, **keys):
    reading = PduCollector(pdu_config(*arguments, **keys)).scrape()["pdu"]
    return reading.pdu, reading.banks


@pytest.fixture
def deaf():
    with socket.socket(type=socket.SOCK_DGRAM) as unread:
        unread.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unread.getsockname()[1]}"


def test_every_public_walk_is_checked(samples):
    assert {walk.stem for walk in (samples / "snmp").glob("*.snmprec")} == EXPECTED.keys() - MADE_UP.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_values(tmp_path, snmpsim, name):
    assert scrape(tmp_path, snmpsim, name) == EXPECTED[name]


def test_v3(tmp_path, snmpsim):
    assert scrape(tmp_path, snmpsim, "raritan-pdu_px3", version=3) == EXPECTED["raritan-pdu_px3"]
    with pytest.raises(RacksenseError, match="can't read PDU pdu") as refusal:
        scrape(tmp_path, snmpsim, "sentry4", version=3, password="not-the-one", timeout_seconds=0.3)
    assert "not-the-one" not in str(refusal.value)
    with pytest.raises(InputError, match="at least 8 characters"):
        scrape(tmp_path, snmpsim, "sentry4", version=3, password="short")


def test_the_vendor_can_be_configured(tmp_path, snmpsim):
    with pytest.raises(RacksenseError, match=r"sysObjectID is '1.3.6.1.4.1.3181'; set vendor"):
        scrape(tmp_path, snmpsim, "rebadged")
    assert scrape(tmp_path, snmpsim, "rebadged", vendor="apc") == (Pdu(5.5), [])
    with pytest.raises(RacksenseError, match="none of the readings of the vendor eaton"):
        scrape(tmp_path, snmpsim, "rebadged", vendor="eaton")
    with pytest.raises(InputError, match="'acme' is not one of apc, raritan, servertech, eaton"):
        scrape(tmp_path, snmpsim, "rebadged", vendor="acme")


def test_a_dead_pdu_is_silent_logged_once_and_delays_no_other(tmp_path, snmpsim, deaf, caplog):
    configs = [
        pdu_config(tmp_path, deaf, "any", name="hanging", timeout_seconds=60),
        pdu_config(tmp_path, deaf, "any", name="dead", timeout_seconds=0.1, retries=0),
        pdu_config(tmp_path, snmpsim, "apc_ap8853"),
    ]
    with Sampler([PduCollector(config) for config in configs], "c1", 0.3) as sampler:
        messages = take(sampler, 3)
    assert {message.source for message in messages} == {"pdu"}
    assert all((r.pdu, r.banks) == EXPECTED["apc_ap8853"] for each in messages for r in each.readings)
    assert [record.getMessage().split(" from")[0] for record in caplog.records] == [
        "can't read PDU dead: no answer"
    ]


def test_agent_once(tmp_path, snmpsim, deaf, monkeypatch, capsys):
    monkeypatch.setenv("COMMUNITY", "eatonpdu_2")
    (config := tmp_path / "racksense.toml").write_text(f"""
        [agent]
        nvml = false
        host_metrics = false
        pdu = [
            {{ name = "a", address = "{deaf}", community.env = "COMMUNITY", timeout_seconds = 0.1 }},
            {{ name = "b", address = "{snmpsim}", community.env = "COMMUNITY" }},
        ]
    """)
    assert main(["agent", "--once", "--config", str(config)]) == 1
    out, err = capsys.readouterr()
    assert (json.loads(out)["source"], json.loads(out)["readings"][0]["pdu"]["power_watts"]) == ("b", 1589)
    assert "can't read PDU a: no answer" in err


def test_an_agent_without_pdus_or_controllers_loads_none_of_their_libraries():
    program = """if True:
        import sys, racksense.cli.agent, racksense.config, racksense.services.agent
        racksense.services.agent.open_sampler(racksense.config.Config())
        assert not {"pysnmp", "httpx"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)


@settings(max_examples=15)
@given(st.data(), st.sampled_from(list(VENDORS.values())))
def test_any_values_give_banks_with_distinct_names(data, vendor):
    indexes = st.lists(st.sampled_from([0, 1, 2, 15]), min_size=1, max_size=4).map(tuple)
    oids = st.builds(tuple.__add__, st.sampled_from(vendor.columns()), indexes)
    values = data.draw(st.dictionaries(oids, st.integers(-2, 15) | st.integers(-(2**31), 2**64), min_size=30))
    names = [bank.name for bank in bank_samples(vendor, values)]
    assert len(set(names)) == len(names)
    assert (pdu_sample(vendor, values).current_amps or 0) >= 0
