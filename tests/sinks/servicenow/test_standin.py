"""The stand-in against ServiceNow's own client and its documented answers."""

import json

import httpx
import pysnc
import pytest

from racksense.errors import RacksenseError
from racksense.sinks.servicenow.standin import Fault, StandIn


@pytest.fixture
def standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def api(standin):
    auth = (standin.username, standin.password)
    with httpx.Client(base_url=f"{standin.url}/api/now/table", auth=auth, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("oauth", [False, True])
def test_pysnc_inserts_pages_and_resolves(https, monkeypatch, oauth):
    standin, certificate = https
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    flow = pysnc.ServiceNowClientCredentialsFlow(standin.client_id, standin.client_secret)
    client = pysnc.ServiceNowClient(standin.url, flow if oauth else (standin.username, standin.password))
    for n in range(7):
        new = client.GlideRecord("incident")
        new.initialize()
        new.correlation_id, new.impact, new.urgency = "odd" if n % 2 else "even", "1", "2"
        assert new.insert()
    standin.fail(Fault.SERVER_ERROR, 1)  # which pysnc retries
    found = client.GlideRecord("incident", batch_size=3)
    found.add_query("correlation_id", "even")
    found.query()
    assert [(row.get_value("priority"), row.get_display_value("state")) for row in found] == [
        ("2", "New")
    ] * 4

    one = client.GlideRecord("incident")
    assert one.get(standin.tickets()[0]["sys_id"])
    one.state, one.close_code, one.close_notes = "6", "Not a code", "Done"
    with pytest.raises(pysnc.exceptions.RoleException, match="Data Policy Exception"):
        one.update()
    one.close_code = "Solution provided"
    one.update()
    assert standin.tickets()[0]["state"] == "6"
    assert not client.GlideRecord("incident").get("0" * 32)


def test_answers_have_the_documented_shapes(standin, api, samples):
    created = api.post("/incident", json={"assignment_group": "a" * 32, "impact": 2, "urgency": 2})
    ours = created.json()["result"]
    theirs = json.loads((samples / "servicenow/docs-create.json").read_text())["result"]
    assert (created.status_code, created.headers["Location"][-32:]) == (201, ours["sys_id"])
    assert ours.keys() - theirs.keys() == {"hold_reason"}
    assert all(type(ours[name]) is type(theirs[name]) for name in ours.keys() & theirs.keys())
    assert ours["assignment_group"].keys() == theirs["assignment_group"].keys()
    for name in ("state", "priority", "active", "category", "sys_mod_count", "reopen_count"):
        assert ours[name] == theirs[name]
    standin.fail(Fault.RATE_LIMIT)
    assert api.get("/incident").json() == json.loads((samples / "servicenow/docs-429.json").read_text())


def test_it_keeps_servicenows_traps(standin, api):
    def matches(query):
        return len(api.get("/incident", params={"sysparm_query": query}).json()["result"])

    body = {"short_description": "x" * 200, "work_notes": "note", "correlation_id": "a^b"}
    record = api.post("/incident", json=body).json()["result"]
    api.post("/incident", json={"correlation_id": "c"})
    assert (len(record["short_description"]), record["work_notes"]) == (160, "")
    assert matches("correlation_id=a^^b") == 1
    assert matches("correlation_id=a^b") == 0
    assert matches("correlation_id=a^^b^ORcorrelation_id=c") == 2
    assert matches("corelation_id=c") == 2
    assert "offset=1" in api.get("/incident?sysparm_limit=1").links["next"]["url"]
    path = f"/incident/{record['sys_id']}"
    assert api.patch(path, json={"state": "3"}).status_code == 403
    assert api.patch(path, content="{").status_code == 400
    assert api.patch(path, json={}, auth=(standin.username, "wrong")).status_code == 401
    standin.close(record["number"])
    assert api.patch(path, json={"state": "2"}).status_code == 403


def test_the_page_shows_tickets_and_notes_as_text(standin, api):
    markup = "<script>alert(1)</script>"
    standin.open_ticket(short_description=markup, description=markup, work_notes=markup)
    page = api.get(standin.url + "/", auth=None).text
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 3
    assert 'http-equiv="refresh"' in page
    assert api.get(standin.url + "/healthz", auth=None).status_code == 200


def test_a_port_in_use_is_a_clear_error(standin):
    with pytest.raises(RacksenseError, match="can't listen on port"):
        StandIn(port=httpx.URL(standin.url).port)
