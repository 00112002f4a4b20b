"""The long table's metrics of NICs and PDUs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from racksense.producers.collectors.nic import names
from racksense.producers.files.notes import Notes
from racksense.producers.files.observations import Kind
from racksense.producers.files.parsing.values import Cells, Numbers, is_missing, tidy
from racksense.schemas.fabric import NicSample
from racksense.schemas.facility import BankSample, PduSample
from racksense.schemas.plausible import RANGES
from racksense.text.quoting import quoted

_COUNTER = int, RANGES[NicSample]["sent_bytes"]
_FLAG = bool, (0, 1)


class Metric(NamedTuple):
    field: str
    read: Callable[[str], Any]
    of_device: Kind  # what it is about in a row that names a device
    of_source: Kind | None = None  # and in a row that names none


def metric_of(name: str, unit: str, numbers: Numbers, notes: Notes) -> Metric | None:
    field = name.lower()
    if field in names.COUNTERS:  # Always in its raw unit.
        return Metric(field, Cells(name, field, "", numbers, notes, _COUNTER).__getitem__, Kind.NIC_COUNTERS)
    if field in names.LINK_STATES or field == names.RATE:
        parse = names.rate_gigabits if field == names.RATE else partial(names.link_up, field)
        return Metric(field, partial(_parsed, name, parse, notes), Kind.NIC_COUNTERS)
    of_bank, of_pdu = RANGES[BankSample].get(field), RANGES[PduSample].get(field)
    possible = _FLAG if field == "breaker_tripped" else (span := of_bank or of_pdu) and (float, span)
    if not possible:
        return None
    cells = Cells(name, field, unit, numbers, notes, possible)
    of_device = Kind.BANK if field in BankSample.__struct_fields__ else Kind.PDU
    return Metric(field, cells.__getitem__, of_device, Kind.PDU if of_pdu else None)


def _parsed(name: str, parse: Callable[[str], Any], notes: Notes, cell: str) -> Any:
    if is_missing(text := tidy(cell)):
        return None
    if (value := parse(text)) is None:
        notes.count("unreadable values taken as unknown", f"{quoted(name)} is {quoted(text)}")
    return value
