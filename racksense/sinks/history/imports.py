"""Imported records on their way over the local socket, and what an import must know of the history."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from racksense.errors import InputError
from racksense.local_socket import in_requests
from racksense.schemas.framing import Codec, encode
from racksense.schemas.imports import PartStock, Replacement, Technician
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.schemas.topics import Imported
from racksense.sinks.history import fleet
from racksense.sinks.history.recordings import Archive, Selection

_SHEETS: dict[str, type[Replacement | PartStock | Technician]] = {
    "parts": PartStock,
    "technicians": Technician,
    "replacements": Replacement,
}


def requests(records: Iterable[Imported]) -> Iterator[dict[str, Any]]:
    """In Avro, so that a role of another version reads them or says that it can't."""
    encoded = (base64.b64encode(encode(record)).decode() for record in records)
    return ({"records": part} for part in in_requests(encoded))


def records_in(request: dict[str, Any]) -> list[Imported]:
    codec = Codec()
    try:
        records = [codec.decode(base64.b64decode(text)) for text in request["records"]]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the records can't be read: {error}") from None
    imported = [record for record in records if isinstance(record, Imported)]
    if len(imported) < len(records):
        raise InputError("these records are not of the kinds that are imported")
    return imported


def runs(archive: Archive) -> list[str]:
    """Those with nothing but imports too."""
    tables = (*_SHEETS, "stored_log_patterns", "stored_jobs")
    query = " UNION DISTINCT ".join(f"SELECT DISTINCT run FROM {table}" for table in tables)
    return sorted({*fleet.runs(archive), *(row["run"] for row in archive.select(query))})


def runs_without_telemetry(archive: Archive) -> list[str]:
    return sorted({*runs(archive)} - {*fleet.runs(archive)})


def clusters(archive: Archive, run: str) -> dict[str, str]:
    """Of each host: as the inventory in force has it, or else as it last reported."""
    reports = " UNION ALL ".join(
        f"SELECT host, cluster, time FROM stored_{table} WHERE run = %(run)s"
        for table in ("statuses", "host_samples_1h", "nic_samples_1h")
    )
    rows = archive.select(
        f"SELECT host, argMax(cluster, time) AS last FROM ({reports}) GROUP BY host", run=run
    )
    inventory = fleet.inventory_at_end(archive, Selection(run, *TIME_RANGE_MS))
    return {row["host"]: row["last"] for row in rows} | {
        host.name: host.cluster for host in inventory.plan.hosts if host.cluster
    }


def stored_rows(archive: Archive, run: str) -> Iterator[Replacement | PartStock | Technician]:
    for table, kind in _SHEETS.items():
        yield from archive.findings(
            kind, f"SELECT *, false AS removed FROM {table} WHERE run = %(run)s", run=run
        )
