"""What can be made to go wrong, and where."""

from typing import Literal, NamedTuple

HostKind = Literal[
    "clogged_heat_sink",
    "dusty_heat_sink",  # hot, but short of throttling
    "double_bit_error",
    "off_the_bus",
    "hanging",
    "xid",  # with `code`
    "nvlinks_down",
    "power_brake",
    "correctable_errors",  # `strength` of them an hour
    "odd_firmware",
    "host_down",
]
FacilityKind = Literal[
    "breaker_trip",  # a feed, as PDU/BANK
    "overload",  # a feed
    "unreachable",  # a PDU
    "cooling_failure",  # a rack
    "fan_failure",  # a host
    "supply_failure",  # a host; from a strength of 1 it also brakes its GPUs
    "leak",  # a host
    "switch_tray_failure",  # a switch tray
]
FabricKind = Literal[
    "congestion",  # a NIC, leaf or spine, or every leaf
    "reordering",  # a leaf, or every leaf
    "link_errors",  # a NIC: CRC errors, and the reordering that they bring
    "pause_flood",  # a NIC
    "link_down",  # a NIC
    "leaf_down",  # a leaf
    "flapping_link",  # a NIC
    "swapped_cable",  # a NIC, with `other`
    "uneven_uplinks",  # a leaf
    "bgp_down",  # a leaf: its session with its first spine
]
HarmlessKind = Literal[
    "idle",  # a host, or every host: no job runs
    "serving",  # a host: its load follows the time of day, and is lowest at the start
    "bursts",  # a leaf, or every leaf
    "warm_spell",  # a rack, or every rack
    "application_xid",  # a GPU
    "counter_reset",  # a host, NIC or switch, or all of them; once, at the start
]

EVERYTHING = "*"


class Injection(NamedTuple):
    kind: HostKind | FacilityKind | FabricKind | HarmlessKind
    target: str  # a host or switch (`n01`, `leaf1-3`), a GPU (`n01/5`), a NIC (`n01/mlx5_3`), or EVERYTHING
    start_seconds: float  # from the fleet's start
    end_seconds: float
    strength: float = 1  # scales congestion, reordering, overloads and heat
    other: str | None = None  # the second NIC of a swapped cable
    code: int = 119  # of an Xid

    def holds(self, elapsed_seconds: float) -> bool:
        return self.start_seconds <= elapsed_seconds < self.end_seconds


class Faults:
    """The injections that hold at one moment, by what they name."""

    def __init__(self, injections: list[Injection]) -> None:
        self.all = injections
        self._by_target: dict[str, list[Injection]] = {}
        for injection in injections:
            self._by_target.setdefault(injection.target, []).append(injection)

    def on(self, *targets: str) -> dict[str, Injection]:
        """By kind. Of two of one kind, that of the later target counts."""
        return {each.kind: each for target in targets for each in self._by_target.get(target, ())}
