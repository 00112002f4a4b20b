from collections import Counter

import msgspec
import pytest

from racksense.producers.files.parsing.columns import meaning_of
from racksense.schemas.catalog.fields import FIELDS, REPORTED_OF_GPUS, shown_in
from racksense.schemas.columns import structs_within
from racksense.schemas.telemetry import GpuSample, HostSample, Reading

NUMERIC = (int | None, float | None, bool | None)


def records_within(record):
    return {record}.union(*(records_within(inner) for inner in structs_within(record).values() if inner))


SAMPLES = {record for record in records_within(Reading) if record.__name__.endswith("Sample")}


@pytest.mark.parametrize("record", sorted({*SAMPLES, *FIELDS}, key=str), ids=lambda record: record.__name__)
def test_the_catalogue_and_the_records_have_the_same_fields(record):
    declared = {name for name, field in FIELDS.get(record, {}).items() if not field.is_computed}
    numeric = {field.name for field in msgspec.structs.fields(record) if field.type in NUMERIC}
    assert numeric - declared == set(), "declare these in racksense/schemas/catalog/"
    assert declared - set(record.__struct_fields__) == set(), f"{record.__name__} lacks these"


@pytest.mark.parametrize("place", ["explorer", "trace", "assistant"])
def test_metrics_have_names_of_their_own_and_the_rollups_that_they_read(place):
    every = [(record, shown) for record in FIELDS for shown in shown_in(place, record)]
    for record, (name, _, _, rate, field, metric) in every:
        if place == "trace":
            assert metric.worst in field.rollup, name
        else:
            assert "max" in field.rollup or ("mean" in field.rollup and not rate), name
        if metric.of:
            assert ("max" if place == "explorer" else "min") in FIELDS[record][metric.of].rollup, name
        if metric.least_deviation:
            assert "mean" in field.rollup, name
        if place == "explorer":
            assert record in (GpuSample, HostSample), name
    # Only the assistant's counters share a metric.
    owners = {
        (shown.name, record, shown.metric if place == "assistant" else shown.field.name)
        for record, shown in every
    }
    assert max(Counter(name for name, *_ in owners).values()) == 1


def test_every_name_in_a_file_leads_to_its_own_field():
    for field in REPORTED_OF_GPUS.values():
        for name in filter(None, [field.smi, *field.headers.split(", "), *field.dcgm_names]):
            assert meaning_of(name, {}).field == field.name, name
