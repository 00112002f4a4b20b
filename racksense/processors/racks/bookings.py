"""Who holds which racks. The decider and every correlator keep a copy, from the same accepted commands."""

import msgspec

from racksense.processors.state import State
from racksense.schemas.control import Command
from racksense.schemas.racks import Order


class Bookings(State):
    reservations: dict[str, Order] = {}
    holders: dict[str, str] = {}  # domain -> reservation
    in_repair: dict[str, str] = {}  # domain -> who took it out

    def apply(self, command: Command) -> list[str]:
        """The domains that it is about."""
        name = command.target.partition("/")[2]
        if command.verb == "repair":
            self.in_repair[name] = command.issued_by[:100]
            return [name]
        if command.verb == "repaired":
            self.in_repair.pop(name, None)
            return [name]
        try:
            order = None if command.verb == "release" else msgspec.json.decode(command.value, type=Order)
        except msgspec.DecodeError:  # A recording has not passed the decider.
            return []
        before = self.reservations.pop(name).domains if name in self.reservations else []
        for domain in before:
            self.holders.pop(domain, None)
        if order is None:
            return before
        self.reservations[name] = order
        self.holders |= dict.fromkeys(order.domains, name)
        return [*before, *order.domains]
