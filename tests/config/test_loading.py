import re
from pathlib import Path

import pytest

from racksense.config import Config
from racksense.config.kafka import KafkaConfig
from racksense.config.loading import MAX_FILE_BYTES, load
from racksense.config.section import Secret
from racksense.errors import InputError

SASL = '[kafka.sasl]\nmechanism = "PLAIN"\nusername = "u"\n'
REGISTRY = "[kafka.schema_registry]\n"


@pytest.fixture
def loaded(tmp_path):
    def loaded(content):
        path = tmp_path / "racksense.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, Config)

    return loaded


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_however_an_editor_saved_it(loaded, tmp_path, encoding, newline):
    text = 'data_dir = "données" # 65 °C\n[kafka]\nbrokers = "a:1, [::1]:2"\n'
    config = loaded(text.replace("\n", newline).encode(encoding))
    assert (config.data_dir, config.kafka.brokers) == (tmp_path / "données", ["a:1", "[::1]:2"])


@pytest.mark.parametrize(("folder", "encoding"), [("計測データ", "shift_jis"), ("данные стойки", "cp1251")])
def test_in_another_script(loaded, tmp_path, folder, encoding):
    assert loaded(f'data_dir = "{folder}"\n'.encode(encoding)).data_dir == tmp_path / folder


MISTAKES = [
    ("version = 2", "version: should be 1"),
    ("[kafak]", "kafak is not a known key. Did you mean kafka? Allowed: version, data_dir"),
    ('[kafka]\npassword = "hunter2"', "kafka.password is not a known key. Allowed: brokers,"),
    ("[kafka]\ntls = true", "kafka.tls should be a table with these keys: ca_file,"),
    ("[kafka]\ndetector_partitions = 0", "kafka.detector_partitions: should be greater than or equal to 1"),
    ("[kafka]\ndetector_partitions = true", "kafka.detector_partitions: should be a valid integer"),
    ('[kafka]\ntopic_prefix = "a b"', "kafka.topic_prefix: String should match pattern '^[A-Za-z0-9._-]"),
    ('[kafka]\nbrokers = ["host"]', "kafka.brokers: each broker must be HOST:PORT"),
    ('[kafka]\nbrokers = ["u:hunter2@host:9092"]', "kafka.brokers: each broker must be HOST:PORT"),
    ('[kafka.tls]\nkey_file = "k"', "kafka.tls: certificate_file and key_file go together"),
    ('[kafka.sasl]\nmechanism = "hunter2"', "mechanism: should be 'PLAIN', 'SCRAM-SHA-256' or"),
    (SASL, "kafka.sasl.password is required"),
    ('[kafka.sasl]\nusername = ""', "kafka.sasl.username: String should have at least 1 character"),
    (SASL + 'password = "hunter2"', 'kafka.sasl.password: a secret is not written here; use { env = "'),
    (SASL + 'password = { value = "hunter2" }', "password.value is not a known key. Allowed: env, file"),
    (SASL + 'password = { env = "hunter2!" }', "kafka.sasl.password: env is the name of a variable"),
    (SASL + "password = {}", "give either env or file"),
    (SASL + "password = hunter2", "not valid TOML: Invalid value (at line 4"),
    (REGISTRY + 'url = "https://u:hunter2@host"', "url: must not hold a user name or password"),
    (REGISTRY + 'url = "https://u:hunter2/x@host"', "url: must look like https://HOST"),
    (REGISTRY + 'url = "https://host"\npassword = { env = "A" }', "password needs username"),
    ('data_dir = "~no-such-user/data"', "data_dir: the path starts with ~"),
    ('data_dir = "a\\u0000"', "data_dir: a path can't hold"),
    ("version = " + "1" * 5000, "not valid TOML"),
    ("version = " + "[" * 5000, "nested too deeply"),
    (b"\x81\x8d", "not valid TOML"),
    (b"#" * (MAX_FILE_BYTES + 1), "larger than 4 MiB"),
]


@pytest.mark.parametrize(("content", "complaint"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_and_no_secret_repeated(loaded, content, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)) as raised:
        loaded(content)
    assert "racksense.toml" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml: No such file"):
        load(tmp_path / "absent.toml", Config)


def test_secrets_are_read_only_when_needed(loaded, tmp_path, monkeypatch):
    config = loaded(SASL + 'password = { file = "password" }')
    (tmp_path / "password").write_bytes(" hunter2\r\n".encode("utf-8-sig"))
    assert config.kafka.sasl.password.reveal() == " hunter2"
    assert "hunter2" not in repr(config)
    secret = Secret(env="RACKSENSE_TEST_SECRET")
    with pytest.raises(InputError, match="RACKSENSE_TEST_SECRET should hold a secret"):
        secret.reveal()
    monkeypatch.setenv("RACKSENSE_TEST_SECRET", "hunter2")
    assert secret.reveal() == "hunter2"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\n", "empty"), (b"hunter2\xff", "not UTF-8"), (b"x" * 70_000, "64 KiB")],
    ids=range(4),
)
def test_an_unusable_secret_file(tmp_path, content, cause):
    if content:
        (tmp_path / "secret").write_bytes(content)
    with pytest.raises(InputError, match=cause) as raised:
        Secret(file=tmp_path / "secret").reveal()
    assert "hunter2" not in str(raised.value)


def test_the_manual_has_a_valid_example_and_every_kafka_key(loaded):
    manual = (Path(__file__).parents[2] / "docs/reference/topics.md").read_text()
    (example,) = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    kafka = loaded(example).kafka
    keys = (Path(__file__).parents[2] / "docs/reference/config.md").read_text()
    for key in KafkaConfig.model_fields:
        inner = getattr(type(getattr(kafka, key)), "model_fields", None)
        table = keys.split(f"## `[kafka.{key}]`" if inner else "## `[kafka]`")[1].split("## ")[0]
        assert [name for name in inner or [key] if f"| `{name}` |" not in table] == []


def test_the_key_of_the_sentence_model_is_ignored_with_a_warning(loaded, caplog):
    assert loaded(b'[assistant]\nembedding_folder = "m"').assistant == Config().assistant
    assert "Delete that line" in caplog.text
