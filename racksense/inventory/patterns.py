"""Names from ranges, and whole clusters from a few numbers."""

import itertools
import math
import re

from racksense.errors import InputError
from racksense.inventory.graph import Host, Link, Nic, Plan, SwitchTray
from racksense.inventory.limits import MAX_ENTRIES, MAX_GPUS_PER_HOST
from racksense.schemas.names import MAX_NAME_CHARACTERS

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")
_FEED_LETTERS = "abcdefgh"


def expand(pattern: str) -> list[str]:
    """`r[1-2]n[01,03]` gives r1n01, r1n03, r2n01 and r2n03. Raises ValueError with the reason."""
    if "[" not in pattern and "]" not in pattern:
        return [pattern]
    if len(pattern) > MAX_NAME_CHARACTERS:
        raise ValueError(f"is longer than {MAX_NAME_CHARACTERS} characters")
    pieces = _BRACKETS.split(pattern)
    if any("[" in text or "]" in text for text in pieces[::2]):
        raise ValueError("has a bracket without its partner")
    brackets = [[_range(text) for text in piece.split(",")] for piece in pieces[1::2]]
    if math.prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets) > MAX_ENTRIES:
        raise ValueError(f"stands for more than {MAX_ENTRIES:,} names")
    choices = [[text] for text in pieces]
    choices[1::2] = (
        [str(number).zfill(digits) for numbers, digits in ranges for number in numbers] for ranges in brackets
    )
    return ["".join(parts) for parts in itertools.product(*choices)]


def _range(text: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise ValueError("should have rising ranges of numbers, such as [01-16,20]")
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])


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
