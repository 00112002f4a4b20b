import asyncio
import queue
import socket
from contextlib import ExitStack

import pytest
from pyasn1.codec.ber import encoder
from pysnmp.entity.rfc3413 import ntforg
from pysnmp.hlapi.v3arch import asyncio as snmp
from pysnmp.hlapi.v3arch.asyncio.lcd import CommandGeneratorLcdConfigurator
from pysnmp.proto.api import v2c

from racksense.config.facility import TrapsConfig
from racksense.errors import RacksenseError
from racksense.producers.collectors.pdus import traps
from racksense.producers.collectors.pdus.collector import PduCollector
from racksense.producers.collectors.polling import event_loop
from racksense.producers.sampler import Sampler
from racksense.schemas.facility import BankSample
from tests.producers.collectors.pdus.agents import (
    AUTH_PASSWORD,
    ENGINE_ID,
    PRIVACY_PASSWORD,
    free_port,
    pdu_config,
)
from tests.producers.test_sampler import take

RARITAN = "raritan-pdu_px3"
# The trap's OID, and the breaker state that it carries.
RARITAN_TRIP = ("13742.6.0.65", "13742.6.5.3.3.1.3.1.2.15", 0)
RARITAN_RESET = ("13742.6.0.65", "13742.6.5.3.3.1.3.1.2.15", 1)
SENTRY_TRIP = ("1718.4.100.0.12", "1718.4.1.6.3.1.1.2.1.3", 12)
EATON_TRIP = ("534.6.6.7.0.23", "534.6.6.7.5.1.1.5.0.1", 2)


def bindings(trap, oid, state):
    return [
        (v2c.ObjectIdentifier("1.3.6.1.2.1.1.3.0"), v2c.TimeTicks(1)),
        (v2c.ObjectIdentifier("1.3.6.1.6.3.1.1.4.1.0"), v2c.ObjectIdentifier(f"1.3.6.1.4.1.{trap}")),
        (v2c.ObjectIdentifier(f"1.3.6.1.4.1.{oid}"), v2c.Integer(state)),
    ]


def trap_of(event):
    v2c.apiTrapPDU.set_defaults(trap := v2c.SNMPv2TrapPDU())
    v2c.apiTrapPDU.set_varbinds(trap, bindings(*event))
    return trap


def v2c_trap(community, event):
    v2c.apiMessage.set_defaults(message := v2c.Message())
    v2c.apiMessage.set_community(message, community)
    v2c.apiMessage.set_pdu(message, trap_of(event))
    return encoder.encode(message)


def send(port, *datagrams, sender="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as pdu:
        pdu.bind((sender, 0))
        for datagram in datagrams:
            pdu.sendto(datagram, ("127.0.0.1", port))


async def send_v3(port, event, auth=None, privacy=None):
    protocols = {"authProtocol": snmp.USM_AUTH_HMAC192_SHA256} if auth else {}
    protocols |= {"privProtocol": snmp.USM_PRIV_CFB128_AES} if privacy else {}
    with snmp.SnmpEngine(v2c.OctetString(hexValue=ENGINE_ID)) as engine:
        user = snmp.UsmUserData("monitor", auth, privacy, **protocols)
        target = await snmp.UdpTransportTarget.create(("127.0.0.1", port))
        name, _ = CommandGeneratorLcdConfigurator().configure(engine, user, target)
        ntforg.NotificationOriginator().send_pdu(engine, name, None, b"", trap_of(event))
        await asyncio.sleep(0.05)


@pytest.fixture
def listen():
    """Polls each PDU once. Whatever comes after that is a trap's doing."""
    with ExitStack() as stack:

        def start(*configs):
            port, readings = free_port(), queue.Queue()
            pdus = [PduCollector(config) for config in configs]
            for each in [*pdus, traps.TrapListener(TrapsConfig(listen=f"127.0.0.1:{port}"), pdus)]:
                each.start(lambda source, reading: readings.put(reading))
                stack.callback(each.close)
                each.read(0)
            assert all(readings.get(timeout=20).pdu for _ in pdus)
            return port, lambda: readings.get(timeout=20)

        yield start


def test_a_trip_goes_out_at_once_and_a_poll_follows(tmp_path, snmpsim):
    port, pdus = free_port(), [PduCollector(pdu_config(tmp_path, snmpsim, RARITAN))]
    listener = traps.TrapListener(TrapsConfig(listen=f"127.0.0.1:{port}"), pdus)
    with Sampler([*pdus, listener], "c1", 3600) as sampler:
        take(sampler, 1)
        send(port, v2c_trap(RARITAN, RARITAN_TRIP))
        [trip] = take(sampler, 1)
        assert (trip.source, trip.readings[0].banks) == ("pdu", [BankSample("2", True)])
        assert (trip.readings[1:] or take(sampler, 1)[0].readings)[0].pdu.power_watts == 1665


@pytest.mark.parametrize(
    ("walk", "event", "bank"), [("sentry4", SENTRY_TRIP, "2.1.3"), ("eatonpdu_2", EATON_TRIP, "1")]
)
def test_other_vendors(tmp_path, snmpsim, listen, monkeypatch, walk, event, bank):
    monkeypatch.setenv("TRAPS", "for-traps")
    port, next_reading = listen(pdu_config(tmp_path, snmpsim, walk, trap_community={"env": "TRAPS"}))
    send(port, v2c_trap("for-traps", event))
    assert next_reading().banks == [BankSample(bank, True)]


def test_only_a_configured_pdu_with_its_credentials_is_heard(tmp_path, snmpsim, listen, caplog):
    port, next_reading = listen(pdu_config(tmp_path, snmpsim, RARITAN))
    trip = v2c_trap(RARITAN, RARITAN_TRIP)
    send(port, trip, sender="127.0.0.2")
    send(port, v2c_trap("wrong", RARITAN_TRIP), b"", b"text", trip[:-3], v2c_trap(RARITAN, RARITAN_RESET))
    assert [bank.breaker_tripped for bank in next_reading().banks] == [False, False]
    assert [record.args[0] for record in caplog.records] == ["127.0.0.2", "127.0.0.1"]


def test_v3_traps_need_the_configured_protection(tmp_path, snmpsim, listen, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Where the sender counts its boots.
    port, next_reading = listen(pdu_config(tmp_path, snmpsim, RARITAN, version=3))
    for passwords in [(), (AUTH_PASSWORD,), ("not-the-one", PRIVACY_PASSWORD)]:
        asyncio.run(send_v3(port, EATON_TRIP, *passwords))
    asyncio.run(send_v3(port, RARITAN_TRIP, AUTH_PASSWORD, PRIVACY_PASSWORD))
    assert next_reading().banks == [BankSample("2", True)]
    assert next_reading().pdu.power_watts == 1665


def test_a_poll_under_way_does_not_undo_a_trip(tmp_path, snmpsim):
    pdu, readings = PduCollector(pdu_config(tmp_path, snmpsim, RARITAN)), queue.Queue()
    pdu.start(lambda source, reading: readings.put([bank.breaker_tripped for bank in reading.banks]))
    trap = pdu.session.open_trap(v2c_trap(RARITAN, RARITAN_TRIP))
    pdu.read(0)
    event_loop().call_soon_threadsafe(event_loop().call_soon, pdu.hear, trap)
    assert [readings.get(timeout=20) for _ in range(3)] == [[True], [False, True], [False, False]]
    pdu.close()


def test_pdus_that_cannot_be_told_apart_are_only_polled(tmp_path, snmpsim, listen):
    port, next_reading = listen(*(pdu_config(tmp_path, snmpsim, "eatonpdu_2", name=name) for name in "ab"))
    send(port, v2c_trap("eatonpdu_2", EATON_TRIP))
    assert [next_reading().banks for _ in "ab"] == [[], []]


def test_a_storm_is_cut_short(tmp_path, snmpsim, listen, monkeypatch, caplog):
    monkeypatch.setattr(traps, "TRAPS_AT_ONCE", 5)
    monkeypatch.setattr(traps, "TRAPS_PER_SECOND", 0.001)
    port, next_reading = listen(pdu_config(tmp_path, snmpsim, RARITAN))
    send(port, *[v2c_trap(RARITAN, RARITAN_TRIP)] * 30)
    trips = 0
    while not (reading := next_reading()).pdu or reading.banks[1].breaker_tripped:
        trips += not reading.pdu
    assert trips == 5
    assert caplog.text.count("it sends more than") == 1


def test_a_port_in_use_is_a_clear_error():
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        with pytest.raises(RacksenseError, match=r"can't listen for traps on .* in use"):
            traps.TrapListener(TrapsConfig(listen=f"127.0.0.1:{taken.getsockname()[1]}"), [])
