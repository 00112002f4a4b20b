"""The Supervisor page on a live machine, with passkeys from Chromium's virtual authenticator."""

import re
import shutil
import socket
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from racksense import api, cli
from racksense.client.connection import connect
from racksense.config import Config
from racksense.config.loading import load
from racksense.supervisor import passkeys
from racksense.times import now_ms
from tests.api.tokens import OPERATOR, OTHER_OPERATOR, SECRETS
from tests.console.regions import region
from tests.processes import eventually, write_config
from tests.supervisor.worn import ORDERS, machine_of, worn

SETTINGS = """
[history]
batch_seconds = 0.1
[supervisor]
top_percent = 100
[passkeys]
origin = "http://localhost:{port}"
required = true
[api]
port = {port}
token = [
    {{ name = "ops", role = "operate", secret.env = "OPS_TOKEN" }},
    {{ name = "deploy", role = "operate", secret.env = "DEPLOY_TOKEN" }},
]
"""
SIGN = """async (options) => (await navigator.credentials.get(
    {publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options)})).toJSON()"""
CREATE = """async (options) => (await navigator.credentials.create(
    {publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(options)})).toJSON()"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, empty_history):
    """A ticket waits for each of four hosts."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = write_config(tmp_path_factory.mktemp("site"), more=SETTINGS.format(port=port))
    config = load(path, Config)
    shutil.copytree(empty_history, config.data_dir, symlinks=True)
    with pytest.MonkeyPatch.context() as patch:
        for name, secret in SECRETS.items():
            patch.setenv(name, secret)
        with (
            machine_of(config) as (machine, backend),
            api.serve(backend) as url,
            httpx.Client(base_url=f"{url}/api/v1", headers=OPERATOR, timeout=30) as client,
        ):
            machine.feed([worn(host, now_ms(), 4) for host in ("n01", "n02", "n03", ORDERS)])
            eventually(lambda: len(backend.supervisor.report().seen.hours) == 4)
            backend.supervisor.turn()
            eventually(lambda: len(backend.supervisor.report().record.proposals) == 4)
            ids = {each.target.removeprefix("host/"): each.id for each in connect(config).actions()}
            yield SimpleNamespace(path=path, config=config, client=client, ids=ids, backend=backend)


@pytest.fixture
def visitor(site, open_page, capsys):
    """The page as `ops` sees it, with an empty authenticator. Passkeys go when the test ends."""

    def supervisor(*arguments):
        assert cli.main(["supervisor", *arguments, "--config", str(site.path)]) == 0
        return capsys.readouterr().out.strip()

    login = {"username": "anyone", "password": SECRETS["OPS_TOKEN"]}
    page = open_page(site.config.passkeys.origin, http_credentials=login)
    cdp = page.context.new_cdp_session(page)
    cdp.send("WebAuthn.enable")
    verifying = {"hasUserVerification": True, "isUserVerified": True}
    cdp.send(
        "WebAuthn.addVirtualAuthenticator", {"options": {"protocol": "ctap2", "transport": "usb"} | verifying}
    )
    page.goto("/supervisor")
    yield SimpleNamespace(page=page, supervisor=supervisor)
    for each in site.backend.passkeys.of("ops"):
        supervisor("revoke", each.id)


def state(site, host):
    return next(each.state for each in connect(site.config).actions() if each.id == site.ids[host])


def register(site, visitor):
    code = {"code": visitor.supervisor("invite", "ops")}
    options = site.client.post("/passkeys/challenge", json=code).json()["options"]
    request = code | {"credential": visitor.page.evaluate(CREATE, options)}
    return site.client.post("/passkeys", json=request).raise_for_status().json()["id"], request


def test_a_person_registers_a_passkey_and_approves_and_rejects_with_it(site, visitor):
    page, dialog = visitor.page, visitor.page.get_by_role("dialog")
    expect(region(page, "Hosts at risk").get_by_role("row").filter(has_text=ORDERS)).to_contain_text(
        "4 bursts of hardware Xids: 94"
    )
    expect(page.locator(".stats")).to_contain_text("the goal of 99 %")
    assert page.locator("main b").count() == 0
    page.get_by_role("button", name="Register a passkey").click()
    dialog.get_by_label("Invitation code").fill(visitor.supervisor("invite", "ops"))
    dialog.get_by_role("button", name="Register").click()
    expect(page.get_by_text("You have 1 passkey")).to_be_visible()

    def proposal(host):
        return region(page, "Proposals").locator(f"li[data-key='{site.ids[host]}']")

    proposal("n01").get_by_role("button", name="Approve").click()
    dialog.get_by_role("button", name="Approve").click()
    expect(dialog).to_be_hidden()
    proposal(ORDERS).get_by_role("button", name="Reject").click()
    dialog.get_by_role("button", name="Reject").click()
    expect(dialog.locator("input:invalid")).to_be_visible()
    dialog.get_by_label("Reason").fill("no such host")
    dialog.get_by_role("button", name="Reject").click()
    rows = region(page, "Feedback").locator("tbody tr")
    expect(rows).to_have_text([re.compile(r"Rejected.*\(passkey \w+\)no such host"), re.compile("n01Done")])
    expect(region(page, "Hosts at risk").locator("tbody tr").last).to_contain_text("counts half")
    assert [state(site, host) for host in ("n01", ORDERS, "n02")] == ["done", "rejected", "proposed"]


def test_an_assertion_is_good_once_for_its_own_caller_proposal_verdict_and_note(site, visitor, monkeypatch):
    client, (id, _) = site.client, register(site, visitor)

    def challenge(verb="approve", host="n02"):
        asked = client.post(f"/actions/{site.ids[host]}/challenge", json={"verb": verb, "note": "ok"})
        return asked.json()["options"]

    def answer(passkey, verb="approve", host="n02", note="ok", who=OPERATOR):
        body = {"note": note, "passkey": passkey}
        return client.post(f"/actions/{site.ids[host]}/{verb}", json=body, headers=who).status_code

    def signed(**changes):
        return visitor.page.evaluate(SIGN, challenge() | changes)

    paths = client.get(f"{client.base_url.join('/openapi.json')}").json()["paths"]
    verbs = {path.split("/")[-1] for path, its in paths.items() if "/actions/" in path and "post" in its}
    assert {verb: answer(None, verb) for verb in verbs - {"challenge"}} == dict.fromkeys(
        ("approve", "reject", "applied", "undo"), 403
    )
    challenge(host="n03"), challenge("reject")  # so that each has an open challenge of its own
    for changes in ({"host": "n03"}, {"verb": "reject"}, {"note": "other"}, {"who": OTHER_OPERATOR}):
        assert answer(signed(), **changes) == 403, changes
    good = signed()
    other_signature = {"signature": signed()["response"]["signature"]}
    assert answer(good) == 403  # A newer challenge has taken its place.
    for broken in ({}, {"id": good["id"]}, {"id": good["id"], "response": [1]}):
        challenge()
        assert answer(broken) == 403
    good = signed()
    assert answer(good | {"response": good["response"] | other_signature}) == 403
    assert answer(good) == 403  # The failed try has used its challenge up.
    with monkeypatch.context() as patch:
        patch.setattr(passkeys, "CHALLENGE_MS", 0)
        options = challenge()
    assert answer(visitor.page.evaluate(SIGN, options | {"timeout": 60_000})) == 403
    assert {state(site, "n02"), state(site, "n03")} == {"proposed"}

    good = signed()
    assert (answer(good), answer(good)) == (202, 403)
    challenge()
    assert answer(good) == 403  # Nor does it answer a new challenge.
    eventually(lambda: state(site, "n02") == "done")
    pending = visitor.page.evaluate(SIGN, challenge(host="n03"))
    assert id in visitor.supervisor("passkeys")
    visitor.supervisor("revoke", id)
    assert answer(pending, host="n03") == 403


def test_registering_takes_an_unused_invitation_for_the_token_and_a_backup_keeps_it(site, visitor, tmp_path):
    def begin(code, who=OPERATOR):
        return site.client.post("/passkeys/challenge", json={"code": code}, headers=who).status_code

    code = visitor.supervisor("invite", "ops")
    assert (begin("0" * 32), begin(code, OTHER_OPERATOR), begin(code)) == (403, 403, 200)
    late = passkeys.Passkeys(
        site.config.data_dir, "http://localhost", lambda: now_ms() + passkeys.INVITATION_MS
    )
    with pytest.raises(passkeys.NotProvenError, match="no open invitation"):
        late.begin_registration("ops", code)
    id, request = register(site, visitor)
    assert (begin(request["code"]), site.client.post("/passkeys", json=request).status_code) == (403, 403)

    assert cli.main(["backup", str(tmp_path / "backup.tar"), "--config", str(site.path)]) == 0
    assert cli.main(["restore", str(tmp_path / "backup.tar"), "--data-dir", str(tmp_path / "data")]) == 0
    restored = passkeys.Passkeys(tmp_path / "data", site.config.passkeys.origin)
    assert [each.id for each in restored.of("ops")] == [id]
