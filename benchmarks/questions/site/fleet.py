"""The site's dates and hardware."""

from datetime import UTC, datetime
from typing import NamedTuple

from racksense.inventory import Host, Nic, Plan
from racksense.inventory.graph import Link

RUN = "simulated"
FIRST = datetime(2026, 1, 1, tzinfo=UTC)
NOW = datetime(2026, 6, 17, 14, tzinfo=UTC)  # a Wednesday

CLUSTERS = ("atlas", "borealis", "cygnus")
NVLINK_CLUSTER = "borealis"
_SIZES = (4, 6, 2)


class Gpu(NamedTuple):
    host: Host
    index: int

    @property
    def id(self) -> str:
        return f"GPU-5eed0000-0000-4000-8000-{self.host.name[1:]:0>10}{self.index:02}"

    @property
    def slot(self) -> str:
        return f"{self.host.name}/{self.index}"

    @property
    def model(self) -> str:
        return "NVIDIA GB200" if self.host.nvlink_domain else "NVIDIA H100 80GB HBM3"


def _host(number: int, cluster: str) -> Host:
    name, rack, first_leaf = f"n{number:02}", f"r{(number + 1) // 2}", 2 * CLUSTERS.index(cluster) + 1
    nics = tuple(
        Nic(name, f"mlx5_{k}", (2 * k, 2 * k + 1), "1", str(k), f"leaf{first_leaf + k}", f"et-0/0/{number}")
        for k in range(2)
    )
    feeds = tuple(f"pdu-{rack}{feed}/{2 - number % 2}" for feed in "ab")
    domain = f"nvl-{rack}" if cluster == NVLINK_CLUSTER else None
    return Host(name, cluster, rack, domain, (0, 1, 2, 3), nics, feeds)


_MEMBERS = [cluster for cluster, size in zip(CLUSTERS, _SIZES, strict=True) for _ in range(size)]
HOSTS = {host.name: host for host in (_host(number, name) for number, name in enumerate(_MEMBERS, 1))}
GPUS = [Gpu(host, index) for host in HOSTS.values() for index in host.gpus]
NICS = [nic for host in HOSTS.values() for nic in host.nics]
RACKS = {host.rack: [each for each in HOSTS.values() if each.rack == host.rack] for host in HOSTS.values()}
LINKS = [Link(f"leaf{n}", f"spine{(n + 1) // 2}", "et-0/1/1", f"et-0/0/{n}") for n in range(1, 7)]
PLAN = Plan(tuple(HOSTS.values()), tuple(LINKS))


def at(month: int, day: int, hour: int = 0, minute: int = 0) -> datetime:
    return datetime(FIRST.year, month, day, hour, minute, tzinfo=UTC)
