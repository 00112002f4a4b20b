from types import SimpleNamespace

import pytest

from racksense.client.actions import check_answer
from racksense.client.commands import RefusedError


def action(id, state, target="leaf/l1", previous="55-90"):
    return SimpleNamespace(id=id, target=target, state=state, previous=previous, changed_by="")


def test_an_undo_needs_a_previous_value_and_waits_only_for_its_own_target():
    done = action("a", "done")
    check_answer("undo", "", done, [done, action("b", "started", "leaf/l2"), action("c", "proposed")])
    with pytest.raises(RefusedError, match="while b is under way"):
        check_answer("undo", "", done, [done, action("b", "started")])
    with pytest.raises(RefusedError, match=r"action a can't be undone$"):
        check_answer("undo", "", action("a", "done", previous=None), [])
