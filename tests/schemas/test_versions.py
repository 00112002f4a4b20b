import json
from itertools import combinations

import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.schemas.findings import Status
from racksense.schemas.framing import Codec
from racksense.schemas.versions import RECORD_TYPES, all_versions, newest
from scripts.write_schemas import FOLDER, VERSIONS, newest_files
from tests.schemas.values import body, definition, values

each_version = pytest.mark.parametrize("schema", all_versions(), ids=lambda each: each.record_type.__name__)


def records_within(kind):
    if isinstance(kind, dict) and "fields" in kind:
        yield kind
    if not isinstance(kind, str | bool | int | float | None):
        for part in kind.values() if isinstance(kind, dict) else kind:
            yield from records_within(part)


def only_adds_defaults(old, new):
    """Apache Avro's own verdict that `new` reads `old`, and no field is gone that a consumer may use."""
    reader, writer = (avro.schema.parse(json.dumps(each)) for each in (new, old))
    verdict = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer).compatibility
    before, after = (
        {(record["name"], field["name"]) for record in records_within(each) for field in record["fields"]}
        for each in (old, new)
    )
    return verdict is SchemaCompatibilityType.compatible and before <= after


def test_the_newest_files_are_what_the_classes_give():
    for path, text in newest_files().items():
        assert path.read_text("utf-8") == text, "run `make schemas`"
    assert {newest(kind).text for kind in RECORD_TYPES.values()} == set(newest_files().values())


def test_no_version_is_missing():
    wanted = {f"{name}.v{number + 1}.avsc" for name, last in VERSIONS.items() for number in range(last)}
    assert {path.name for path in FOLDER.iterdir()} == wanted


@each_version
def test_every_record_and_field_is_documented(schema):
    records = list(records_within(json.loads(schema.text)))
    assert records
    for record in records:
        assert record["doc"]
        assert [field["name"] for field in record["fields"] if not field["doc"]] == []


@each_version
@settings(max_examples=10)
@given(data=st.data())
def test_every_stored_version_is_readable(schema, data):
    written = json.loads(schema.text)
    # Apache Avro's fingerprint, not the one that we compute.
    header = b"\xc3\x01" + avro.schema.parse(schema.text).fingerprint()
    assert type(Codec().decode(header + body(written, data.draw(values(written))))) is schema.record_type


def test_each_version_only_adds_to_all_older_ones():
    for kind in RECORD_TYPES.values():
        versions = [json.loads(each.text) for each in all_versions() if each.record_type is kind]
        for old, new in combinations([*versions, definition(kind)], 2):
            assert only_adds_defaults(old, new), kind.__name__


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        (lambda fields: fields.append({"name": "x", "type": ["null", "long"], "default": None}), True),
        (lambda fields: fields.append({"name": "x", "type": "long"}), False),
        (lambda fields: fields[0].update(type="long"), False),
        (lambda fields: fields[0].update(name="renamed", default=""), False),
        (lambda fields: fields.pop(), False),
    ],
)
def test_the_compatibility_check_can_fail(change, allowed):
    changed = definition(Status)
    change(changed["fields"])
    assert only_adds_defaults(definition(Status), changed) is allowed
