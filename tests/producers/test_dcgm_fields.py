import pytest

from racksense.producers.dcgm_fields import FIELDS, dcgm_field
from racksense.producers.files.parsing.units import converter
from racksense.schemas.catalog.gpu_fields import INGREDIENTS
from racksense.schemas.telemetry import GpuSample


def test_every_name_leads_to_a_field_with_the_scale_of_its_unit():
    for field in FIELDS.values():
        assert field.name in (*GpuSample.__struct_fields__, *(each.name for each in INGREDIENTS))
        assert converter(field.name, field.unit)(1) == pytest.approx(field.scale)


def test_old_and_new_names_differ_in_unit():
    names = ["dcgm_fb_used", "DCGM_FI_DEV_FB_USED", "dcgm_fi_dev_fb_used_bytes"]
    assert [dcgm_field(name).scale for name in names] == [2**20, 2**20, 1]
    assert dcgm_field("DCGM_FI_DEV_THERMAL_VIOLATION") == ("thermal_violation_ns", "ns", 1)
    assert dcgm_field("DCGM_FI_DEV_ENC_UTIL") is None
