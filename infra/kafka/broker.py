"""A single Apache Kafka broker on loopback, for development and tests. Needs Java 17 and Maven."""

import argparse
import hashlib
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
HOME = POM.parents[2] / ".kafka"


class KafkaUnavailableError(Exception):
    pass


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch_jars() -> Path:
    jars = HOME / f"jars-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    for program in ("java",) if jars.exists() else ("java", "mvn"):
        if shutil.which(program) is None:
            raise KafkaUnavailableError(f"a local Kafka needs Java 17 and Maven, and {program} is missing")
    if not jars.exists():
        HOME.mkdir(exist_ok=True)
        partial = tempfile.mkdtemp(dir=HOME)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        maven = subprocess.run(["mvn", "-q", "-B", "-f", POM, *goal], capture_output=True, text=True)
        if maven.returncode:
            raise KafkaUnavailableError(f"Maven could not fetch Kafka:\n{maven.stdout[-2000:]}")
        try:
            Path(partial).rename(jars)
        except OSError:  # Another process fetched them meanwhile.
            shutil.rmtree(partial)
    return jars


class Broker:
    """Its data stays in the folder, so it can be stopped and started again."""

    def __init__(self, folder: Path, port: int = 0, settings: dict[str, str] | None = None) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._folder = folder
        self._settings = settings or {}

    def start(self) -> None:
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", f"{fetch_jars()}/*"]
        properties = self._write_properties()
        log_path = self._folder / "broker.log"
        with log_path.open("ab") as log:
            if not (self._folder / "data/meta.properties").exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", "cmFja3NlbnNlLWRldi0wMQ", "-c", properties]
                subprocess.run([*java, *tool], stdout=log, stderr=log, check=False)
            already_logged = log_path.stat().st_size
            self.process = subprocess.Popen([*java, "kafka.Kafka", properties], stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while b"Kafka Server started" not in log_path.read_bytes()[already_logged:]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise KafkaUnavailableError(f"Kafka did not start on {self.address}; see {log_path}")
            time.sleep(0.2)

    def stop(self) -> None:
        if self.process is not None:
            self.process.terminate()
            try:
                self.process.wait(30)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def _write_properties(self) -> Path:
        controller = f"127.0.0.1:{free_port()}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
            "log.dirs": str(self._folder / "data"),
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": "1",
            "offsets.topic.num.partitions": "1",
            # Few, for a machine of few cores: each hand-over between threads costs more than a request.
            "num.network.threads": "1",
            "num.io.threads": "2",
            "group.initial.rebalance.delay.ms": "0",
        } | self._settings
        listeners = [f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}", settings.get("listeners")]
        settings["listeners"] = ",".join(filter(None, listeners))
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    broker = Broker(HOME / "broker", parser.parse_args().port)
    try:
        broker.start()
        print(f"Kafka listens on {broker.address} and keeps its data in {HOME}. Ctrl-C stops it.", flush=True)
        broker.process.wait()
    except KafkaUnavailableError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        broker.stop()


if __name__ == "__main__":
    main()
