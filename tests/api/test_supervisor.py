"""The supervisor's routes, with no passkeys. tests/console has them with."""

import pytest

from racksense.config import Config
from racksense.config.loading import validate
from racksense.errors import InputError
from racksense.schemas.telemetry import LIVE, Tick
from racksense.times import now_ms
from tests.processes import eventually
from tests.supervisor.worn import worn


def test_ranks_and_proposals_are_read_and_a_rejection_takes_a_reason(start_machine):
    machine = start_machine(supervisor={"top_percent": 100})

    def get(path="", **parameters):
        return machine.client.get(f"/api/v1/supervisor{path}", params=parameters).raise_for_status().json()

    assert (get()["goals"][0]["met"], get(run="unknown")["hosts"]) == (None, [])
    machine.feed([worn("n01", now_ms(), 8), worn("n02", now_ms(), 4), Tick(LIVE, now_ms() + 1)])
    ranked = eventually(lambda: (found := get(limit=1))["hosts_with_evidence"] == 2 and found)
    assert [(each["host"], each["choice"]["skill"]) for each in ranked["hosts"]] == [("n01", "gpu")]
    assert (get(cluster="other")["hosts"], ranked["goals"][1]["cluster"]) == ([], "c1")
    first = get("/proposals", state="suggested", limit=2)
    rest = get("/proposals", state="suggested", cursor=first["next"])
    assert [each["summary"] for each in first["items"] + rest["items"]] == [
        *("drain n01", "open a ticket on n01", "open a ticket on n02")
    ]

    machine.backend.supervisor.turn()
    machine.feed([Tick(LIVE, now_ms() + 1)])
    (proposal,) = eventually(lambda: get("/proposals", state="proposed", host="n02")["items"])
    path = f"/api/v1/actions/{proposal['id']}"
    assert "takes a reason" in machine.client.post(f"{path}/reject", json={"note": " "}).json()["error"]
    assert "passkeys are off" in machine.client.post(f"{path}/challenge", json={"verb": "reject"}).text
    assert machine.client.post(f"{path}/reject", json={"note": "a test rig"}).status_code == 202
    machine.feed([Tick(LIVE, now_ms() + 1)])
    (answered,) = eventually(lambda: get("/proposals", answered=True)["items"])
    assert (answered["verdict"], answered["answered_by"], answered["answer"]) == (
        "rejected",
        "ops",
        "a test rig",
    )


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"passkeys": {"required": True}}, "needs origin"),
        ({"passkeys": {"origin": "http://127.0.0.1:8470"}}, "no IP address"),
        ({"passkeys": {"origin": "http://racksense.example.com"}}, "https://"),
        ({"passkeys": {"origin": "https://example.com/console"}}, "without a path"),
        ({"actuators": {"ticket": {"command": ["true"]}}}, "takes no actuator"),
    ],
)
def test_settings_that_could_never_work_are_refused(settings, problem):
    with pytest.raises(InputError, match=problem):
        validate(settings, Config, "config")
