import ssl
import subprocess

import pytest

from racksense.sinks.servicenow.standin import StandIn
from tests.sinks.servicenow.world import World


@pytest.fixture
def world(tmp_path):
    with World(tmp_path) as world:
        yield world


@pytest.fixture
def https(tmp_path):
    """A stand-in that speaks HTTPS, and the file of its self-signed certificate."""
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with StandIn(tls=tls) as standin:
        yield standin, certificate
