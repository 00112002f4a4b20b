"""Every client against a real broker that wants TLS, a client certificate, SASL and the manual's ACLs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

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
from racksense.schemas.telemetry import GpuSample, Reading, Telemetry
from racksense.schemas.topics import STATUS
from racksense.times import now_ms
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


def test_admin_producer_worker_and_consumer_all_connect(secured, tmp_path):
    server, agent = (load(secured(user), Config).kafka for user in ("server", "agent"))
    Admin(server).ensure_topics()
    sender = Sender(agent)
    gpus = [GpuSample("A", 0, utilization_percent=95.0)]
    sender.send(Telemetry("live", "c1", "n01", 1, 1, [Reading(now_ms(), gpus)], 60_000))
    sender.flush()
    log = tmp_path / "worker.log"
    with log.open("w") as file, running("worker", "--verbose", "--config", secured(), stderr=file) as worker:
        eventually(lambda: worker.poll() is not None or topic_records(server, STATUS))
        assert worker.poll() is None, log.read_text()
    (status,) = topic_records(server, STATUS)
    assert (status.gpu, status.status) == ("A", "active")
    assert "hunter2" not in log.read_text()
    with pytest.raises(RacksenseError, match="uthorization failed"):
        sender.send(status)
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
