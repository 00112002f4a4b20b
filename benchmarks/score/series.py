"""Telemetry as Prometheus would have scraped it: the series that rules.yml reads, with inventory labels."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from benchmarks.score.scenarios import Scenario
from racksense.inventory.graph import Host, Inventory, Nic
from racksense.schemas.telemetry import Reading, Telemetry

_POWER_BRAKE_BIT = 0x80
_NIC_FIELDS = (
    "link_up",
    "link_downs",
    "link_errors",
    "out_of_sequence",
    "pause_received_us",
    "pause_frames_sent",
)


class Series:
    def __init__(self, scenario: Scenario) -> None:
        self._inventory = Inventory(scenario.plan)
        self._scrape_seconds = scenario.scrape_seconds
        self._steps = 0
        self._xids: defaultdict[tuple[str, int], dict[int, bool]] = defaultdict(dict)  # by GPU, then code
        self._energy: dict[tuple[str, int], int] = {}
        self._values: defaultdict[tuple[str, str], list] = defaultdict(list)
        self._targets: set[str] = set()
        self._of_host = {host.name: _host_labels(host) for host in scenario.plan.hosts}

    def scrape(self, messages: list[Telemetry], seconds: int) -> None:
        """Takes every step's messages, and keeps those that fall on a scrape."""
        for message in messages:
            self._note_xids(message.source, message.readings[0])
        self._steps, between = divmod(seconds, self._scrape_seconds)
        if between:
            return
        answered = set()
        for message in messages:
            source, (reading,) = message.source, message.readings
            if reading.gpus:
                answered.add(f'job="host",{self._of_host[source]}')
                self._host(source, reading)
            elif reading.banks:
                answered.add(f'job="pdu",pdu="{source}"')
                self._pdu(source, reading)
            elif reading.ports:
                role = "leaf" if self._inventory.is_leaf(source) else "spine"
                answered.add(f'job="{role}",{role}="{source}"')
                self._switch(source, role, reading)
            else:
                self._controller(source, reading)
        self._targets |= answered
        for target in self._targets:
            self._put("up", target, target in answered)

    def for_promtool(self) -> Iterator[dict[str, str]]:
        for (name, labels), values in self._values.items():
            yield {"series": f"{name}{{{labels}}}", "values": " ".join(_runs(values))}

    def _put(self, name: str, labels: str, value: float | None) -> None:
        if value is not None:
            values = self._values[name, labels]
            if len(values) < self._steps:
                values += [None] * (self._steps - len(values))
            values[self._steps :] = [value]

    def _note_xids(self, host: str, reading: Reading) -> None:
        """An Xid shows until its GPU is reset, as in dcgm-exporter's gauge."""
        for gpu in reading.gpus:
            if (energy := gpu.energy_millijoules) is not None:
                key = host, gpu.index
                if energy < self._energy.get(key, 0):
                    self._xids[key] = dict.fromkeys(self._xids[key], False)
                self._energy[key] = energy
        for event in reading.events:
            slot = int(event.pci_address.split(":")[1], 16)
            self._xids[host, (slot - 0x18) // 0x10][event.code] = True  # as the simulator lays them out

    def _host(self, host: str, reading: Reading) -> None:
        place = self._of_host[host]
        for gpu in reading.gpus:
            labels, reasons = f'{place},gpu="{host}/{gpu.index}"', gpu.clock_event_reasons
            self._put("gpu_unreadable", labels, bool(gpu.unreadable))
            self._put("gpu_celsius", labels, gpu.temperature_celsius)
            self._put("gpu_ecc_sbe", labels, gpu.ecc_sbe_volatile)
            self._put("gpu_ecc_dbe", labels, gpu.ecc_dbe_volatile)
            self._put("gpu_nvlinks_up", labels, gpu.nvlinks_up)
            self._put("gpu_power_brake", labels, reasons and bool(reasons & _POWER_BRAKE_BIT))
            for code, holds in self._xids[host, gpu.index].items():
                self._put("gpu_xid", f'{labels},code="{code}"', holds)
        for nic in reading.nics:
            labels = f'{place},nic="{host}/{nic.name}",leaf="{self._inventory.nics[host, nic.name].leaf}"'
            for name in _NIC_FIELDS:
                self._put(f"nic_{name}", labels, getattr(nic, name))

    def _pdu(self, pdu: str, reading: Reading) -> None:
        for bank in reading.banks:
            host = self._inventory.hosts_on_feed[f"{pdu}/{bank.name}"][0]
            labels = f'breaker="{pdu}/{bank.name}",{_power_labels(host)}'
            self._put("bank_tripped", labels, bank.breaker_tripped)
            self._put("bank_amps", labels, bank.current_amps)
            self._put("bank_rated_amps", labels, bank.rated_amps)
        if reading.pdu:
            self._put("inlet_celsius", f'pdu="{pdu}",rack="{host.rack}"', reading.pdu.temperature_celsius)

    def _controller(self, source: str, reading: Reading) -> None:
        place = self._of_host.get(source) or f'rack="{self._inventory.switch_trays[source].rack}"'
        for part in reading.parts:
            self._put(f"{part.kind}_failed", f'{place},part="{part.name}"', part.failed)
            self._put("inlet_celsius", place, part.temperature_celsius)

    def _switch(self, switch: str, role: str, reading: Reading) -> None:
        for port in reading.ports:
            labels = f'{role}="{switch}",port="{port.name}"'
            cable = self._inventory.cables[switch, port.name]
            if isinstance(cable, Nic):
                # Prometheus would join LLDP's labels with the inventory's. It is given the answer.
                is_wrong = port.neighbour and (port.neighbour, port.neighbour_port) != (
                    cable.host,
                    cable.name,
                )
                self._put("port_miscabled", f'{labels},host="{cable.host}"', is_wrong)
            elif role == "leaf":
                self._put("uplink_sent_bytes", labels, port.sent_bytes)
            else:
                self._put("spine_pause_frames_sent", labels, port.pause_frames_sent)
        for session in reading.bgp_sessions if role == "leaf" else ():
            self._put(
                "bgp_established", f'leaf="{switch}",spine="{session.description}"', session.established
            )


def _power_labels(host: Host) -> str:
    """A circuit is the banks that feed the same hosts."""
    return f'rack="{host.rack}",circuit="{"+".join(host.feeds)}",feeds="{len(host.feeds)}"'


def _host_labels(host: Host) -> str:
    return f'host="{host.name}",{_power_labels(host)}'


def _runs(values: list) -> Iterator[str]:
    """In promtool's notation."""
    for value, run in groupby(values):
        length = len(list(run))
        if value is None:
            yield f"_x{length}"
        else:
            yield f"{value + 0}" + (f"+0x{length - 1}" if length > 1 else "")
