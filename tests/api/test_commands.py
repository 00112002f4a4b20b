"""Operating one machine."""

from math import inf

import pytest

from benchmarks.tuners import LEAF, PLAN
from racksense.cli import main
from racksense.client.commands import new_command
from racksense.inventory.packing import pack
from racksense.producers.simulator import Fleet, Injection
from racksense.schemas.telemetry import LIVE, Tick
from racksense.times import iso, now_ms
from tests.api.tokens import OTHER_OPERATOR
from tests.processes import eventually


def items(client, path, **parameters):
    return client.get(f"/api/v1/{path}", params=parameters).raise_for_status().json()["items"]


def test_commands_take_effect_once_under_the_tokens_name(start_machine):
    machine = start_machine()
    client = machine.client
    machine.feed(Fleet(2, now_ms(), gpus_per_host=1).step())

    def post(verb, key="k1", who=None, **body):
        return client.post(
            f"/api/v1/commands/{verb}", json=body, headers={"Idempotency-Key": key, **(who or {})}
        )

    first = post("lifecycle", host="n01", state="rebooting", note="driver").json()
    assert (first["issued_by"], first["target"], first["value"]) == ("ops", "host/n01", "rebooting")
    assert post("lifecycle", host="n01", state="rebooting", note="driver").json() == first
    eventually(lambda: [gpu["host"] for gpu in items(client, "gpus", status="pending")] == ["n01"], 20)

    reused = post("retire", target="host/n02")
    assert (reused.status_code, "already used" in reused.json()["error"]) == (409, True)
    assert post("retire", who=OTHER_OPERATOR, target="host/n02").json()["issued_by"] == "deploy"
    assert "the target must be" in post("clear", "k2", target="n01").json()["error"]
    assert post("lifecycle", "k3", host="n01", state="asleep").status_code == 422
    assert post("clear", "no spaces", target="host/n01").status_code == 422
    assert post("clear", "k4", target="host/n01").status_code == 200

    eventually(lambda: len(items(client, "commands", verb="clear")) == 2, 20)
    assert [gpu["host"] for gpu in items(client, "gpus")] == ["n01"]
    assert [
        (each["verb"], each["refusal"] is None) for each in items(client, "commands", issued_by="ops")
    ] == [
        ("clear", True),
        ("clear", False),
        ("retire", False),
        ("lifecycle", True),
    ]
    assert [each["value"] for each in items(client, "commands", verb="rules")] == [""]
    assert client.get("/healthz").json()["status"] == "ok"
    metrics = client.get("/metrics").text
    for line in ("gpu_samples_total 2.0", "ticket_backlog 0.0", 'unfinished_actions{state="proposed"} 0.0'):
        assert f"racksense_{line}" in metrics
    eventually(lambda: "racksense_journal_records 0.0" in client.get("/metrics").text, 20)


def test_a_host_list_becomes_a_command_for_each_host(start_machine, capsys):
    machine = start_machine()
    client = machine.client
    machine.feed(Fleet(4, now_ms(), gpus_per_host=1).step())

    def post(path, key, **body):
        return client.post(f"/api/v1/{path}", json=body, headers={"Idempotency-Key": key})

    def command(*arguments):
        return main([*arguments, "--data-dir", str(machine.config.data_dir)])

    def pending():
        return [gpu["host"] for gpu in items(client, "gpus", status="pending")]

    first = post("commands/lifecycle", "k1", host="n[01-02],n04", state="stopped").json()
    assert first["target"] == "host/n[01-02],n04"
    assert post("commands/lifecycle", "k1", host="n[01-02],n04", state="stopped").json() == first
    eventually(lambda: pending() == ["n01", "n02", "n04"], 20)
    assert len(items(client, "commands", verb="lifecycle")) == 3

    assert post("silences", "k2", scope="host/n[01-03]", until=iso(now_ms() + 3_600_000)).status_code == 201
    assert command("silence", "host/n[02-03]", "--end") == 0
    assert command("silence", "nic/n[01-02]/mlx5_0", "rack/r[1-2]", "--for", "1h") == 0
    scopes = ["host/n01", "nic/n01/mlx5_0", "nic/n02/mlx5_0", "rack/r[1-2]"]
    eventually(lambda: [each["scope"] for each in items(client, "silences")] == scopes, 20)

    assert command("lifecycle", "stopped", "n[03-04]") == 0
    assert command("retire", "host/n[01-02]") == 0
    eventually(lambda: pending() == ["n03", "n04"], 20)
    assert command("clear", "host/n[03-04]") == 0
    assert capsys.readouterr().out.endswith("host/n03: cleared\nhost/n04: cleared\n")

    assert command("retire", "host/n03", "host/n[04-") == 2
    assert "has a bracket without its partner" in capsys.readouterr().err
    huge = post("commands/retire", "k3", target="host/n[1-20001]")
    assert (huge.status_code, "more than 20,000" in huge.json()["error"]) == (422, True)
    assert "must be one host" in client.get("/api/v1/gpus", params={"host": "n[01-02]"}).json()["error"]
    with pytest.raises(SystemExit):
        command("explain", "n[01-02]")
    assert "must be one host" in capsys.readouterr().err
    assert len(items(client, "commands", verb="retire")) == 2


def propose(start_machine, switch, mode="approve"):
    machine = start_machine(
        rules={
            "tuning": {"ecn": {"window_percent": [55, 90]}},
            "actions": {"ecn_window": {"mode": mode}},
        },
        actuators={"ecn_window": {"command": ["sh", "-c", 'echo "$1" >> "$0"', str(switch), "{value}"]}},
    )
    machine.feed([new_command("inventory", value=part) for part in pack(PLAN)])
    fleet = Fleet(0, now_ms(), [Injection("congestion", LEAF, 0, inf)], plan=PLAN)
    for _ in range(7):
        machine.feed([Tick(LIVE, fleet.next_ms), *fleet.step()])
    (action,) = eventually(lambda: items(machine.client, "actions"), 20)
    return machine.client, f"/api/v1/actions/{action['id']}"


def test_an_approved_action_is_performed_once(start_machine, tmp_path):
    client, action = propose(start_machine, tmp_path / "switch")
    first = client.post(f"{action}/approve", json={"note": "go"}, headers={"Idempotency-Key": "k"})
    assert first.status_code == 202
    eventually(lambda: client.get(action).json()["state"] == "done", 20)
    again = client.post(f"{action}/approve", json={"note": "go"}, headers={"Idempotency-Key": "k"})
    assert again.json() == first.json()
    for verb in ("approve", "reject"):
        late = client.post(f"{action}/{verb}", json={}, headers={"Idempotency-Key": "k", **OTHER_OPERATOR})
        assert (late.status_code, "is done" in late.json()["error"]) == (409, True)
    # Having approved it once does not make a new request a repeat.
    assert client.post(f"{action}/approve", json={}, headers={"Idempotency-Key": "new"}).status_code == 409
    assert (tmp_path / "switch").read_text() == "30-65\n"

    for _ in range(2):
        assert client.post(f"{action}/undo", json={}, headers={"Idempotency-Key": "u"}).status_code == 202
    (back,) = eventually(lambda: items(client, "actions", undoes=action.split("/")[-1], state="done"), 20)
    assert (back["value"], (tmp_path / "switch").read_text()) == ("55-90", "30-65\n55-90\n")


def test_advice_is_marked_as_applied_and_undone_by_advice(start_machine, tmp_path):
    client, action = propose(start_machine, tmp_path / "switch", "advise")
    early = client.post(f"{action}/undo", json={})
    assert (early.status_code, "is advised" in early.json()["error"]) == (409, True)
    assert client.post(f"{action}/applied", json={}).status_code == 202
    eventually(lambda: client.get(action).json()["state"] == "done", 20)
    assert client.post(f"{action}/undo", json={}).status_code == 202
    (back,) = eventually(lambda: items(client, "actions", undoes=action.split("/")[-1]), 20)
    assert (back["state"], back["value"], (tmp_path / "switch").exists()) == ("advised", "55-90", False)


def test_a_rejected_action_names_who_and_why(start_machine, tmp_path):
    client, action = propose(start_machine, tmp_path / "switch")
    assert client.post(f"{action}/reject", json={"note": "not today"}).status_code == 202
    (rejected,) = eventually(lambda: items(client, "actions", state="rejected"), 20)
    assert (rejected["changed_by"], rejected["note"]) == ("ops", "not today")
    assert client.post(f"{action}x/approve", json={}).status_code == 404
    assert not (tmp_path / "switch").exists()
