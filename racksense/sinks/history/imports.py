"""Imported records on their way over the local socket."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from racksense.errors import InputError
from racksense.local_socket import in_requests
from racksense.schemas.framing import Codec, encode
from racksense.schemas.topics import Imported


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
