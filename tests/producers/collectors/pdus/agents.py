"""Credentials for snmpsim, and made-up walks for the states that no public one shows."""

import socket

from racksense.config.facility import PduConfig

ENGINE_ID = "8000000001020304"
AUTH_PASSWORD, PRIVACY_PASSWORD = "auth-password", "privacy-password"


def walk(root, cells, object_id=None):
    under_root = {f"1.3.6.1.4.1.{root}.{oid}": value for oid, value in cells.items()}
    return {"1.3.6.1.2.1.1.2.0": f"1.3.6.1.4.1.{object_id or root}", **under_root}


# fmt: off
MADE_UP = {
    "apc-banks": walk("318.1.1.26", {
        "4.3.1.5.1": 100, "4.3.1.5.2": -1, "8.3.1.5.1": 123, "8.3.1.5.2": -1,
        "8.2.1.5.1": 20, "8.2.1.5.2": 20,
        "10.2.2.1.6.1": 2, "10.2.2.1.8.1": 245, "10.2.2.1.10.1": 41,
        "10.2.2.1.6.2": 3, "10.2.2.1.8.2": 600, "10.2.2.1.10.2": 90,
    }),
    "raritan-tripped": walk("13742.6", {
        "5.3.3.1.3.1.1.15": 0, "5.3.3.1.3.1.2.15": -1, "5.3.3.1.3.2.1.15": 1,
        "5.3.3.1.3.1.2.1": -1, "5.3.3.1.4.1.2.1": 0, "3.4.4.1.7.1.2.1": 3,
        "5.2.4.1.4.1.1.1.1": 812, "5.2.4.1.3.1.1.1.1": 4, "3.3.6.1.7.1.1.1.1": 2,
        "5.2.4.1.4.1.1.2.1": 9500, "5.2.4.1.3.1.1.2.1": 4, "3.3.6.1.7.1.1.2.1": 3,
        "5.5.3.1.4.1.1": 770, "5.5.3.1.3.1.1": 4, "3.6.3.1.2.1.1": 10,
        "3.6.3.1.16.1.1": 14, "3.6.3.1.17.1.1": 1,
        "5.5.3.1.4.1.2": 38, "5.5.3.1.3.1.2": 4, "3.6.3.1.2.1.2": 11, "3.6.3.1.17.1.2": 0,
    }),
    "sentry-tripped": walk("1718.4.1", {
        "6.3.1.1.1.1.1": 12, "7.3.1.2.1.1.1": 0, "6.3.1.1.1.1.2": 0, "7.3.1.2.1.1.2": 13,
        "7.3.1.2.1.2.1": 17, "7.3.1.3.1.2.1": 1850, "7.2.1.6.1.2.1": 20,
        "6.3.1.1.2.1.1": 10, "7.3.1.2.2.1.1": 8, "7.3.1.3.2.1.1": -1,
        "9.1.10.0": 1, "9.3.1.1.1.1": 950, "9.3.1.1.1.2": -410,
    }),
    "eaton-tripped": walk("534.6.6.7", {
        "5.1.1.5.0.1": 2, "5.1.1.5.0.2": 1, "5.1.1.5.1.1": 0, "3.4.1.2.0.1.1": 1, "3.4.1.4.0.1.1": -1,
        "5.4.1.3.0.2": 8250, "5.4.1.2.0.2": 16000, "5.5.1.3.0.2": 1800, "5.3.1.3.0.2": 229500,
        "1.2.1.9.0": 1, "7.1.1.3.0.1": 1, "7.1.1.4.0.1": 680, "7.2.1.3.0.1": 1, "7.2.1.4.0.1": 455,
        "1.2.1.9.1": 0, "7.1.1.3.1.1": 0, "7.1.1.4.1.1": 990,
    }),
    "rebadged": walk("318.1.1.26", {"6.3.1.5.1": 55}, object_id="3181"),
}
# fmt: on


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def pdu_config(folder, address, walk_name, version=2, password=AUTH_PASSWORD, **keys):
    def secret(text):
        (folder / text).write_text(text)
        return {"file": folder / text}

    if version == 2:
        keys["community"] = secret(walk_name)
    else:
        passwords = {"auth_password": secret(password), "privacy_password": secret(PRIVACY_PASSWORD)}
        keys["user"] = {"name": "monitor", "auth": "sha256", "context": walk_name, **passwords}
    return PduConfig(**{"name": "pdu", "address": address, "timeout_seconds": 10, **keys})
