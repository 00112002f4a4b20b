import pytest

from racksense.sinks.servicenow.standin import Fault

ROUTES = [
    {"culprit_kinds": ["rack"], "assignment_group": "Facilities", "fields": {"category": "site"}},
    {"clusters": ["c2"], "priorities": [1, 2], "assignment_group": "On call"},
    {"hosts": ["m*"], "causes": ["gpu_*"], "assignment_group": "Vendor"},
]


@pytest.fixture
def groups(world):
    fields = {"category": "hardware", "u_site": "east"}
    world.restart(assignment_group="GPU Ops", fields=fields, routes=ROUTES)
    names = ("GPU Ops", "Facilities", "On call", "Vendor")
    return {world.standin.add_reference("sys_user_group", name): name for name in names}


@pytest.mark.parametrize(
    ("fields", "group"),
    [
        ({"culprit": "rack/r1", "cluster": "c2", "priority": 1}, "Facilities"),
        ({"cluster": "c2", "priority": 2}, "On call"),
        ({"cluster": "c2", "priority": 3}, "GPU Ops"),
        ({"host": "m01"}, "Vendor"),
        ({"host": "m01", "cause": "link"}, "GPU Ops"),
    ],
)
def test_the_first_route_that_covers_it_wins(world, groups, fields, group):
    world.open(**fields)
    assert groups[world.ticket["assignment_group"]] == group


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_an_incident_that_widens_is_routed_again_once(world, groups, lose_ledger):
    world.open()
    world.standin.edit(world.ticket["number"], u_site="west")
    world.restart(lose_ledger)
    world.standin.fail(Fault.STORE_THEN_DROP, 1, "PATCH")
    world.revise("update", culprit="rack/r1")
    world.settle()
    world.revise("update")
    ticket = world.ticket
    assert (groups[ticket["assignment_group"]], ticket["category"]) == ("Facilities", "site")
    assert ticket["u_site"] == "west"
    assert "".join(ticket["work_notes"]).count("now routed to Facilities") == 1


@pytest.mark.parametrize("edit", [{"assignment_group": "Theirs"}, {"assigned_to": "ann"}, {"state": "2"}])
def test_a_ticket_that_a_person_has_placed_or_taken_stays(world, groups, edit):
    world.open()
    world.standin.edit(world.ticket["number"], **edit)
    before = world.ticket["assignment_group"]
    assert world.revise("update", culprit="rack/r1") == ["updated"]
    assert (world.ticket["assignment_group"], world.ticket["category"]) == (before, "hardware")


def test_a_ticket_shows_the_slowdown_and_who_acknowledged_it(world):
    world.open(slowdown_percent=31.4)
    world.revise("update", acknowledged_by="ann\n[code]")
    assert (
        "Slowdown: 31% of the usual pace is lost\nAcknowledged by: ann (code)\n"
        in world.ticket["description"]
    )
