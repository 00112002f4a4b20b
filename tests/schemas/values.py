"""Random values for any Avro schema, and messages written without racksense's own encoder."""

import json
from io import BytesIO

import fastavro
import msgspec
from hypothesis import strategies as st

from racksense.schemas.versions import all_versions, newest

_PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "long": st.integers(-(2**63), 2**63 - 1),
    "double": st.floats(),
    "string": st.text(max_size=5),
    "bytes": st.binary(max_size=5),
}


def values(kind, named=None):
    named = {} if named is None else named
    if isinstance(kind, str):
        return (_PRIMITIVES | named)[kind]
    if isinstance(kind, list):
        return st.one_of([values(branch, named) for branch in kind])
    if kind["type"] == "array":
        return st.lists(values(kind["items"], named), max_size=2)
    fields = {field["name"]: values(field["type"], named) for field in kind["fields"]}
    return named.setdefault(f"racksense.{kind['name']}", st.fixed_dictionaries(fields))


def definition(record_type):
    return json.loads(newest(record_type).text)


def records(record_type):
    return values(definition(record_type)).map(lambda plain: msgspec.convert(plain, record_type))


def body(schema, plain):
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, schema, plain)
    return buffer.getvalue()


def versions(record_type):
    """Oldest first."""
    return [schema for schema in all_versions() if schema.record_type is record_type]


def encode_as(schema, record):
    """As a program that knows only this version would: without the fields that came later."""
    return b"\xc3\x01" + schema.fingerprint + body(schema.parsed, msgspec.to_builtins(record))


class MemoryRegistry:
    def __init__(self):
        self.texts = []

    def register(self, topic, schema):
        return self._id(schema.text)

    def fetch(self, schema_id):
        return self.texts[schema_id] if schema_id < len(self.texts) else None

    def header(self, schema):
        return b"\0" + self._id(json.dumps(schema)).to_bytes(4, "big")

    def _id(self, text):
        if text not in self.texts:
            self.texts.append(text)
        return self.texts.index(text)
