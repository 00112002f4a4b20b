"""Every client against a real broker that wants TLS, a client certificate, SASL and the manual's ACLs."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from infra.kafka.broker import free_port
from racksense.config import Config
from racksense.config.loading import load
from racksense.errors import RacksenseError
from racksense.kafka.admin import Admin
from racksense.kafka.sending import Sender
from racksense.local_socket import NobodyListensError, ask
from racksense.schemas.topics import STATUS
from tests.fake_nvml import FakeNvml
from tests.processes import eventually, racksense, running, topic_records

SECRETS = {"password": "sasl-hunter2", "key-password": "key-hunter2", "wrong": "wrong-hunter2"}


def make_certificates(folder):
    def issue(name, *options):
        request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", "2"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(["openssl", *request, *files, *options], cwd=folder, check=True, capture_output=True)

    for authority in ("ca", "other-ca"):
        issue(authority, "-nodes", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("broker", "-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", "-passout", "file:key-password", *signed)
    (folder / "keystore.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )


def admit_users(address):
    client = AdminClient({"bootstrap.servers": address})
    grants = [
        ("agent", "topic", "racksense.telemetry", "literal", "write"),
        ("server", "group", "racksense.", "prefixed", "read"),
        *(
            ("server", "topic", "racksense.", "prefixed", operation)
            for operation in ("read", "write", "describe_configs", "create")
        ),
    ]
    acls = [AclBinding(*resource, f"User:{user}", "*", verb, "allow") for user, *resource, verb in grants]
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    user = UserScramCredentialUpsertion("server", scram, SECRETS["password"].encode())
    for answers in (client.alter_user_scram_credentials([user]), client.create_acls(acls)):
        for answer in answers.values():
            answer.result(30)


@pytest.fixture(scope="module")
def secured(start_broker, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("secured"), f"127.0.0.1:{free_port()}"
    for name, secret in SECRETS.items():
        (folder / name).write_text(secret)
    make_certificates(folder)
    listener, modules = "listener.name.sasl_ssl", "org.apache.kafka.common.security"
    broker = start_broker(
        settings={
            "listeners": f"SASL_SSL://{address}",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            f"{listener}.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required "
            f'user_agent="{SECRETS["password"]}";',
            f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            f"{listener}.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",  # the plaintext listeners
        }
    )
    admit_users(broker.address)

    def config(user="server", password="password", ca="ca.pem", key_password="key-password", prefix=""):
        path = folder / f"{user}-{password}-{ca}-{key_password}-{prefix}.toml"
        path.write_text(f"""[kafka]
            brokers = ["{address}"]
            topic_prefix = "{prefix}racksense."
            detector_partitions = 1
            correlator_partitions = 1
            [kafka.tls]
            ca_file = "{ca}"
            certificate_file = "client.pem"
            key_file = "client.key"
            key_password = {{ file = "{key_password}" }}
            [kafka.sasl]
            mechanism = "{"PLAIN" if user == "agent" else "SCRAM-SHA-512"}"
            username = "{user}"
            password = {{ file = "{password}" }}
            """)
        return path

    yield config
    broker.process.kill()


def test_every_role_works_with_only_the_manuals_rights(secured, tmp_path):
    """One GPU's fault, from an agent to the history and the ticket ledger."""
    server = load(secured(), Config).kafka
    Admin(server).ensure_topics()
    nvml = FakeNvml(tmp_path, gpus=1)
    nvml.gpus[0].ecc_dbe_volatile = 1
    agent = secured("agent").with_name("agent.toml")
    agent.write_text(secured("agent").read_text() + '[agent]\nhost = "n02"\ninterval_seconds = 0.5\n')
    data, actuator_port = ["--data-dir", tmp_path / "data"], free_port()
    lines = {
        "agent": ["--config", agent, *data],
        "worker": ["--config", secured()],
        "history": ["--config", secured(), *data, "--port", 0],
        "tickets": ["--config", secured(), *data],
        "actuator": ["--config", secured(), *data, "--metrics-port", actuator_port],
    }

    def incidents_in_history():
        with suppress(NobodyListensError):
            return ask(tmp_path / "data", "sql", {"query": "SELECT id FROM incidents WHERE host = 'n02'"})[
                "rows"
            ]

    def actuator_has_read_its_topic():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{actuator_port}/healthz").is_success

    with (tmp_path / "log").open("a") as log, ExitStack() as stack:
        for role, line in lines.items():
            stack.enter_context(running(role, "--verbose", *line, stderr=log, env=nvml.env))
        ((incident,),) = eventually(incidents_in_history)
        eventually(lambda: incident in racksense("tickets", "--list", *data).stdout)
        eventually(actuator_has_read_its_topic)
        racksense("acknowledge", incident, "--config", secured())
    assert not re.search("hunter2|uthorization failed", (tmp_path / "log").read_text())
    sender = Sender(load(agent, Config).kafka)
    with pytest.raises(RacksenseError, match="uthorization failed"):
        sender.send(topic_records(server, STATUS)[0])
        sender.flush()


def test_each_mistake_gets_its_cause_and_no_secret(secured):
    mistakes = [
        (secured(password="wrong"), 1, "Authentication failed"),
        (secured("agent", password="wrong"), 1, "Invalid username or password"),
        (secured(ca="other-ca.pem"), 1, "certificate verify failed"),
        (secured(ca="absent.pem"), 2, "kafka.tls.ca_file must be"),
        (secured(key_password="wrong"), 2, "key_password must open it"),
        (secured(prefix="other."), 1, "Authorization failed"),
    ]

    def complaint(config, status, _):
        return racksense("topics", "--verbose", "--config", config, status=status).stderr

    with ThreadPoolExecutor(len(mistakes)) as pool:  # They mostly wait.
        for text, (*_, cause) in zip(
            pool.map(complaint, *zip(*mistakes, strict=True)), mistakes, strict=True
        ):
            assert cause in text
            assert len(text.splitlines()) == 1
            assert "hunter2" not in text
