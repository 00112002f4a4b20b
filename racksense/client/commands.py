"""Making commands for the control log."""

import getpass
import uuid

from racksense.config import Config
from racksense.errors import InputError
from racksense.inventory.loading import load_inventory
from racksense.inventory.packing import pack
from racksense.schemas.control import Command
from racksense.times import now_ms


class RefusedError(InputError):
    """The command is not possible as things stand, and nothing has changed."""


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
