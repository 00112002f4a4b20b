"""The decider's part: which racks a request gets, on the health that the log held at that place."""

from collections import Counter

import msgspec
from msgspec import field
from msgspec.structs import replace

from racksense.processors.racks.bookings import Bookings
from racksense.processors.state import State
from racksense.schemas.control import Command
from racksense.schemas.racks import NAME, Order, Rack

_RELEASED_KEPT = 1000
_NAMED_IN_A_REFUSAL = 3
_NAME_FORM = "starts with a letter, and has at most 100 letters, digits and _.@+-"


class NotGrantedError(Exception):
    """The request has changed nothing."""


class Reservations(State):
    bookings: Bookings = field(default_factory=Bookings)
    racks: dict[str, dict[str, Rack]] = {}  # by cluster and domain, without their trays
    released: list[str] = []

    def hear(self, rack: Rack) -> None:
        racks = self.racks.setdefault(rack.cluster, {})
        if rack.domain not in racks or rack.revision > racks[rack.domain].revision:
            racks[rack.domain] = replace(rack, trays=[])

    def decide(self, command: Command) -> Command:
        """The command as granted. Asking again for what already holds is granted, and changes nothing."""
        name = command.target.partition("/")[2]
        if command.verb in ("launch", "resize"):
            order = (self._launch if command.verb == "launch" else self._resize)(name, _order(command))
            command = replace(command, value=msgspec.json.encode(order).decode())
        elif command.verb == "release" and name in self.bookings.reservations:
            self.released = [*self.released[1 - _RELEASED_KEPT :], name]
        elif command.verb == "release" and name not in self.released:
            raise NotGrantedError(f"there is no reservation {name}")
        elif command.verb != "release":
            rack = self._rack(name)
            if command.verb == "repaired" and rack.objections:
                raise NotGrantedError(f"{_title(rack)} is not fit to return: {_some(rack.objections)}")
        self.bookings.apply(command)
        return command

    def _launch(self, name: str, order: Order) -> Order:
        order.customer = order.customer or name
        if not (NAME.fullmatch(name) and NAME.fullmatch(order.customer)):
            raise NotGrantedError(f"the name of a reservation or customer {_NAME_FORM}")
        if held := self.bookings.reservations.get(name):
            same = replace(order, domains=held.domains, cluster=order.cluster or held.cluster) == held
            if not (same and set(order.domains) <= set(held.domains)):
                raise NotGrantedError(f"reservation {name} exists, with other terms; resize or release it")
            return held
        named = [self._rack(domain) for domain in dict.fromkeys(order.domains)]
        if len(named) > order.count:
            raise NotGrantedError(f"{len(named)} racks are named, but the count is {order.count}")
        if obstacles := [f"{_title(rack)}: {why}" for rack in named if (why := self._obstacle(rack))]:
            raise NotGrantedError(_some(obstacles))
        clusters = {rack.cluster for rack in named} | ({order.cluster} if order.cluster else set())
        if len(clusters) > 1:
            raise NotGrantedError(f"a reservation can't span the clusters {' and '.join(sorted(clusters))}")
        cluster = clusters.pop() if clusters else self._roomiest_cluster()
        return self._filled(replace(order, domains=[rack.domain for rack in named], cluster=cluster))

    def _resize(self, name: str, order: Order) -> Order:
        if (held := self.bookings.reservations.get(name)) is None:
            raise NotGrantedError(f"there is no reservation {name}")
        if order.count >= held.count:
            return self._filled(replace(held, count=order.count))
        racks = self.racks.get(held.cluster or "", {})
        kept = sorted(held.domains, key=lambda domain: _worth(racks.get(domain)), reverse=True)[: order.count]
        return replace(held, count=order.count, domains=sorted(kept, key=held.domains.index))

    def _filled(self, order: Order) -> Order:
        wanted, taken = order.count - len(order.domains), set(order.domains)
        others = [rack for rack in self._racks_of(order.cluster or "") if rack.domain not in taken]
        ready = [rack.domain for rack in others if not self._obstacle(rack)]
        if len(ready) >= wanted:
            return replace(order, domains=[*order.domains, *ready[:wanted]])
        if not others and not taken:
            raise NotGrantedError("no rack is known" + (f" in {order.cluster}" if order.cluster else ""))
        unfit = [
            f"{_title(rack)}: {why}"
            for rack in others
            if self._is_free(rack) and (why := self._obstacle(rack))
        ]
        shortage = f"racks needed: {wanted}; free and fit in {order.cluster}: {len(ready)}"
        raise NotGrantedError(". ".join(filter(None, (shortage, _some(unfit)))))

    def _roomiest_cluster(self) -> str | None:
        ready = Counter(
            {name: sum(not self._obstacle(rack) for rack in self._racks_of(name)) for name in self.racks}
        )
        return max(sorted(ready), key=ready.__getitem__, default=None)

    def _racks_of(self, cluster: str) -> list[Rack]:
        return [rack for _, rack in sorted(self.racks.get(cluster, {}).items()) if not rack.removed]

    def _rack(self, domain: str) -> Rack:
        for racks in self.racks.values():
            if domain in racks and not racks[domain].removed:
                return racks[domain]
        raise NotGrantedError(f"no NVLink domain {domain} is known")

    def _is_free(self, rack: Rack) -> bool:
        return rack.domain not in self.bookings.holders and not _is_outside(rack)

    def _obstacle(self, rack: Rack) -> str | None:
        if holder := self.bookings.holders.get(rack.domain):
            return f"it is reserved as {holder}"
        if _is_outside(rack):
            return "an outside scheduler allocates it"
        if rack.domain in self.bookings.in_repair:
            return "it is in repair"
        if rack.objections or rack.state != "whole":
            return _some(rack.objections or rack.reasons) or f"it is {rack.state}"
        return None


def _order(command: Command) -> Order:
    try:
        return msgspec.json.decode(command.value, type=Order)
    except msgspec.DecodeError as error:
        raise NotGrantedError(f"not a valid order: {str(error)[:200]}") from None


def _is_outside(rack: Rack) -> bool:
    return rack.policy is not None and rack.reservation is None


def _worth(rack: Rack | None) -> tuple[bool, int]:
    return (rack.state == "whole", rack.usable_gpus) if rack else (False, 0)


def _title(rack: Rack) -> str:
    return rack.rack if rack.rack == rack.domain else f"{rack.rack} ({rack.domain})"


def _some(texts: list[str]) -> str:
    more = len(texts) - _NAMED_IN_A_REFUSAL
    return "; ".join(texts[:_NAMED_IN_A_REFUSAL]) + (f"; and {more} more" if more > 0 else "")
