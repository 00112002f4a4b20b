"""What the name of a column or metric means.

A name is taken as a set of words and a unit, and must match a known name in every word. So
`CPU Temperature` is not a temperature of ours, and `utilization.memory` is not `memory.used`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from racksense.producers.dcgm_fields import dcgm_field
from racksense.producers.files.parsing.units import converter, is_unit
from racksense.producers.files.parsing.values import FIELD_TYPES, REASON_BITS
from racksense.schemas.catalog.fields import REPORTED_OF_GPUS
from racksense.schemas.names import MAX_NAME_CHARACTERS

# Columns that say when, where or what. Earlier names are preferred to later ones.
ROLES = {
    "time": "timestamp, datetime, date time, time stamp, time, ts, unix time, unix timestamp, unixtime, "
    "epoch time, epoch timestamp, unix epoch, utc time, utc timestamp, iso time, iso timestamp, "
    "local time, sample time, wall time, recorded at, collected at, created at, utc, unix, epoch, when, t",
    "date": "date, day",
    "elapsed": "elapsed, elapsed time, relative time, time offset, offset, uptime, runtime",
    "host": "hostname, host, host name, source, node, nodename, node name, server, machine, "
    "computer, instance",
    "cluster": "cluster, cluster name",
    "uuid": "uuid, device uuid",
    "gpu": "index, idx, device index, number, num, id, device id, , device, dev, card, minor number, entity",
    "mig_instance": "i id, mig instance, instance id",
    "metric": "metric, metric name, field, field name, measurement, variable, counter, sensor, key, item",
    "value": "value, metric value, val, reading",
    "unit": "unit, units",
    "ignore": "",
}
_NAMES = {
    name: ", ".join(filter(None, (field.smi, field.headers))) for name, field in REPORTED_OF_GPUS.items()
} | {field: field.replace("reason_", "clock event reasons ") for field in REASON_BITS}
# These are amounts of memory only if a unit says so.
_AMOUNTS = "memory usage, memory"
# Where a header gives no unit, nvidia-smi's.
_USUAL_UNITS = {"bytes": "MiB", "ns": "us"}

_SYNONYMS = {
    word: words.split()[0]
    for words in (
        "temperature temp",
        "utilization utilisation util",
        "memory mem vram fb",
        "clock clocks clk freq frequency",
        "event throttle",
        "power pwr",
    )
    for word in words.split()
}
_BRACKETS = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_WORD = re.compile(r"[^\W\d_]+|[0-9]+|%")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=PU)(?=[A-Z][a-z])")
_NUMBERED_GPU = re.compile(r"gpu[ _#-]?([0-9]{1,3})(?![0-9])", re.I)
_GPU_WORDS = re.compile(
    r"gpu|vram|uuid|pci|(?<![a-z])sm(?![a-z])|[a-z]\.[a-z]", re.I
)  # Dots are nvidia-smi's.


class Meaning(NamedTuple):
    field: str  # one of ROLES or FIELD_TYPES
    unit: str = ""
    rank: tuple[int, ...] = ()  # Of two columns for one field, the lower is read.
    gpu_index: int | None = None  # as in gpu3_temp
    certain: bool = True  # False if the name could as well be about something other than a GPU


def _words(text: str) -> list[str]:
    return [_SYNONYMS.get(word, word) for word in _WORD.findall(text.lower())]


def _key(words: list[str]) -> frozenset[str]:
    return frozenset(words) - {"gpu", "in", "deg"}


def _known_names() -> dict[frozenset[str], tuple[str, int]]:
    known: dict[frozenset[str], tuple[str, int]] = {}
    for field, names in (ROLES | _NAMES).items():
        for rank, name in enumerate(names.split(", ") if names else ()):
            known[_key(_words(name))] = field, rank
    for field in FIELD_TYPES:
        words = _words(field)
        known.setdefault(_key(words[:-1] if is_unit(words[-1]) else words), (field, 0))
    return known


_KNOWN = _known_names()
_KNOWN_AMOUNTS = {_key(_words(name)) for name in _AMOUNTS.split(", ")}


def meaning_of(name: str, mapping: Mapping[str, str]) -> Meaning | None:
    name = name.strip()
    for mapped, target in mapping.items():
        if mapped.casefold() in (name.casefold(), _BRACKETS.sub("", name).strip().casefold()):
            return mapped_meaning(target, name)
    if not name or len(name) > MAX_NAME_CHARACTERS:
        return None
    stated = [unit.strip() for unit in _BRACKETS.findall(name)]
    unit = stated.pop() if stated else ""
    bare = " ".join([_BRACKETS.sub(" ", name), *(text for text in stated if not is_unit(text))]).strip()
    if dcgm := dcgm_field(re.sub(r"[ -]", "_", bare)):
        return _measured(dcgm.name, unit or dcgm.unit, (0, 0), None, certain=True)
    numbered = _NUMBERED_GPU.search(bare)
    gpu_index = int(numbered[1]) if numbered else None
    bare = _NUMBERED_GPU.sub("gpu ", bare).replace("Â", "").replace("º", " ")
    certain = _GPU_WORDS.search(bare) is not None
    for words in (_words(bare), _words(_CAMEL_HUMP.sub(" ", bare))):
        # The last word may be the unit, as in power_w.
        split = [(words[:-1], unit or words[-1])] if words and is_unit(words[-1]) else []
        for stem, stem_unit in [(words, unit), *split]:
            if meaning := _look_up(stem, stem_unit, gpu_index, certain):
                return meaning
    return None


def _look_up(words: list[str], unit: str, gpu_index: int | None, certain: bool) -> Meaning | None:
    key = _key(words)
    if not key and "gpu" not in words:  # A unit alone, such as `seconds`.
        return Meaning("elapsed", unit, (2, 0)) if unit and converter("ns", unit) else None
    if key in _KNOWN_AMOUNTS and unit:
        field, rank = "memory_used_bytes", 9
    elif not key and unit:  # such as `GPU %`
        field, rank = "utilization_percent", 9
    elif key in _KNOWN:
        field, rank = _KNOWN[key]
    else:
        return None
    ranks = (0 if "gpu" in words else 1, rank)
    if field in ROLES:
        return None if gpu_index is not None else Meaning(field, unit, ranks, None, certain)
    return _measured(field, unit or _USUAL_UNITS.get(field.rpartition("_")[2], ""), ranks, gpu_index, certain)


def _measured(
    field: str, unit: str, rank: tuple[int, ...], gpu_index: int | None, certain: bool
) -> Meaning | None:
    """None for such columns as `Fan Speed [RPM]`, whose unit shows that they measure something else."""
    return Meaning(field, unit, rank, gpu_index, certain) if converter(field, unit) else None


def mapped_meaning(target: str, name: str = "") -> Meaning:
    """The right side of a --map, FIELD[:UNIT], for the column `name`. Raises ValueError if it is none."""
    field, _, unit = (part.strip() for part in target.partition(":"))
    meaning = Meaning(field) if field in ROLES or field in FIELD_TYPES else meaning_of(field, {})
    if meaning is None:
        fields = ", ".join([*ROLES, *(field for field in FIELD_TYPES if field not in REASON_BITS)])
        raise ValueError(f"{field!r} is not a field; choose from {fields}")
    if unit and not converter("ns" if meaning.field in ROLES else meaning.field, unit):
        raise ValueError(f"{unit!r} is not a unit of {meaning.field}")
    stated = [*_BRACKETS.findall(name[:MAX_NAME_CHARACTERS]), *_words(name)[-1:]]
    base = "ns" if meaning.field in ROLES else meaning.field
    unit = unit or next((text for text in stated if is_unit(text) and converter(base, text)), meaning.unit)
    numbered = _NUMBERED_GPU.search(name)
    if meaning.field in ROLES:  # In a long table, the column of devices may hold PDUs' banks as well.
        return Meaning(meaning.field, unit, (-1,), certain=False)
    return Meaning(meaning.field, unit, (-1,), int(numbered[1]) if numbered else None)
