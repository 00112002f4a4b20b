"""Generating the inventory of a whole cluster from a few numbers."""

from racksense.errors import InputError
from racksense.inventory.graph import Host, Link, Nic, Plan, SwitchTray
from racksense.inventory.limits import MAX_ENTRIES, MAX_GPUS_PER_HOST

_FEED_LETTERS = "abcdefgh"


def generate(
    stripes: int = 2,
    hosts_per_stripe: int = 8,
    rails: int = 8,
    spines: int = 4,
    hosts_per_rack: int = 4,
    feeds: int = 2,
    cluster: str = "c1",
    *,
    gpus_per_host: int | None = None,
    hosts_per_bank: int = 2,
    switch_trays_per_rack: int = 0,
    prefix: str = "",
) -> Plan:
    """A rail-optimised cluster: NIC k of every host in a stripe goes to one leaf, and it to every spine.

    A host has a GPU for each rail unless `gpus_per_host` says otherwise. With switch trays, each rack is
    an NVLink domain. `prefix` goes before every name that must be unique in the fleet.
    """
    gpus = tuple(range(min(rails if gpus_per_host is None else gpus_per_host, MAX_GPUS_PER_HOST + 1)))
    for name, value, lowest, highest in [
        ("stripes", stripes, 1, MAX_ENTRIES),
        ("hosts_per_stripe", hosts_per_stripe, 1, MAX_ENTRIES),
        ("rails", rails, 0, MAX_GPUS_PER_HOST),
        ("spines", spines, 0, MAX_ENTRIES),
        ("hosts_per_rack", hosts_per_rack, 1, MAX_ENTRIES),
        ("feeds", feeds, 0, len(_FEED_LETTERS)),
        ("gpus_per_host", gpus_per_host or 0, 0, MAX_GPUS_PER_HOST),
        ("hosts_per_bank", hosts_per_bank, 1, MAX_ENTRIES),
        ("switch_trays_per_rack", switch_trays_per_rack, 0, MAX_ENTRIES),
    ]:
        if not lowest <= value <= highest:
            raise InputError(f"{name} must be from {lowest} to {highest:,}")
    host_count = stripes * hosts_per_stripe
    racks = [
        f"{prefix}r{number}" for number in range(1, min(-(-host_count // hosts_per_rack), MAX_ENTRIES) + 1)
    ]
    slots = host_count * max(len(gpus), rails, 1)
    if slots + stripes * rails * spines + len(racks) * switch_trays_per_rack > MAX_ENTRIES:
        raise InputError(f"the pattern makes more than {MAX_ENTRIES:,} GPU slots, links and trays")

    def leaf(stripe: int, rail: int) -> str:
        return f"{prefix}leaf{stripe + 1}-{rail}"

    def domain(rack: str) -> str | None:
        return f"nvl-{rack}" if switch_trays_per_rack else None

    served = [tuple(gpu for gpu in gpus if gpu * rails // len(gpus) == rail) for rail in range(rails)]
    hosts = []
    for index in range(host_count):
        name = f"{prefix}n{index + 1:0{max(2, len(str(host_count)))}}"
        stripe, port = divmod(index, hosts_per_stripe)
        rack, bank = racks[index // hosts_per_rack], index % hosts_per_rack // hosts_per_bank + 1
        nics = tuple(
            Nic(name, f"mlx5_{k}", served[k], str(stripe + 1), str(k), leaf(stripe, k), f"et-0/0/{port + 1}")
            for k in range(rails)
        )
        banks = tuple(f"pdu-{rack}{letter}/{bank}" for letter in _FEED_LETTERS[:feeds])
        hosts.append(Host(name, cluster, rack, domain(rack), gpus, nics, banks))
    links = [
        Link(leaf(*divmod(index, rails)), f"{prefix}spine{spine}", f"et-0/1/{spine}", f"et-0/0/{index + 1}")
        for index in range(stripes * rails)
        for spine in range(1, spines + 1)
    ]
    trays = [
        SwitchTray(f"{rack}-nvsw{number}", rack, domain(rack))
        for rack in racks
        for number in range(1, switch_trays_per_rack + 1)
    ]
    return Plan(tuple(hosts), tuple(links), tuple(trays))
