"""A ticket as ServiceNow holds it, and the stamp that racksense leaves on it."""

import hashlib
import re
from typing import Literal, cast

from msgspec import Struct

NEW, IN_PROGRESS, ON_HOLD, RESOLVED, CLOSED, CANCELLED = "1", "2", "3", "6", "7", "8"

# Written anew as the incident changes, each group only until a person edits it.
FIELD_GROUPS = TITLE, DESCRIPTION, PRIORITY = ("short_description",), ("description",), ("impact", "urgency")

Phase = Literal["open", "reopened", "overruled", "ended", "duplicate"]

_STAMP = re.compile(
    r"racksense v1 #(\d{1,9}) r(\d{1,19}) (open|reopened|overruled|ended|duplicate)((?: [0-9a-f-]{6}){6})"
)
_NO_DIGEST = "------"


class Stamp(Struct, frozen=True):
    """What racksense last did to a ticket, kept in its correlation_display.

    It travels in the same request as the change that it describes. So the ticket itself tells whether
    an unanswered request took effect, and what people have done since, even if the ledger is lost.
    """

    writes: int = 0
    revision: int = 0
    # `overruled`: a person resolved it while the fault persisted, and has been told so.
    phase: Phase = "open"
    # Of each of FIELD_GROUPS as we wrote it.
    written: tuple[str, ...] = (_NO_DIGEST,) * len(FIELD_GROUPS)
    # Of assigned_to when we reopened it. Reopening also means In Progress, and this tells ours from theirs.
    assignee: str = _NO_DIGEST
    # Of the route that it was last sent by, and of the assignment_group that this came to.
    route: str = _NO_DIGEST
    group: str = _NO_DIGEST

    def __str__(self) -> str:
        digests = " ".join((*self.written, self.assignee, self.route, self.group))
        return f"racksense v1 #{self.writes} r{self.revision} {self.phase} {digests}"

    @classmethod
    def parse(cls, text: str) -> "Stamp":
        if (match := _STAMP.fullmatch(text)) is None:
            return cls()
        *written, assignee, route, group = match[4].split()
        return cls(
            int(match[1]), int(match[2]), cast(Phase, match[3]), tuple(written), assignee, route, group
        )


class Ticket(Struct, frozen=True):
    sys_id: str
    number: str
    state: str
    stamp: Stamp
    fields: dict[str, str] = {}

    @property
    def final(self) -> bool:
        return self.state in (CLOSED, CANCELLED)

    @property
    def taken(self) -> bool:
        """A person has put it in progress, on hold, or in a state of the instance's own."""
        if self.state == IN_PROGRESS and self.stamp.phase == "reopened":
            return digest(self.fields, ("assigned_to",)) != self.stamp.assignee
        return self.state not in (NEW, RESOLVED, CLOSED, CANCELLED)

    def ranks_below(self, fields: dict[str, str]) -> bool:
        """Its impact and urgency come to a lower priority than those of `fields`, or can't be read."""
        try:
            return sum(int(self.fields[name]) - int(fields[name]) for name in PRIORITY) > 0
        except (KeyError, ValueError):
            return True

    @property
    def reassigned(self) -> bool:
        """It has an assignee, or is not with the group that racksense gave it to."""
        moved = digest(self.fields, ("assignment_group",)) != self.stamp.group
        return moved or bool(self.fields.get("assigned_to"))


def digest(fields: dict[str, str], names: tuple[str, ...]) -> str:
    """Blind to white space, which saving a form changes without anyone's meaning to."""
    words = [word for name in names for word in fields.get(name, "").split()]
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:6]
