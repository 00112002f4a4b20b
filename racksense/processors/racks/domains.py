"""Which trays make up each NVLink domain of one cluster."""

from collections import defaultdict
from typing import NamedTuple

from racksense.processors.incidents.topology import Topology


class Domain(NamedTuple):
    name: str
    rack: str
    hosts: list[str]
    switch_trays: list[str]
    discovered: bool  # the inventory doesn't name it


class Domains:
    """Make one anew when the inventory changes."""

    def __init__(self, cluster: str, topology: Topology) -> None:
        self._topology = topology
        self._inventory = inventory = topology.inventory
        self._members: dict[str, set[str]] = {}
        self._of_host: dict[str, str] = {}
        self._switch_trays = defaultdict(list)  # by rack
        for tray in inventory.switch_trays.values():
            self._switch_trays[tray.rack].append(tray)
        self._planned = {host.name for host in inventory.hosts.values() if host.cluster == cluster}
        for host in self._planned | topology.rosters.keys():
            self.place(host)

    def names(self) -> list[str]:
        return list(self._members)

    def place(self, host: str) -> set[str]:
        """Call when its roster has changed. Returns the domains that this may have changed."""
        before = self.around(host)
        if old := self._of_host.pop(host, None):
            self._members[old].discard(host)
        if host not in self._inventory.switch_trays and (
            host in self._planned or host in self._topology.rosters
        ):
            name = self._topology.domain_of(host)
            if name:
                self._of_host[host] = name
                self._members.setdefault(name, set()).add(host)
        return before | self.around(host)

    def around(self, source: str) -> set[str]:
        """The domains that a tray is part of, or may turn out to be."""
        if source in self._of_host:
            return {self._of_host[source]}
        tray = self._inventory.switch_trays.get(source)
        if tray and tray.nvlink_domain:
            return {tray.nvlink_domain}
        known = tray or self._inventory.hosts.get(source)
        return self.in_rack(known.rack) if known and known.rack and self._members else set()

    def in_rack(self, rack: str) -> set[str]:
        hosts = self._inventory.hosts_in_rack.get(rack, ())
        return {self._of_host[host.name] for host in hosts if host.name in self._of_host}

    def get(self, name: str) -> Domain | None:
        inventory, hosts = self._inventory, set(self._members.get(name, ()))
        if not hosts:
            return None
        racks = {rack for host in hosts if host in inventory.hosts and (rack := inventory.hosts[host].rack)}
        if name in inventory.hosts_in_domain:
            hosts |= {host.name for host in inventory.hosts_in_domain[name]}
        else:
            # A host of the same rack that has yet to say where it belongs may be one of its trays.
            hosts |= {
                host.name
                for rack in racks
                for host in inventory.hosts_in_rack[rack]
                if host.gpus and host.name not in self._of_host and not self._has_spoken(host.name)
            }
            if len(hosts) == 1:
                return None  # One server's own NVLinks make no rack.
        switch_trays = [
            tray.name
            for rack in racks
            for tray in self._switch_trays[rack]
            if tray.nvlink_domain in (None, name)
        ]
        discovered = name not in inventory.hosts_in_domain
        return Domain(name, min(racks, default=name), sorted(hosts), sorted(switch_trays), discovered)

    def _has_spoken(self, host: str) -> bool:
        return host in self._topology.rosters and bool(self._topology.rosters[host].gpus)
