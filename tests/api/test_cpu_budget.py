import contextlib

import pytest

from racksense.api.cpu_budget import MAX_DEBT_SECONDS, CpuBudget
from racksense.errors import RacksenseError

COST, HOUR = 5, 3600


class Machine:
    def __init__(self):
        self.now = self.cpu = 0
        self.budget = CpuBudget(lambda: self.now, lambda: self.cpu)

    def work(self):
        self.now += COST
        self.cpu += COST
        return self.now

    def ask(self, key):
        self.now += 1
        return self.budget.get(key, 2, self.work)


def test_pollers_take_a_tenth_of_a_core_stay_fresh_and_leave_room_for_a_new_question():
    machine = Machine()
    while machine.now < HOUR:
        for key in ("live", "past"):
            made = machine.ask(key)
            assert machine.now - made < 40 * COST
    assert machine.cpu <= HOUR / 10 + MAX_DEBT_SECONDS
    assert machine.ask("new") == machine.now


@pytest.mark.parametrize("fails", [False, True])
def test_ever_new_questions_take_no_more_even_if_they_fail(fails):
    machine, refusals = Machine(), []
    while machine.now < HOUR:
        machine.now += 1
        try:
            with contextlib.suppress(ZeroDivisionError):
                machine.budget.get(machine.now, 2, lambda: machine.work() / (not fails))
        except RacksenseError as error:
            refusals.append(str(error))
    assert HOUR / 10 <= machine.cpu <= HOUR / 10 + MAX_DEBT_SECONDS + COST
    assert "try again in" in refusals[0]
