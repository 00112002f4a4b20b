"""What other systems know, as `racksense import` takes it in. A record replaces the one with its identity."""

from msgspec import Struct

from racksense.schemas.logs import LogPattern


class HostLog(Struct):
    """Counts from one host's saved log."""

    run: str
    """`live`, or the name of a replay."""
    cluster: str
    """The host's cluster."""
    host: str
    """Who logged the lines."""
    patterns: list[LogPattern]
    """What it logged."""


class Replacement(Struct):
    """A part that was replaced. Its identity is `id`."""

    run: str
    """`live`, or the name of a replay."""
    id: str
    """A hash of its day, host and part, and of how many such rows came before it in the sheet."""
    time_ms: int
    """When it was replaced. A date alone is 00:00 UTC."""
    cluster: str
    """The host's cluster."""
    host: str
    """Where it was replaced; empty if the sheet doesn't say."""
    part: str
    """In lower case, as in PartStock."""
    quantity: int = 1
    """How many."""
    technician: str = ""
    """Who did it."""
    reason: str = ""
    """Why, in the sheet's words."""
    removed: bool = False
    """Takes the row out of the history."""


class PartStock(Struct):
    """A part's supply at one site. Its identity is `part` and `site`."""

    run: str
    """`live`, or the name of a replay."""
    time_ms: int
    """When it was imported."""
    part: str
    """In lower case."""
    site: str = ""
    """A cluster's name in lower case; empty if the stock is not a site's."""
    stock: int | None = None
    """Spares at hand."""
    lead_time_days: float | None = None
    """Calendar days from an order to its delivery."""
    supplier: str = ""
    """Who delivers it."""
    removed: bool = False
    """Takes the row out of the history."""


class Technician(Struct):
    """Someone who can be sent to a host. Its identity is `technician`."""

    run: str
    """`live`, or the name of a replay."""
    time_ms: int
    """When it was imported."""
    technician: str
    """An id or a name."""
    skills: list[str] = []
    """In lower case, such as `gpu`, `network`, `power` or `cooling`."""
    sites: list[str] = []
    """Clusters' names in lower case. None means everywhere."""
    removed: bool = False
    """Takes the row out of the history."""
