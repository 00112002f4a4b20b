"""The Ed25519 keys of an audit log, as PEM."""

import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from racksense.errors import InputError

SIGNING_KEY_FILE = "signing-key.pem"
PUBLIC_KEY_FILE = "public-key.pem"

_MAX_KEY_BYTES = 4096


def signing_key(folder: Path, pem: str | None) -> Ed25519PrivateKey:
    """The given one, or else the folder's own, which is made at first use."""
    path, key = folder / SIGNING_KEY_FILE, None
    if pem is None and not path.exists():
        made = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_whole(path, made, 0o600)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = serialization.load_pem_private_key(_read(path) if pem is None else pem.encode(), None)
    if not isinstance(key, Ed25519PrivateKey):
        place = path if pem is None else "audit.signing_key"
        raise InputError(f"{place} is not an unencrypted Ed25519 private key in PEM")
    return key


def write_public_key(path: Path, key: Ed25519PublicKey) -> None:
    pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    write_whole(path, pem)


def read_public_key(path: Path) -> Ed25519PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_public_key(_read(path)), Ed25519PublicKey):
            return key
    raise InputError(f"{path} is not an Ed25519 public key in PEM")


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    """After a crash the file is the old one or the new one."""
    draft = path.with_suffix(".new")
    draft.touch(mode)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_KEY_BYTES)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
