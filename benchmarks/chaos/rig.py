"""One installation: two workers and a spare, history, tickets, the ServiceNow stand-in and their config."""

import json
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from confluent_kafka import TopicPartition

from benchmarks.chaos.disk import SizeLimit, SmallDisk, history_disk
from benchmarks.chaos.roles import Role, wait_until
from infra.kafka.broker import Broker
from racksense import local_socket
from racksense.config.kafka import KafkaConfig
from racksense.errors import RacksenseError
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_consumer
from racksense.kafka.reading import Reader
from racksense.schemas import topics
from racksense.services.history import TOPICS as HISTORY_TOPICS
from racksense.sinks.servicenow.standin import StandIn

WORKERS = ("worker-1", "worker-2")
SPARE_WORKER = "worker-3"
AGENT_HOST = "real"
SESSION_SECONDS = 6
SETTLE_SECONDS = 5
PATIENCE_SECONDS = 120


class Rig:
    def __init__(
        self,
        folder: Path,
        kafka: KafkaConfig,
        standin: StandIn,
        disk: SmallDisk | SizeLimit,
        broker: Broker | None,
    ) -> None:
        self.kafka, self.standin, self.disk, self.broker = kafka, standin, disk, broker
        self.data_dir = folder / "data"
        self.config = folder / "racksense.toml"
        self.roles = {
            name: Role(name, self.config) for name in (*WORKERS, SPARE_WORKER, "history", "tickets")
        }
        (folder / "secret").write_text(standin.client_secret)

    def configure(self, rules: Mapping[str, object], group: str = "GPU Operations") -> None:
        """Takes effect as each role next starts."""
        settings = {
            "data_dir": "data",
            "kafka": self.kafka.model_dump(exclude_none=True) | {"session_timeout_seconds": SESSION_SECONDS},
            "rules": rules,
            "history": {"batch_seconds": 1},
            "api": {"port": 0},
            "agent": {"host": AGENT_HOST, "cluster": "agents", "interval_seconds": 0.5, "kernel_log": False},
            "servicenow": {
                "url": self.standin.url,
                "oauth": {"client_id": self.standin.client_id, "client_secret": {"file": "secret"}},
                "assignment_group": group,
                "deliver": [{}],
                # Every incident is owed a ticket of its own, so that a missing one is always a loss.
                "storm": {"tickets": 10_000},
                "timeout_seconds": 5,
                "settle_seconds": SETTLE_SECONDS,
                "check_seconds": 3,
            },
        }
        draft = self.config.with_suffix(".new")
        draft.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()))
        draft.replace(self.config)

    def start(self) -> None:
        Admin(self.kafka).ensure_topics()
        roles = [role for name, role in self.roles.items() if name != SPARE_WORKER]
        for role in roles:
            role.start()
        for role in roles:
            if not role.await_work(PATIENCE_SECONDS):
                raise RacksenseError(f"{role.name} did not start; see its log in {self.config.parent}")

    def stop(self, *names: str, how: signal.Signals = signal.SIGTERM) -> None:
        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(lambda name: self.roles[name].stop(how), names))

    def await_workers(self) -> bool:
        """Until they have acknowledged all the telemetry so far, and all the signals that came of it."""
        with closing(new_consumer(self.kafka, **{"group.id": self.kafka.topic_prefix + "workers"})) as group:

            def reach(ends: dict[tuple[str, int], int]) -> bool:
                places = [TopicPartition(*place) for place in ends]
                return wait_until(
                    lambda: all(at.offset >= ends[at.topic, at.partition] for at in group.committed(places)),
                    PATIENCE_SECONDS,
                )

            return reach(self._ends(topics.TELEMETRY)) and reach(self._ends(topics.SIGNALS))

    def await_history(self) -> bool:
        """Until its ledger has passed everything that the topics now hold."""
        ends = {place: end for topic in HISTORY_TOPICS for place, end in self._ends(topic).items()}
        query = (
            "SELECT splitByChar('@', name)[1], JSONExtractInt(value, 'next_offset')"
            " FROM ledger FINAL WHERE kind = 'stream'"
        )

        def has_all() -> bool:
            try:
                reached = dict(local_socket.ask(self.data_dir, "sql", {"query": query})["rows"])
            except RacksenseError:
                return False
            return all(reached.get(f"{name}/{number}", 0) >= end for (name, number), end in ends.items())

        return wait_until(has_all, PATIENCE_SECONDS, 0.5)

    def _ends(self, topic: topics.Topic) -> dict[tuple[str, int], int]:
        with Reader(self.kafka, topic) as reader:
            numbers = range(self.kafka.partitions(topic))
            return {(self.kafka.name(topic), number): reader.bounds(number)[1] for number in numbers}


@contextmanager
def open_rig(folder: Path, kafka: KafkaConfig, broker: Broker | None = None) -> Iterator[Rig]:
    """Without a `broker` of its own it is a guest on the machine, and mounts nothing."""
    done = threading.Event()

    def supervise() -> None:
        while not done.wait(0.5):
            for role in list(rig.roles.values()):
                role.revive()

    with ExitStack() as stack:
        disk = stack.enter_context(history_disk(folder / "data/history", may_mount=broker is not None))
        rig = Rig(folder, kafka, stack.enter_context(StandIn()), disk, broker)
        stack.callback(lambda: [role.close() for role in rig.roles.values()])
        stack.callback(done.set)
        threading.Thread(target=supervise, daemon=True).start()
        yield rig


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value)
