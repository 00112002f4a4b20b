import pytest

from racksense.config.actions import Policy
from racksense.processors.remediation.actions import ActionBook, BookState, Proposal
from racksense.schemas.control import Command


def new_book(run="live", **policy):
    return ActionBook(BookState(), run, "c1", {"ecn_window": Policy(**policy)} if policy else {})


def propose(book, seconds=0, leaf="leaf1", value="30-65", previous="55-90", undoes=None):
    proposal = Proposal("ecn_window", f"leaf/{leaf}", value, previous, "pauses", undoes=undoes)
    return book.propose(proposal, seconds * 1000)


def say(book, verb, action, seconds=1, value=""):
    book.take_changes()
    book.obey(Command("key", 0, "ada", verb, f"action/{action.id}", value, "why"), seconds * 1000)
    return book.take_changes()


def states(changes):
    return [change.state for change in changes]


def test_the_default_and_any_replay_only_advise():
    for book in (new_book(), new_book("a replay", mode="auto")):
        action = propose(book)
        assert action.state == "advised"
        assert say(book, "approve", action) == say(book, "claim", action) == []
        assert states(say(book, "applied", action)) == ["done"]
        assert states(say(book, "undo", action)) == ["advised"]


def test_from_proposal_to_undo():
    book = new_book(mode="approve")
    action = propose(book)
    assert say(book, "claim", action) == say(book, "undo", action) == []
    (approved,) = say(book, "approve", action)
    assert (approved.state, approved.changed_by, approved.note, approved.revision) == (
        "approved",
        "ada",
        "why",
        2,
    )
    assert say(book, "reject", action) == []
    assert states(say(book, "claim", action) + say(book, "outcome", action, value="done")) == [
        "started",
        "done",
    ]

    second = propose(book, value="15-50", previous="30-65")
    say(book, "approve", second)
    assert say(book, "undo", action) == []
    say(book, "outcome", second, value="done")
    propose(book, value="5-40", previous="15-50")
    withdrawn, back = say(book, "undo", action)
    assert withdrawn.state == "withdrawn"
    assert (back.state, back.previous, back.value, back.undoes) == ("approved", "15-50", "55-90", action.id)


def test_what_is_stale_expires_but_a_late_outcome_is_believed():
    book = new_book(mode="approve", expiry_seconds=60)
    (expired,) = say(book, "approve", propose(book), seconds=75)
    assert (expired.state, expired.time_ms) == ("expired", 60_000)
    assert say(book, "approve", expired, 80) == say(book, "claim", expired, 80) == []

    book = new_book(mode="auto", expiry_seconds=60)
    action = propose(book)
    say(book, "claim", action)
    assert states(say(book, "outcome", action, 3600, "done")) == ["unknown", "done"]


@pytest.mark.parametrize("value", ["65-30", "30-101", "30-65; reboot", "", "٣-٦"])
def test_an_impossible_value_is_never_proposed(value):
    assert propose(new_book(mode="auto"), value=value) is None


def test_limits_hold_up_everything_but_a_rollback():
    book = new_book(mode="auto", max_per_hour=2, max_at_once=2, expiry_seconds=10)
    assert [bool(propose(book, leaf=leaf)) for leaf in ("a", "a", "b", "c")] == [True, False, True, False]
    allowed = []
    for seconds, undoes in ((20, None), (40, None), (60, "x"), (3601, None)):
        book.advance(seconds * 1000)
        allowed.append(bool(propose(book, seconds, "a", undoes=undoes)))
    assert allowed == [True, False, True, True]
