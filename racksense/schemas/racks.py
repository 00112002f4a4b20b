"""A rack's state, and what people ask of racks. Here a rack is one NVLink domain."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from racksense.schemas.facility import Firmware
from racksense.schemas.names import MAX_NAME_CHARACTERS

MAX_RACKS = 2000  # in one reservation

# Of reservations and customers. Such names are safe in any hook's arguments.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.@+-]{0,99}")

# The verbs of the control log, and the kind of target that each has.
RACK_VERBS = {
    "launch": "reservation",
    "resize": "reservation",
    "release": "reservation",
    "repair": "domain",
    "repaired": "domain",
}

_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARACTERS)]


class Tray(Struct, gc=False):
    """One compute tray or NVLink switch tray."""

    name: str
    """The host's name, or that of the switch tray's controller."""
    kind: str
    """`compute` or `switch`."""
    gpus: int
    """How many it should have."""
    state: str
    """`ok`, `recovering` (usable, but its incident is still open), `faulty` (marked for repair),
    `drained`, `pending` or `unknown`."""
    why: str = ""
    """In words. May hold text from the device."""
    firmware: list[Firmware] = []
    """Of the tray, its GPUs and its NICs."""


class Rack(Struct):
    """One NVLink domain, sent at first sight and at each change. Each revision is whole: keep the highest."""

    run: str
    """`live`, or the name of a replay."""
    time_ms: int
    """When this revision came about."""
    revision: int
    """Rises with each change of this domain."""
    cluster: str
    """The cluster that it is in."""
    domain: str
    """The inventory's `nvlink_domain`, or else CLUSTER_UUID:CLIQUE as its GPUs report it."""
    rack: str
    """The inventory's rack, or else the domain's name again."""
    state: str
    """`whole`, `degraded`, `draining`, `down` or `unknown`."""
    usable_gpus: int
    """Those of the trays that are known to work."""
    gpus: int
    """How many it has when whole."""
    reasons: list[str] = []
    """Why it is not whole."""
    objections: list[str] = []
    """What stands against a launch or a return from repair, each naming its component."""
    heard_ms: int | None = None
    """The last sample of its most overdue tray; null while none is overdue."""
    reservation: str | None = None
    """The reservation that holds it."""
    customer: str | None = None
    """Who is told of its faults."""
    policy: str | None = None
    """`degrade` or `drain`. With no reservation, an outside scheduler allocates it. Null if it is free."""
    in_repair: bool = False
    """An operator has taken it out."""
    removed: bool = False
    """It no longer has any tray."""
    trays: list[Tray] = []
    """Compute trays, then switch trays. Left out of the copy in the commands topic."""


class RackCheck(Struct):
    """Sent every 5 s of the live run, so that readers can tell steady racks from a stopped pipeline."""

    run: str
    """`live`."""
    time_ms: int
    """The cluster's racks had been judged on all telemetry up to this time."""
    cluster: str
    """The cluster. Also the message's key."""


class Order(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The value of `launch` and `resize`, as JSON. In an accepted decision it is the whole reservation."""

    count: Annotated[int, Meta(ge=1, le=MAX_RACKS)]
    domains: Annotated[list[_Name], Meta(max_length=MAX_RACKS)] = []  # the rest are chosen by the decider
    policy: Literal["degrade", "drain"] = "degrade"
    customer: str = ""
    cluster: _Name | None = None
