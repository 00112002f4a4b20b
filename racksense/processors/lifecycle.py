"""How long a declaration keeps a host pending."""

from racksense.inventory import Inventory
from racksense.processors.rulebook import Rulebook
from racksense.processors.state import NEVER
from racksense.schemas.control import EXPIRING_LIFECYCLES, Command


def pending_until_ms(command: Command, rulebook: Rulebook, inventory: Inventory, cluster: str = "") -> int:
    """0 if the command ends that."""
    if command.verb != "lifecycle" or command.value == "running":
        return 0
    if command.value not in EXPIRING_LIFECYCLES:
        return NEVER
    host = command.target.removeprefix("host/")
    limits = rulebook.thresholds(inventory.cluster_of(host) or cluster, host)
    return command.time_ms + int(limits.boot_expiry_seconds * 1000)
