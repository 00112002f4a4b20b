"""The demo site's spreadsheets: half a year of replacements, its spares, and its technicians."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from racksense.demo import site
from racksense.demo.story import HOT_GPU, LOST_GPU, WORN_GPU
from racksense.schemas.imports import PartStock, Replacement, Technician
from racksense.schemas.topics import Imported

_DAYS = 180
_DAY_MS = 86_400_000


class _Part(NamedTuple):
    name: str
    skill: str
    replacements: int
    stock: dict[str, int]  # by site
    lead_time_days: float
    supplier: str
    reasons: tuple[str, ...]


# Of the five that are replaced most, the transceivers will run out first.
_PARTS = [
    _Part(
        "fan", "cooling", 34, {"training": 16, "serving": 6}, 5, "supplier-a", ("stopped", "bearing noise")
    ),
    _Part(
        "optical transceiver", "network", 27, {"training": 2}, 56, "supplier-c", ("flapping link", "errors")
    ),
    _Part("gpu", "gpu", 16, {"training": 6, "nvl72": 4}, 70, "supplier-b", ("Xid 79", "uncorrectable ECC")),
    _Part("power supply", "power", 12, {"": 9}, 14, "supplier-a", ("no output", "fan alarm")),
    _Part("network cable", "network", 9, {"": 40}, 3, "supplier-c", ("symbol errors", "damaged")),
    _Part("nic", "network", 4, {"training": 3}, 28, "supplier-b", ("link stays down",)),
    _Part("heat sink", "cooling", 3, {"training": 0}, 21, "supplier-a", ("clogged",)),
]
_TECHNICIANS = {
    "tech-01": (["gpu", "cooling"], ["training", "serving"]),
    "tech-02": (["network"], []),
    "tech-03": (["power", "cooling"], []),
    "tech-04": (["gpu", "network", "power"], ["nvl72"]),
    "tech-05": (["gpu"], ["training"]),
}
_TROUBLED_HOSTS = [gpu.partition("/")[0] for gpu in (HOT_GPU, LOST_GPU, WORN_GPU)]


def sheets(run: str, start_ms: int) -> Iterator[Imported]:
    for name, (skills, sites) in _TECHNICIANS.items():
        yield Technician(run, start_ms, name, skills, sites)
    random = Random("replacements")
    weights = [6 if host.name in _TROUBLED_HOSTS else 1 for host in site.PLAN.hosts]
    for part in _PARTS:
        for place, stock in part.stock.items():
            yield PartStock(run, start_ms, part.name, place, stock, part.lead_time_days, part.supplier)
        for number, host in enumerate(random.choices(site.PLAN.hosts, weights, k=part.replacements), 1):
            able = [
                name
                for name, (skills, sites) in _TECHNICIANS.items()
                if part.skill in skills and (not sites or host.cluster in sites)
            ]
            day_ms = (start_ms // _DAY_MS - random.randint(1, _DAYS)) * _DAY_MS
            place, by, reason = host.cluster or "", random.choice(able), random.choice(part.reasons)
            yield Replacement(
                run, f"{part.name} {number}", day_ms, place, host.name, part.name, 1, by, reason
            )
