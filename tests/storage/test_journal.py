from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from racksense.schemas.telemetry import Tick
from racksense.storage.journal import Journal, PassingJournal

places = st.integers(0, 12)


@given(st.lists(st.tuples(st.integers(0, 4), places, places, st.none() | places, st.integers(-1, 5))))
def test_a_passing_journal_answers_as_a_durable_one(turns):
    passing, appended = PassingJournal(), 0
    with closing(Journal(Path(":memory:"))) as durable:
        for new, taken_before, first, last, limit in turns:
            records = [Tick("run", appended + n) for n in range(new)]
            appended += new
            for journal in (passing, durable):
                journal.append(records)
                journal.trim(min(taken_before, appended + 1))
            assert passing.read(first, last, limit) == durable.read(first, last, limit)
            assert passing.size() == durable.size()
