import resource
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from racksense.errors import InputError, RacksenseError
from racksense.storage import spool as spool_module
from racksense.storage.spool import Message, Spool


def message(number, size=100):
    return Message(b"n01", number.to_bytes(4).ljust(size, b"."))


def drain(spool):
    numbers = []
    while messages := spool.oldest(0):
        numbers += [int.from_bytes(each.value[:4]) for each in messages]
        spool.release()
    return numbers


def fill(folder, count):
    with Spool(folder, 2**20) as spool:
        for number in range(count):
            spool.append(message(number))
    (path,) = folder.iterdir()
    return path


@contextmanager
def files_limited_to(size_bytes):
    """The kernel then cuts a write short and refuses the next, as it does on a full disk."""
    handler, before = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@given(st.lists(st.one_of(st.integers(4, 900), st.sampled_from(["take", "release", "restart"])), max_size=80))
def test_order_bound_and_count_hold_whatever_happens(steps):
    limit_bytes, appended, dropped, taken, sent = 4000, 0, 0, [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spool = Spool(folder, limit_bytes)
        for step in steps:
            if step == "take":
                taken = [int.from_bytes(each.value[:4]) for each in spool.oldest(0)]
            elif step == "release":
                before = spool.size_bytes
                spool.release()
                sent += taken if spool.size_bytes < before else []
            elif step == "restart":
                spool.close()
                dropped, spool = dropped + spool.dropped, Spool(folder, limit_bytes)
            else:
                spool.append(message(appended, step))
                appended += 1
            assert sum(path.stat().st_size for path in folder.iterdir()) == spool.size_bytes <= limit_bytes
        sent += drain(spool)
        spool.close()
        assert not list(folder.iterdir())
    assert sent == sorted(set(sent))
    assert len(sent) + dropped + spool.dropped == appended


def test_the_oldest_go_first_and_it_is_logged_once(tmp_path, caplog):
    with Spool(tmp_path, 10_000) as spool:
        for number in range(1000):
            spool.append(message(number))
        assert drain(spool) == list(range(spool.dropped, 1000))
    assert 900 < spool.dropped < 930
    assert caplog.text.count("drops its oldest") == 1


def test_a_file_cut_anywhere_gives_its_whole_records(tmp_path):
    path = fill(tmp_path, 2)
    content = path.read_bytes()
    header, record = len(b"racksense spool 1\n"), 113
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        with Spool(tmp_path, 2**20) as spool:
            spool.append(message(9))
            assert drain(spool) == [*range(max(length - header, 0) // record), 9]


@pytest.mark.parametrize(("damage", "left"), [(slice(-50, None), [0, 1]), (slice(0, 50), [])])
def test_damage_is_logged_and_never_sent(tmp_path, caplog, damage, left):
    path = fill(tmp_path, 3)
    content = bytearray(path.read_bytes())
    content[damage] = bytes(50)
    path.write_bytes(content)
    with Spool(tmp_path, 2**20) as spool:
        assert drain(spool) == left
    assert "torn or damaged" in caplog.text


def test_a_full_disk_loses_nothing_and_keeps_the_order(tmp_path, caplog):
    with Spool(tmp_path, 2**20) as spool:
        spool.append(message(0))
        with files_limited_to(150):
            spool.append(message(1))
        with files_limited_to(0):
            spool.append(message(2))
        spool.append(message(3))
        assert drain(spool) == [0, 1, 2, 3]
    assert caplog.text.count("Messages wait in memory") == 1
    assert "torn" not in caplog.text


def test_memory_is_bounded_while_the_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(spool_module, "MEMORY_BYTES", 5000)
    monkeypatch.setattr(spool_module, "SEGMENT_BYTES", 1000)
    with Spool(tmp_path, 2**20) as spool:
        with files_limited_to(0):
            for number in range(500):
                spool.append(message(number))
        assert 3000 < spool.size_bytes <= 5100
        assert drain(spool) == list(range(spool.dropped, 500))


def test_one_agent_to_a_spool(tmp_path):
    with Spool(tmp_path, 2**20), pytest.raises(RacksenseError, match="another agent"):
        Spool(tmp_path, 2**20)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    path = fill(tmp_path, 1)
    path.write_bytes(b"racksense spool 2\nwho knows")
    with pytest.raises(InputError, match="spool format 2"):
        Spool(tmp_path, 2**20)
    assert path.exists()
