import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.producers.collectors.pdus.agents import (
    AUTH_PASSWORD,
    ENGINE_ID,
    MADE_UP,
    PRIVACY_PASSWORD,
    free_port,
)


@pytest.fixture(scope="session")
def snmpsim(samples, tmp_path_factory):
    """The address of one process that serves every walk, each under its file's name."""
    folder = tmp_path_factory.mktemp("snmpsim")
    (data := folder / "data").mkdir()
    for walk in (samples / "snmp").glob("*.snmprec"):
        (data / walk.name).write_bytes(walk.read_bytes())
    for name, cells in MADE_UP.items():
        ordered = sorted(cells.items(), key=lambda cell: [int(part) for part in cell[0].split(".")])
        lines = [f"{oid}|{6 if isinstance(value, str) else 2}|{value}\n" for oid, value in ordered]
        (data / f"{name}.snmprec").write_text("".join(lines))
    port = free_port()
    command = [
        Path(sys.executable).with_name("snmpsim-command-responder"),
        *(f"--cache-dir={folder}", "--log-level=error", f"--v3-engine-id={ENGINE_ID}", f"--data-dir={data}"),
        *("--v3-user=monitor", f"--v3-auth-key={AUTH_PASSWORD}", "--v3-auth-proto=SHA256"),
        *(f"--v3-priv-key={PRIVACY_PASSWORD}", "--v3-priv-proto=AES"),
        f"--agent-udpv4-endpoint=127.0.0.1:{port}",
    ]
    environment = os.environ | {"SNMPSIM_ALLOW_ROOT": "true", "TMPDIR": str(folder)}
    with subprocess.Popen(command, env=environment) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_listening(port):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def is_listening(port):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.settimeout(0.2)
        probe.connect(("127.0.0.1", port))
        probe.send(b"\0")
        try:
            probe.recv(1)
        except ConnectionRefusedError:
            return False
        except TimeoutError:
            pass
    return True
