from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from racksense.errors import RacksenseError
from racksense.schemas.telemetry import Tick
from racksense.storage.journal import Journal, MemoryJournal

places = st.integers(0, 12)


@given(st.lists(st.tuples(st.integers(0, 4), places, places, st.none() | places, st.integers(-1, 5))))
def test_a_journal_in_memory_answers_as_a_durable_one(turns):
    passing, appended = MemoryJournal(), 0
    with closing(Journal(None)) as durable:
        for new, taken_before, first, last, limit in turns:
            records = [Tick("run", appended + n) for n in range(new)]
            appended += new
            for journal in (passing, durable):
                journal.append(records)
                journal.trim(min(taken_before, appended + 1))
            assert passing.read(first, last, limit) == durable.read(first, last, limit)
            assert passing.size() == durable.size()


def test_a_journal_admits_one_process_and_keeps_its_id(tmp_path):
    path = tmp_path / "journal.sqlite"
    with closing(Journal(path)) as first:
        first.append([Tick("run", 1)], b"state")
        with pytest.raises(RacksenseError, match="another racksense process is using the journal"):
            Journal(path)
    with closing(Journal(path)) as again, closing(Journal(None)) as other:
        assert (again.id, again.state(), again.size()) == (first.id, b"state", 1)
        assert other.id != first.id
