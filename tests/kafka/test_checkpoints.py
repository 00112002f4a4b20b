from random import Random

import pytest

from racksense.kafka.admin import Admin
from racksense.kafka.checkpoints import CHUNK_BYTES, Checkpoint, Checkpoints
from racksense.kafka.sending import Sender
from racksense.schemas.topics import DETECTOR_STATE


@pytest.fixture
def new_store(kafka):
    Admin(kafka).ensure_topics()
    return lambda: Checkpoints(kafka, DETECTOR_STATE, Sender(kafka))


def large(offset):
    return Checkpoint(offset, Random(offset).randbytes(5 * CHUNK_BYTES))


def test_state_beyond_the_message_limit_comes_back_whole(new_store):
    store = new_store()
    assert store.load(1) is None
    for offset in (10, 20, 30):
        store.save(1, large(offset))
    assert new_store().load(1) == large(30)
    assert new_store().load(0) is None


def test_a_checkpoint_that_a_crash_cut_short_is_passed_over(kafka, new_store):
    new_store().save(0, large(10))
    sender = Sender(kafka)
    for index in range(40):
        sender.send_bytes(DETECTOR_STATE, f"20/abcdef/{index}/41", b"part", 0)
    sender.flush()
    assert new_store().load(0) == large(10)


def test_a_worker_that_wakes_after_losing_its_partition_does_not_set_the_state_back(new_store):
    sleeper, successor = new_store(), new_store()
    sleeper.save(0, Checkpoint(10, b"ten"))
    assert successor.load(0).next_offset == 10
    successor.save(0, Checkpoint(50, b"fifty"))
    sleeper.save(0, Checkpoint(12, b"twelve"))
    assert new_store().load(0) == Checkpoint(50, b"fifty")
