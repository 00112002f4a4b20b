import hashlib
import json
import shutil
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
    load_pem_public_key,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from racksense.audit import AuditLog, BrokenLogError, read_entries, read_public_key
from racksense.cli import main
from racksense.errors import InputError, RacksenseError
from tests.sample_actions import action


def write(data_dir, count, key_pem=None, note="é\n"):
    with closing(AuditLog(data_dir / "audit", key_pem, lambda _: None)) as log:
        for number in range(count):
            log.append(number, "revision", action(revision=number, note=note + ',"signature":"'))
        return log.head


@pytest.fixture
def verify(tmp_path, capsys):
    def verify(*more):
        status = main(["audit", "verify", "--data-dir", str(tmp_path), *map(str, more)])
        return status, "".join(capsys.readouterr())

    return verify


def test_a_log_goes_on_after_a_restart_and_can_be_checked_without_racksense(tmp_path, verify):
    write(tmp_path, 2)
    head = write(tmp_path, 1)
    assert verify() == (0, f"entries intact: 3; the last has SHA-256 {head.sha256}\n")
    assert (tmp_path / "audit/signing-key.pem").stat().st_mode & 0o777 == 0o600
    key, previous = load_pem_public_key((tmp_path / "audit/public-key.pem").read_bytes()), ""
    for line in (tmp_path / "audit/log.jsonl").read_bytes().splitlines(keepends=True):
        entry = json.loads(line)
        key.verify(bytes.fromhex(entry["signature"]), line[: line.rindex(b',"signature"')] + b"}")
        assert (entry["version"], entry["previous"]) == (1, previous)
        previous = hashlib.sha256(line).hexdigest()


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda a, b, c: [a, b.replace(b"30-65", b"35-70"), c], "line 2 of .* was edited"),
        (lambda a, b, c: [a, c], "line 2 of .* holds entry 3"),
        (lambda a, b, c: [b, c], "line 1 of .* holds entry 2"),
        (lambda a, b, c: [a, c, b], "removed or reordered"),
        (lambda a, b, c: [a, b, c, c], "line 4 of .* holds entry 3"),
        (lambda a, b, c: [a, b], "has 2 of 3 entries"),
        (lambda a, b, c: [a, b, c[:-9]], "line 3 of .* was edited"),
        (lambda a, b, c: [], "has 0 of 3 entries"),
    ],
)
def test_tampering_is_found_and_stops_the_writer(tmp_path, verify, change, finding):
    write(tmp_path, 3)
    path = tmp_path / "audit/log.jsonl"
    path.write_bytes(b"".join(change(*path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(BrokenLogError, match=finding) as error:
        write(tmp_path, 1)
    assert verify() == (1, f"racksense: {error.value}\n")


def test_any_changed_byte_is_found(tmp_path):
    write(tmp_path, 2)
    folder = tmp_path / "audit"
    key, whole = read_public_key(folder / "public-key.pem"), (folder / "log.jsonl").read_bytes()

    @given(st.integers(0, len(whole) - 1), st.integers(1, 255))
    @settings(max_examples=150)
    def check(place, flip):
        (folder / "log.jsonl").write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
        with pytest.raises(BrokenLogError):
            list(read_entries(folder, key))

    check()


def test_a_crash_while_writing_is_not_damage(tmp_path, verify):
    write(tmp_path, 1)
    old_head = (tmp_path / "audit/head.json").read_bytes()
    write(tmp_path, 1)
    (tmp_path / "audit/head.json").write_bytes(old_head)
    with (tmp_path / "audit/log.jsonl").open("ab") as file:
        file.write(b'{"version":1,"num')
    assert verify()[0] == 0
    assert write(tmp_path, 1).entries == 3
    assert verify()[0] == 0


def test_an_older_copy_or_a_new_log_shows_only_against_what_was_kept_elsewhere(tmp_path, verify):
    write(tmp_path, 2)
    shutil.copytree(tmp_path / "audit", tmp_path / "older")
    kept = write(tmp_path, 1).sha256
    assert verify("--contains", kept)[0] == 0
    shutil.copytree(tmp_path / "older", tmp_path / "audit", dirs_exist_ok=True)
    assert (verify()[0], verify("--contains", kept)[0]) == (0, 1)
    shutil.rmtree(tmp_path / "audit")
    assert verify()[0] == 2
    write(tmp_path, 2)
    assert (verify()[0], verify("--public-key", tmp_path / "older/public-key.pem")[0]) == (0, 1)
    (tmp_path / "audit/head.json").unlink()
    assert "head.json is missing" in verify()[1]


def test_keys_and_writers(tmp_path, verify):
    write(tmp_path / "other", 0)
    write(tmp_path, 1, (tmp_path / "other/audit/signing-key.pem").read_text())
    assert not (tmp_path / "audit/signing-key.pem").exists()
    assert verify("--public-key", tmp_path / "other/audit/public-key.pem")[0] == 0
    assert verify("--public-key", tmp_path / "audit/head.json")[0] == 2
    with pytest.raises(InputError, match="not an unencrypted Ed25519") as error:
        write(tmp_path, 1, "hunter2")
    assert "hunter2" not in str(error.value)
    with (
        closing(AuditLog(tmp_path / "other/audit", None, print)),
        pytest.raises(RacksenseError, match="another"),
    ):
        write(tmp_path / "other", 1)


def test_keys_are_those_that_openssl_makes_and_reads(tmp_path):
    def pem(key):
        return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    key = Ed25519PrivateKey.generate()
    write(tmp_path / "given", 1, "\ufeffa note\n" + pem(key).replace("\n", "\r\n"))
    assert load_pem_public_key((tmp_path / "given/audit/public-key.pem").read_bytes()) == key.public_key()
    write(tmp_path / "made", 1)
    made = load_pem_private_key((tmp_path / "made/audit/signing-key.pem").read_bytes(), None)
    assert load_pem_public_key((tmp_path / "made/audit/public-key.pem").read_bytes()) == made.public_key()
    for wrong in (pem(X25519PrivateKey.generate()), pem(key).replace("MC4C", "MC4"), pem(key)[:-9]):
        with pytest.raises(InputError, match="not an unencrypted Ed25519"):
            write(tmp_path / "wrong", 1, wrong)
