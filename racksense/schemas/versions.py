"""Every version of every schema, read from the .avsc files that ship with the package."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, get_args

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from racksense.schemas.topics import Record

NAMESPACE = "racksense"
RECORD_TYPES: dict[str, type[Record]] = {f"{NAMESPACE}.{kind.__name__}": kind for kind in get_args(Record)}


@dataclass(frozen=True, eq=False)
class Schema:
    record_type: type[Record]
    text: str
    parsed: Any
    fingerprint: bytes  # CRC-64-AVRO, in wire order

    @classmethod
    def parse(cls, text: str) -> "Schema":
        """Raises ValueError unless the text is a version of one of our records."""
        try:
            parsed: Any = fastavro.parse_schema(json.loads(text))
            record_type = RECORD_TYPES[parsed["name"]]
            canonical = to_parsing_canonical_form(parsed)
        except Exception as error:  # fastavro raises many kinds for a malformed schema
            raise ValueError("the schema is not that of a racksense record") from error
        _check_bounded(json.loads(canonical))
        return cls(record_type, text, parsed, bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO")))


def _check_bounded(kind: Any, within: tuple[str, ...] = ()) -> None:
    """Refuse the canonical types with which a short message could fill the memory or the stack."""
    if kind in within:
        raise ValueError(f"the record {kind} contains itself")
    if isinstance(kind, list):
        parts = [branch for branch in kind if branch != "null"]
    elif not isinstance(kind, dict):
        parts = []
    elif "fields" in kind:
        parts, within = [field["type"] for field in kind["fields"]] or ["null"], (*within, kind["name"])
    else:
        parts = [kind[key] for key in ("items", "values") if key in kind]
    if kind == "null" or (isinstance(kind, dict) and kind.get("size") == 0):
        raise ValueError("the schema has values that take no bytes")
    for part in parts:
        _check_bounded(part, within)


@cache
def all_versions() -> tuple[Schema, ...]:
    """Oldest first. The files are named RECORD.vN.avsc."""
    paths = [path for path in (files(__package__) / "avro").iterdir() if path.name.endswith(".avsc")]
    paths.sort(key=lambda path: (int(path.name.split(".")[1][1:]), path.name))
    return tuple(Schema.parse(path.read_text("utf-8")) for path in paths)


@cache
def newest(record_type: type[Record]) -> Schema:
    return [schema for schema in all_versions() if schema.record_type is record_type][-1]
