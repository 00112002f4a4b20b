"""The check before a person's answer to an action is sent, on the command line and in the API alike."""

from collections.abc import Iterable
from typing import Protocol

from racksense.client.commands import RefusedError
from racksense.errors import InputError
from racksense.schemas.actions import UNDER_WAY, VERBS, lacks_reason


class ActionRevision(Protocol):
    id: str
    target: str
    state: str
    previous: str | None
    changed_by: str


def check_answer(verb: str, note: str, action: ActionRevision, others: Iterable[ActionRevision]) -> None:
    """Raises RefusedError if the answer would change nothing, and InputError if it needs a note.

    `others` must hold the latest revision of every action on the same target.
    """
    if action.state not in VERBS[verb]:
        states = " or ".join(VERBS[verb])
        raise RefusedError(f"action {action.id} is {action.state}, and `{verb}` is for one that is {states}")
    if verb == "undo":
        if action.previous is None:
            raise RefusedError(f"action {action.id} can't be undone")
        for other in others:
            if other.target == action.target and other.state in UNDER_WAY:
                raise RefusedError(
                    f"action {action.id} can't be undone while {other.id} is under way on the same target"
                )
    if lacks_reason(verb, action.state, action.changed_by, note):
        raise InputError("rejecting the supervisor's proposal takes a reason: give a note (--note)")
