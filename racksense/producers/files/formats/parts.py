"""The three sheets about repairs: what was replaced, what is in stock, and who can do it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date

from racksense.errors import InputError
from racksense.producers.files.inputs import Input
from racksense.producers.files.parsing.sheets import Layout, Row, Sheet
from racksense.producers.files.parsing.values import tidy
from racksense.schemas.imports import PartStock, Replacement, Technician
from racksense.schemas.names import bare_name
from racksense.text.quoting import quoted
from racksense.times import now_ms

_PART = (
    "part partname partreplaced replacedpart sparepart component parttype item itemname fru "
    "partnumber partno pn sku parts"
)
_DATE = (
    "date replacementdate datereplaced replacedon replacedat repairdate servicedate swapdate "
    "datetime timestamp replaced completed day when time"
)
_HOST = "host hostname node nodename server servername machine system"
_SITE = "cluster clustername site sitename datacenter datacentre dc location"
_STOCK = (
    "stock instock stocklevel stockonhand stockqty stockcount currentstock onhand qtyonhand quantityonhand "
    "onhandqty qtyinstock quantityinstock unitsinstock spares available inventory"
)
_QUANTITY = "quantity qty quantityreplaced qtyreplaced count units amount"
_LEAD_TIME = " ".join(
    f"{name}{unit}"
    for name in ("leadtime", "supplierleadtime", "lead", "deliverytime")
    for unit in ("days", "indays", "d", "weeks", "inweeks", "wks", "w", "")
)

REPLACEMENTS = Layout(
    "part replacements",
    {
        "date": _DATE,
        "host": _HOST,
        "part": _PART,
        "quantity": _QUANTITY,
        "technician": "technician technicianid techid tech technicianname engineer replacedby doneby by",
        "reason": "reason failurereason cause failure fault symptom issue description notes note comment "
        "comments",
        "cluster": _SITE,
    },
    lambda fields: fields >= {"date", "host", "part"},
)
STOCK = Layout(
    "parts in stock",
    {
        "part": _PART,
        "stock": _STOCK,
        "quantity": _QUANTITY,
        "lead time": _LEAD_TIME,
        "supplier": "supplier suppliername vendor vendorname manufacturer",
        "site": _SITE,
        "date": _DATE,
        "host": _HOST,
    },
    # Beside a date or a host, a quantity is more likely one that was used.
    lambda fields: (
        "part" in fields
        and bool(fields & {"stock", "lead time"} or ("quantity" in fields and not fields & {"date", "host"}))
    ),
)
TECHNICIANS = Layout(
    "technicians",
    {
        "technician": "technician technicianid techid tech id employeeid engineer technicianname name "
        "fullname",
        "skills": "skills skill skillset expertise specialty speciality specialties specialities "
        "qualifications certifications",
        "sites": f"sites clusters locations datacenters datacentres {_SITE}",
    },
    lambda fields: fields >= {"technician", "skills"},
)

_RANGE_START = re.compile(r"\A[0-9]{1,4} ?(?:-|\N{EN DASH}|to) ?(?=[0-9])")
_UNITS_DAYS = {
    re.compile(r"\b(business|working|work) ?days?\b"): 7 / 5,
    re.compile(r"(days?|\bd)\b"): 1,
    re.compile(r"(weeks?|\bwks?|\bw)\b"): 7,
    re.compile(r"(months?|\bmos?)\b"): 30,
    re.compile(r"(hours?|\bhrs?|\bh)\b"): 1 / 24,
}
_EVERYWHERE = {"all", "all sites", "any", "everywhere", "*"}


def read_replacements(file: Input) -> Iterator[Replacement]:
    earlier: Counter[str] = Counter()
    for day, replacement in Sheet(file, REPLACEMENTS).read(_replacement):
        # Whatever else the row has may be corrected, and it is still that row.
        place = (replacement.host or replacement.cluster or file.options.cluster or "").lower()
        identity = f"{day} {place} {bare_name(replacement.part)}"
        earlier[identity] += 1
        replacement.id = hashlib.blake2b(
            f"{identity} {earlier[identity]}".encode(), digest_size=8
        ).hexdigest()
        yield replacement


def read_stock(file: Input) -> Iterator[PartStock]:
    first: dict[tuple[str, str], tuple[int, PartStock]] = {}
    for row, stock in Sheet(file, STOCK).read(lambda row: (row.number, _stock(row))):
        other_row, other = first.setdefault((bare_name(stock.part), stock.site), (row, stock))
        if (other.stock, other.lead_time_days) != (stock.stock, stock.lead_time_days):
            raise InputError(
                f"rows {other_row} and {row} differ about {quoted(stock.part)}; "
                "keep one row for each part and site"
            )
    return (stock for _, stock in first.values())


def read_technicians(file: Input) -> Iterator[Technician]:
    """Someone with several rows has the skills and sites of them all."""
    people: dict[str, Technician] = {}
    for more in Sheet(file, TECHNICIANS).read(_technician):
        known = people.setdefault(bare_name(more.technician), more)
        known.skills = list(dict.fromkeys(known.skills + more.skills))
        known.sites = list(dict.fromkeys(known.sites + more.sites))
    for person in people.values():
        if _EVERYWHERE.intersection(person.sites):
            person.sites = []
        yield person


def _replacement(row: Row) -> tuple[date, Replacement]:
    part, quantity = row.name("part", needed=True).lower(), row.whole_number("quantity")
    time_ms, day = row.moment("date")
    replacement = Replacement("", "", time_ms, row.name("cluster"), row.name("host"), part)
    replacement.quantity = 1 if quantity is None else quantity
    replacement.technician, replacement.reason = row.name("technician"), row.text("reason")
    return day, replacement


def _stock(row: Row) -> PartStock:
    part, site = row.name("part", needed=True).lower(), row.name("site").lower()
    count = row.whole_number("stock" if "stock" in row.titles else "quantity")
    site = "" if site in _EVERYWHERE else site
    return PartStock("", now_ms(), part, site, count, _lead_time_days(row), row.name("supplier"))


def _lead_time_days(row: Row) -> float | None:
    """Of a range such as 4-6 weeks, the longer end."""
    text = _RANGE_START.sub("", tidy(row.cells.get("lead time", "")))
    if (amount := row.amount("lead time", text)) is None:
        return None
    number, unit = amount
    words = unit or row.titles["lead time"].lower().replace("_", " ")
    days = next((days for pattern, days in _UNITS_DAYS.items() if pattern.search(words)), None)
    if days is None and unit:
        raise ValueError(f"the lead time {quoted(text)} is not in days, weeks or months")
    if days is None:
        row.sheet.notes.say("lead times without a unit are taken to be days")
    return round(number * (days or 1.0), 3)


def _technician(row: Row) -> Technician:
    return Technician(
        "", now_ms(), row.name("technician", needed=True), row.names("skills"), row.names("sites")
    )
