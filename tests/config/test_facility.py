import pytest

from racksense.config import Config
from racksense.config.loading import validate
from racksense.errors import InputError

SECRET = {"env": "SECRET"}
PDU = {"name": "a", "address": "pdu-a", "community": SECRET}
USER = {"name": "u", "auth_password": SECRET}
BMC = {"name": "b", "url": "https://bmc"}


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ({"pdu": [PDU | {"user": USER}]}, "either community"),
        ({"pdu": [PDU | {"community": "public"}]}, "a secret is not written here"),
        ({"pdu": [PDU | {"community": None, "user": USER | {"privacy": "aes"}}]}, "needs privacy_password"),
        ({"pdu": [PDU | {"address": "pdu-a:99999"}]}, "HOST or HOST:PORT"),
        ({"pdu": [PDU], "redfish": [BMC | {"name": "a"}]}, "have the name 'a'"),
        ({"traps": {}}, "there are none"),
        ({"pdu": [PDU], "traps": {"listen": "localhost"}}, "an IP address"),
        ({"redfish": [BMC | {"url": "https://bmc/login"}]}, "with no path"),
        ({"redfish": [BMC | {"username": "u"}]}, "go together"),
        ({"redfish": [BMC | {"auth": "session"}]}, "needs username"),
        ({"redfish": [BMC | {"url": "http://bmc", "ca_file": "ca.pem"}]}, "need an https"),
    ],
)
def test_mistakes_are_named(agent, cause):
    with pytest.raises(InputError, match=cause):
        validate({"agent": agent}, Config, "racksense.toml")


def test_traps_are_off_until_asked_for_and_then_on_loopback():
    assert validate({"agent": {"pdu": [PDU]}}, Config, "").agent.traps is None
    assert validate({"agent": {"pdu": [PDU], "traps": {}}}, Config, "").agent.traps.listen == "127.0.0.1:162"
