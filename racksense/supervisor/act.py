"""Act: a plan as commands for the control log. Only a person's `approve` there makes anything happen."""

import hashlib

import msgspec

from racksense.schemas.actions import SUPERVISOR
from racksense.schemas.control import Command
from racksense.supervisor.decide import Plan
from racksense.supervisor.facts import HOUR_MS


def commands(plan: Plan, now_ms: int) -> list[Command]:
    """A key lasts for the hour, so that what the correlator has dropped is tried again in the next."""

    def command(verb: str, target: str, about: object, value: str = "", note: str = "") -> Command:
        digest = hashlib.blake2b(repr((verb, target, about, now_ms // HOUR_MS)).encode(), digest_size=12)
        return Command(f"{SUPERVISOR} {digest.hexdigest()}", now_ms, SUPERVISOR, verb, target, value, note)

    return [command("withdraw", f"action/{each.id}", None, note=why) for each, why in plan.withdrawals] + [
        command("propose", f"host/{host}", (offer.kind, offer.seen_ms), msgspec.json.encode(offer).decode())
        for host, offer in plan.offers
    ]
