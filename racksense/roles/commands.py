"""Making commands, and getting them decided wherever the pipeline runs."""

import getpass
import uuid
from collections.abc import Sequence

import msgspec

from racksense import local_socket
from racksense.config import Config
from racksense.errors import RacksenseError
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


def policy_commands(config: Config) -> list[Command]:
    """What puts this config's rules into force."""
    return [new_command("rules", value=config.rules.to_json())]


def decide(config: Config, commands: Sequence[Command], timeout_seconds: float) -> list[Decision]:
    if config.kafka.brokers:
        Admin(config.kafka).ensure_topics()
        return submit(config.kafka, commands, timeout_seconds)
    try:
        answer = local_socket.ask(config.data_dir, "decide", {"commands": msgspec.to_builtins(commands)})
    except local_socket.NobodyListensError:
        raise RacksenseError(
            f"no `racksense run` is using {config.data_dir}. "
            "Give its --data-dir or --config, or --kafka for a fleet"
        ) from None
    return msgspec.convert(answer, list[Decision])
