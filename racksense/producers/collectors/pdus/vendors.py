"""The descriptions in vendors.toml, and the OID patterns that they are written in."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from itertools import takewhile
from typing import TypeAlias

import msgspec
from msgspec import Struct

Oid: TypeAlias = tuple[int, ...]
Values: TypeAlias = dict[Oid, float]
# The numbers that the words of a pattern stand for, in the index's order.
Row: TypeAlias = dict[str, int]

ENTERPRISES = "1.3.6.1.4.1"


class Breaker(Struct, frozen=True, forbid_unknown_fields=True):
    """A column of breaker states. A state in neither list is unknown."""

    oid: str
    tripped: list[int]
    closed: list[int]


class Scale(Struct, frozen=True, forbid_unknown_fields=True):
    oid: str
    celsius: int
    fahrenheit: int


class Column(Struct, frozen=True, forbid_unknown_fields=True):
    """A column of measurements. A row that lacks one of the OIDs named here has no value."""

    oid: str
    factor: int = 1
    divisor: int = 1
    digits: str | None = None
    """Where the row's number of decimal places is."""
    invalid: list[int] | None = None
    """The values that mean "no reading". None: every negative one."""
    when: dict[str, list[int]] = {}
    """A row counts only if each of these has one of the listed values."""
    scale: Scale | None = None
    bank_number: str | None = None
    """Where the bank's number is, if not in the index."""


class Vendor(Struct, frozen=True, forbid_unknown_fields=True):
    object_id: str
    """What its sysObjectID starts with."""
    root: str
    first_unit: tuple[int, ...]
    """The start of a bank's index that its name leaves out."""
    pdu: dict[str, list[Column]]
    """By field of PduSample. The first column that has a value counts."""
    bank: dict[str, list[Column]]
    """By field of BankSample, likewise."""
    breakers: list[Breaker] = []

    def columns(self) -> list[Oid]:
        """What to walk. Breakers come last, so that their state is the freshest."""
        patterns: list[str | None] = []
        for columns in (*self.pdu.values(), *self.bank.values()):
            for each in columns:
                patterns += [each.oid, each.digits, each.bank_number, *each.when]
                patterns.append(each.scale.oid if each.scale else None)
        patterns += [breaker.oid for breaker in self.breakers]
        # The last part is always of the index, even in a scalar.
        prefixes = (takewhile(str.isdigit, self._parts(each)[:-1]) for each in patterns if each)
        return list(dict.fromkeys(tuple(map(int, prefix)) for prefix in prefixes))

    def rows(self, pattern: str, values: Values) -> Iterator[tuple[Row, float]]:
        parts = self._parts(pattern)
        fixed = [(place, int(part)) for place, part in enumerate(parts) if part.isdigit()][::-1]
        for oid, value in values.items():
            if len(oid) == len(parts) and all(oid[place] == number for place, number in fixed):
                yield {part: oid[place] for place, part in enumerate(parts) if not part.isdigit()}, value

    def cell(self, pattern: str, row: Row, values: Values) -> float | None:
        return values.get(tuple(int(row.get(part, part)) for part in self._parts(pattern)))

    def _parts(self, pattern: str) -> list[str]:
        return f"{ENTERPRISES}.{self.root}.{pattern}".split(".")


VENDORS = msgspec.convert(
    tomllib.loads(files(__package__).joinpath("vendors.toml").read_text("utf-8")), dict[str, Vendor]
)


def vendor_of(object_id: str) -> str | None:
    known = (
        name
        for name, each in VENDORS.items()
        if f"{object_id}.".startswith(f"{ENTERPRISES}.{each.object_id}.")
    )
    return next(known, None)
