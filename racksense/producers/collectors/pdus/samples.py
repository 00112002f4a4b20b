"""From a PDU's OIDs and values to its samples."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from racksense.producers.collectors.pdus.vendors import Column, Oid, Row, Values, Vendor
from racksense.schemas.facility import BankSample, PduSample

_MAX_DIGITS = 9

# Over phases, cords, linked units and probes.
_COMBINED: dict[str, Callable[[list[float]], float]] = {
    "current_amps": max,
    "power_watts": sum,
    "voltage_volts": min,
    "temperature_celsius": max,
    "humidity_percent": max,
}


def pdu_sample(vendor: Vendor, values: Values) -> PduSample:
    sample = PduSample()
    for field, columns in vendor.pdu.items():
        for column in columns:
            measured = [value for _, value in _measurements(vendor, column, values)]
            known = [value for value in measured if value is not None]
            # A sum that lacks a part would look like a fall in load.
            if known and (_COMBINED[field] is not sum or len(known) == len(measured)):
                setattr(sample, field, round(_COMBINED[field](known), 3))
                break
    return sample


def bank_samples(vendor: Vendor, values: Values) -> list[BankSample]:
    banks: dict[Oid, dict[str, Any]] = defaultdict(dict)
    for breaker in vendor.breakers:
        for row, state in vendor.rows(breaker.oid, values):
            fields = banks[tuple(row.values())]
            if state in breaker.tripped:
                fields["breaker_tripped"] = True
            elif state in breaker.closed:
                fields.setdefault("breaker_tripped", False)
    for field, columns in vendor.bank.items():
        for column in columns:
            found = _by_bank(vendor, column, values)
            for index, value in found.items():
                # A rating of 0 is one that nobody has set.
                banks[index][field] = (value or None) if field == "rated_amps" else value
            if found:
                break
    return [BankSample(_bank_name(vendor, index), **banks[index]) for index in sorted(banks)]


def _bank_name(vendor: Vendor, index: Oid) -> str:
    """From the index alone, so that a trap can be named, and no name shifts when a linked unit is lost."""
    return ".".join(map(str, index[-1:] if index[:-1] == vendor.first_unit else index))


def _by_bank(vendor: Vendor, column: Column, values: Values) -> dict[Oid, float | None]:
    found: dict[Oid, float | None] = {}
    for row, value in _measurements(vendor, column, values):
        if column.bank_number is None:
            found[tuple(row.values())] = value
        elif (number := vendor.cell(column.bank_number, row, values) or 0) > 0:
            found[(int(number),)] = value
    return found


def _measurements(vendor: Vendor, column: Column, values: Values) -> Iterator[tuple[Row, float | None]]:
    for row, raw in vendor.rows(column.oid, values):
        if all(vendor.cell(oid, row, values) in wanted for oid, wanted in column.when.items()):
            yield row, _scaled(vendor, column, row, raw, values)


def _scaled(vendor: Vendor, column: Column, row: Row, raw: float, values: Values) -> float | None:
    if raw < 0 if column.invalid is None else raw in column.invalid:
        return None
    digits = vendor.cell(column.digits, row, values) if column.digits else 0
    if digits is None or not 0 <= digits <= _MAX_DIGITS:
        return None
    value = raw * column.factor / (column.divisor * 10 ** int(digits))
    if column.scale is None or (unit := vendor.cell(column.scale.oid, row, values)) == column.scale.celsius:
        return float(value)
    return (value - 32) * 5 / 9 if unit == column.scale.fahrenheit else None
