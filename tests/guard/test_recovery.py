"""Crashes, other people's limits, and a disk or driver that refuses."""

import pytest

from racksense.config.actions import AuditConfig
from racksense.errors import InputError
from racksense.guard.auditing import GuardAudit
from tests.guard.bench import Bench, HeatSink, SimulatedCard


class Killed(BaseException):
    pass


@pytest.fixture
def card():
    card = SimulatedCard(HeatSink(30, 70, 0))
    card.limit, card.reading = 650, 88
    card.celsius, card.draw_watts = lambda: card.reading, lambda: card.limit
    return card


@pytest.mark.parametrize("takes_effect", [False, True])
@pytest.mark.parametrize("mode", ["auto", "advise"])
def test_a_crash_in_the_middle_of_a_change_is_undone(tmp_path, card, takes_effect, mode):
    def die(watts):
        card.limit = watts if takes_effect else card.limit
        raise Killed

    bench = Bench(tmp_path, card).run(1)
    card.reading, card.set_limit = 90, die
    with pytest.raises(Killed):
        bench.run(1)
    assert card.limit == (200 if takes_effect else 552)
    del card.set_limit
    card.reading = 60
    Bench(tmp_path, card, power_limit_mode=mode).run(1)
    assert card.limit == 650
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("reading", [None, 84, 87])
def test_a_restart_keeps_the_limit_until_the_gpu_is_known_to_be_cool(tmp_path, card, reading):
    Bench(tmp_path, card).run(1)
    card.reading = reading
    bench = Bench(tmp_path, card).run(300)
    assert bench.limits == [(0, 552)]
    card.reading = 60
    assert bench.run(200).card.limit == 650


def test_someone_elses_limit_stands(tmp_path, card):
    Bench(tmp_path, card).run(1)
    card.limit, card.reading = 400, 60
    Bench(tmp_path, card).run(200).watch.release(0)
    assert card.limit == 400
    assert list(tmp_path.iterdir()) == []


def test_a_limit_set_during_tier_2_becomes_the_original(tmp_path, card):
    bench = Bench(tmp_path, card).run(1)
    card.limit = 600
    assert bench.run(6).card.limit == 510
    bench.watch.release(0)
    assert card.limit == 600


def test_a_limit_that_the_driver_rounds_is_still_its_own(tmp_path, card):
    card.set_limit = lambda watts: setattr(card, "limit", watts // 25 * 25)
    bench = Bench(tmp_path, card).run(1)
    assert card.limit == 550
    bench.watch.release(0)
    assert card.limit == 650


def test_a_refusal_is_told_and_not_hammered(tmp_path, card):
    card.set_limit = lambda watts: "it takes root"
    bench = Bench(tmp_path, card).run(50)
    assert "failed: power limit from 650 to 552 W (it takes root)" in bench.events[0].text
    assert [event for event, _ in bench.audit.entries].count("failed") == 2
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_lowered_unless_the_way_back_is_on_disk(tmp_path, card):
    (tmp_path / "guard").touch()
    bench = Bench(tmp_path / "guard", card).run(1)
    assert card.limit == 650
    assert "can't write" in bench.events[0].text


def test_without_an_audit_log_it_lowers_nothing_but_still_restores(tmp_path, card):
    Bench(tmp_path, card).run(1)
    (tmp_path / "audit").touch()
    card.reading = 90
    bench = Bench(tmp_path, card, GuardAudit(tmp_path, AuditConfig(), "default")).run(1)
    assert card.limit == 552
    assert "can't open the audit log" in bench.events[0].text
    bench.watch.release(0)
    assert card.limit == 650


def test_a_newer_file_is_left_alone_and_a_damaged_one_set_aside(tmp_path, card):
    (tmp_path / "GPU-A.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer racksense"):
        Bench(tmp_path, card)
    (tmp_path / "GPU-A.json").write_text('{"vers')
    assert Bench(tmp_path, card).run(1).card.limit == 552
    assert (tmp_path / "GPU-A.damaged").exists()
