import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense import gnmi
from racksense.errors import InputError
from racksense.gnmi.paths import Element, parse_path, path_text
from tests.gnmi_server import GnmiServer

INTERVAL = "juniper:/configuration/forwarding-options/flowlet/inactivity-interval"
LEVELS = "/class-of-service/drop-profiles[name=a/b]/fill-level"


@pytest.fixture
def server(tmp_path):
    with GnmiServer(tmp_path, client_certificate=True) as server:
        yield server


def test_values_are_set_in_one_transaction(server):
    values = {INTERVAL: 64, LEVELS: [55, 90]}
    gnmi.set_values(server.config(), values)
    assert server.sets == [values]


def test_a_refused_set_names_the_cause(server):
    server.refused = {LEVELS}
    with pytest.raises(gnmi.RefusedError, match=r"switch leaf1 at .* refused .*unsupported path /class-of"):
        gnmi.set_values(server.config(), {INTERVAL: 64, LEVELS: [55, 90]})


def test_a_switch_that_hangs_times_out(server):
    server.frozen = True
    with pytest.raises(gnmi.GnmiError, match="did not answer in time"):
        gnmi.set_values(server.config(timeout_seconds=0.2), {INTERVAL: 64})


@pytest.mark.parametrize(("password", "cause"), [("hunter2", "accept the login"), ("hunter2é", "ASCII")])
def test_a_wrong_password_is_never_shown(server, monkeypatch, password, cause):
    monkeypatch.setenv("SWITCH_PASSWORD", password)
    with pytest.raises((gnmi.GnmiError, InputError), match=cause) as caught:
        gnmi.set_values(server.config(password={"env": "SWITCH_PASSWORD"}), {INTERVAL: 64})
    assert "hunter2" not in str(caught.value)


def test_both_certificates_are_checked(server, tmp_path):
    tls = server.config().tls.model_dump()
    trustme.CA().cert_pem.write_to_path(tmp_path / "other")
    for wrong in (
        {"ca_file": tmp_path / "other"},
        {"server_name": "other.test"},
        {"certificate_file": None, "key_file": None},
    ):
        with pytest.raises(gnmi.GnmiError, match="can't be reached"):
            gnmi.set_values(server.config(tls=tls | wrong), {INTERVAL: 1})
    gnmi.set_values(server.config(tls=tls | {"server_name": "switch.test"}), {INTERVAL: 2})
    assert server.sets == [{INTERVAL: 2}]


@pytest.mark.parametrize(
    ("key", "file", "cause"),
    [("ca_file", "no", "can't read"), ("ca_file", "password", "PEM"), ("key_file", "ca_file", "key of")],
)
def test_an_unusable_file_is_named(server, tmp_path, key, file, cause):
    with pytest.raises(InputError, match=cause):
        gnmi.Connection(server.config(tls=server.config().tls.model_dump() | {key: tmp_path / file}))


@pytest.mark.parametrize("text", ["", "a/b", "/a//b", "/a[b]", "/a[b=c", "/a[b=c]d", "/a" * 33])
def test_a_bad_path_is_refused(text):
    with pytest.raises(InputError, match="not a gNMI path"):
        parse_path(text)


names = st.text("abc-", min_size=1)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.builds(Element, names, st.dictionaries(names, st.text("a/[]\\=: \n"))), max_size=5))
def test_a_path_survives_its_text_form(elements):
    assert parse_path(path_text(tuple(elements))) == ("", tuple(elements))
