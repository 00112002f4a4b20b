from racksense.schemas.catalog.actions import KINDS
from racksense.schemas.catalog.causes import CAUSES
from racksense.schemas.catalog.sharing import SHARINGS, SPILLS


def test_the_catalogues_name_only_causes_that_exist():
    named = {other for cause in CAUSES.values() for other in cause.explains + cause.explains_on_device}
    named |= {name for each in SHARINGS for name in (each.symptom, each.cause)}
    named |= {
        *SPILLS,
        *(spill.cause for spill in SPILLS.values()),
        *(kind.answers for kind in KINDS.values()),
    }
    assert named - {None} <= CAUSES.keys()


def test_no_cause_explains_itself_by_way_of_others():
    def reached(name, seen):
        assert name not in seen, seen
        return [
            reached(other, [*seen, name]) for other in CAUSES[name].explains + CAUSES[name].explains_on_device
        ]

    assert sum(len(reached(name, [])) for name in CAUSES) > 0
