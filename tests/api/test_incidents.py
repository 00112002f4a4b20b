"""What a person on call does: follow an incident to its ticket, take it on, and silence planned work."""

from math import inf

import httpx

from racksense.client.commands import new_command
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.telemetry import LIVE, Tick
from racksense.sinks.servicenow.standin import Fault, StandIn
from racksense.times import iso, now_ms
from tests.api.test_commands import items
from tests.processes import eventually

HOUR_MS = 3_600_000


def faulty(*hosts):
    faults = [Injection("double_bit_error", f"{host}/0", 0, inf) for host in hosts]
    return Fleet(len(hosts) + 1, now_ms(), faults, gpus_per_host=1)


def play(machine, fleet):
    for _ in range(4):
        machine.feed([Tick(LIVE, fleet.next_ms), *fleet.step()])


def test_an_incident_shows_its_ticket_and_is_acknowledged(start_machine):
    with StandIn() as standin:
        standin.fail(Fault.REJECT, method="POST")
        machine = start_machine(servicenow=standin.config())
        client, fleet = machine.client, faulty("n01")
        play(machine, fleet)
        (refused,) = eventually(lambda: items(client, "tickets", delivery="rejected"), 20)
        assert (refused["number"], "403" in refused["error"]) == (None, True)
        standin.mend()
        (ticket,) = eventually(lambda: items(client, "tickets", delivery="delivered"), 40)
        number, path = standin.tickets()[0]["number"], f"/api/v1/incidents/{ticket['incident']}"
        assert (ticket["number"], ticket["state"], ticket["error"]) == (number, "new", None)
        assert number in httpx.get(ticket["url"], trust_env=False).text
        assert items(client, "tickets", number=number) == [ticket]
        assert items(client, "tickets", number="INC1") == []
        assert client.get(f"/api/v1/tickets/{ticket['incident']}").json() == ticket
        assert client.get("/api/v1/tickets/rs-0").status_code == 404
        for incident in (*items(client, "incidents"), client.get(path).json()):
            shown = [incident[f"ticket_{name}"] for name in ("number", "url", "delivery")]
            assert (shown, incident["acknowledged_by"]) == ([number, ticket["url"], "delivered"], None)

        def acknowledge(key):
            return client.post(f"{path}/acknowledge", json={"note": "mine"}, headers={"Idempotency-Key": key})

        first = acknowledge("k")
        assert first.status_code == 202
        play(machine, fleet)
        eventually(lambda: client.get(path).json()["acknowledged_by"] == "ops", 20)
        eventually(lambda: "Acknowledged by ops. mine" in "".join(standin.tickets()[0]["work_notes"]), 20)
        client.post("/api/v1/commands/retire", json={"target": "host/n01"}).raise_for_status()
        machine.feed([Tick(LIVE, fleet.next_ms + 10_000)])
        eventually(lambda: not client.get(path).json()["open"], 20)
        assert (acknowledge("k").json(), acknowledge("other").status_code) == (first.json(), 409)
        assert client.post(f"{path}x/acknowledge", json={}).status_code == 404


def test_silences_are_made_listed_and_ended_one_at_a_time(start_machine):
    machine = start_machine()
    client, soon = machine.client, now_ms() + HOUR_MS

    def silence(scope, key, **body):
        body = {"scope": scope, "until": iso(soon), **body}
        return client.post("/api/v1/silences", json=body, headers={"Idempotency-Key": key})

    def listed():
        return {(each["scope"], each["id"], each["active"]) for each in items(client, "silences")}

    def end(**body):
        client.post("/api/v1/silences/end", json=body).raise_for_status()

    first, second = (silence("host/n01", key, note="new DIMMs").json() for key in "ab")
    assert silence("host/n01", "a").json()["id"] == first["id"] != second["id"]
    window = silence("host/n02", "c", start=iso(soon), until=iso(soon + HOUR_MS)).json()
    assert (window["start"], window["active"]) == (iso(soon), False)
    for status, scope, body in [
        (409, "n01", {}),
        (409, "host/n01", {"causes": ["gremlins"]}),
        (422, "host/n01", {"until": iso(soon - 2 * HOUR_MS)}),
        (422, "host/n01", {"until": iso(soon + 91 * 24 * HOUR_MS)}),
    ]:
        assert (
            client.post("/api/v1/silences", json={"scope": scope, "until": iso(soon), **body}).status_code
            == status
        )
    brief = f'{{"id": "x", "start_ms": {now_ms()}, "until_ms": {now_ms() + 1}}}'
    command = new_command("silence", "host/n03", brief)
    command.time_ms -= 1000
    assert machine.feed([command])[0].refusal is None

    end(scope="host/n01", id=first["id"])
    assert silence("host/n01", "a").status_code == 201  # A late retry does not bring it back.
    fleet = faulty("n01", "n02")
    play(machine, fleet)
    (incident,) = eventually(lambda: items(client, "incidents"), 20)
    assert incident["host"] == "n02"
    assert listed() == {("host/n01", second["id"], True), ("host/n02", window["id"], False)}
    (kept,) = items(client, "silences", scope="host/n01")
    assert (kept["issued_by"], kept["note"], kept["start"] > iso(soon - 2 * HOUR_MS)) == (
        "ops",
        "new DIMMs",
        True,
    )

    end(scope="host/n01")
    play(machine, fleet)
    eventually(
        lambda: {each["ticket_delivery"] for each in items(client, "incidents", host="n01")} == {"shadow"}, 20
    )
    assert listed() == {("host/n02", window["id"], False)}
