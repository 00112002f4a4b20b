"""Making commands, and getting them decided wherever the pipeline runs."""

import getpass
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from racksense import local_socket
from racksense.config import Config
from racksense.errors import RacksenseError
from racksense.inventory.loading import load_inventory
from racksense.inventory.packing import pack
from racksense.kafka.admin import Admin
from racksense.kafka.commanding import submit
from racksense.schemas.control import Command, Decision
from racksense.times import now_ms


def new_command(
    verb: str, target: str = "", value: str = "", note: str = "", key: str | None = None
) -> Command:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "unknown"
    return Command(key or uuid.uuid4().hex, now_ms(), user, verb, target, value, note)


def policy(config: Config) -> list[tuple[str, str]]:
    """Verbs and values. A config that names no inventory leaves the one in force alone."""
    parts = pack(load_inventory(config.inventory)) if config.inventory else []
    return [("rules", config.rules.to_json()), *(("inventory", part) for part in parts)]


def policy_commands(config: Config) -> list[Command]:
    """What puts this config's rules and inventory into force."""
    return [new_command(verb, value=value) for verb, value in policy(config)]


def decide(config: Config, commands: Sequence[Command], timeout_seconds: float) -> list[Decision]:
    if config.kafka.brokers:
        Admin(config.kafka).ensure_topics()
        return submit(config.kafka, commands, timeout_seconds)
    answers = [
        answer
        for batch in _requests(commands)
        for answer in ask_machine(config, "decide", {"commands": msgspec.to_builtins(batch)})
    ]
    return msgspec.convert(answers, list[Decision])


def ask_machine(config: Config, name: str, request: dict[str, object]) -> Any:
    try:
        return local_socket.ask(config.data_dir, name, request)
    except local_socket.NobodyListensError:
        raise RacksenseError(
            f"no `racksense run` is using {config.data_dir}. "
            "Give its --data-dir or --config, or --kafka for a fleet"
        ) from None


def _requests(commands: Sequence[Command]) -> Iterator[list[Command]]:
    """A large inventory does not fit into one request."""
    batch: list[Command] = []
    size_bytes = 0
    for command in commands:
        batch.append(command)
        size_bytes += len(msgspec.json.encode(command))
        if size_bytes > local_socket.MAX_REQUEST_BYTES // 2:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch
