"""Each switch's cables, with what the counters at their two ends say."""

from collections import defaultdict
from typing import NamedTuple, TypeVar

from racksense.api.fabric.readings import Rates, Readings
from racksense.inventory import Inventory, Link, Nic

Value = TypeVar("Value")

_UNREAD = Rates()


class Cable(NamedTuple):
    port: str | None
    far_end: str | None  # None: the inventory has nothing on this port
    rates: Rates  # as the switch sees them


def cables_by_switch(inventory: Inventory, links: list[Link], readings: Readings) -> dict[str, list[Cable]]:
    cables, ports = defaultdict(list), readings.ports
    for leaf, nics in inventory.nics_on_leaf.items():
        for nic in nics:
            rates = seen_from(ports.get((leaf, nic.leaf_port)), readings.nics.get((nic.host, nic.name)))
            cables[leaf].append(Cable(nic.leaf_port, nic.node, rates))
    for link in links:
        below, above = ports.get((link.leaf, link.leaf_port)), ports.get((link.spine, link.spine_port))
        cables[link.leaf].append(Cable(link.leaf_port, f"spine/{link.spine}", seen_from(below, above)))
        cables[link.spine].append(Cable(link.spine_port, f"leaf/{link.leaf}", seen_from(above, below)))
    planned = {(switch, cable.port) for switch, its in cables.items() for cable in its}
    for (switch, port), rates in ports.items():
        if (switch, port) not in planned:
            cables[str(switch)].append(Cable(port, None, rates))
    return dict(cables)


def at_nic(nic: Nic, readings: Readings) -> Rates:
    return seen_from(readings.nics.get((nic.host, nic.name)), readings.ports.get((nic.leaf, nic.leaf_port)))


def seen_from(near: Rates | None, far: Rates | None) -> Rates:
    """What one end sends the other receives, so either's counter will do, and nothing is counted twice."""
    near, far = near or _UNREAD, far or _UNREAD
    return Rates(
        link_up=False if far.link_up is False else _either(near.link_up, far.link_up),
        sent_bytes=_either(near.sent_bytes, far.received_bytes),
        received_bytes=_either(near.received_bytes, far.sent_bytes),
        pauses_sent=_either(near.pauses_sent, far.pauses_received),
        pauses_received=_either(near.pauses_received, far.pauses_sent),
        ecn_marks=_either(near.ecn_marks, far.ecn_marks),
        drops=_worse(near.drops, far.drops),
        link_errors=_worse(near.link_errors, far.link_errors),
        cnps=_either(near.cnps, far.cnps),
        reordered=_either(near.reordered, far.reordered),
        buffer_percent=near.buffer_percent,
        neighbour=near.neighbour,
        neighbour_port=near.neighbour_port,
    )


def _either(first: Value | None, second: Value | None) -> Value | None:
    return second if first is None else first


def _worse(first: float | None, second: float | None) -> float | None:
    return _either(first, second) if first is None or second is None else max(first, second)
