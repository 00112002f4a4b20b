import threading
import time

from racksense.producers.sampler import MAX_READINGS_PER_MESSAGE, Sampler
from racksense.schemas.facility import BankSample, PartSample
from racksense.schemas.telemetry import LIVE, DeviceEvent, GpuSample, Reading
from racksense.times import now_ms


class Scripted:
    """Reports one GPU that has its name, once `gate` is open."""

    def __init__(self, name, source="n01"):
        self.name, self.source = name, source
        self.gate = threading.Event()
        self.gate.set()
        self.error = None
        self.reads = 0
        self.closed = False

    def start(self, report):
        self.report = report

    def read(self, deadline):
        self.reads += 1
        self.gate.wait()
        if self.error:
            raise self.error
        return Reading(now_ms(), [GpuSample(self.name)])

    def close(self):
        self.closed = True


def take(sampler, count):
    messages, deadline = [], time.monotonic() + 10
    while len(messages) < count:
        assert time.monotonic() < deadline
        messages += sampler.poll(1)
    return messages


def names(messages):
    return [[gpu.id for gpu in reading.gpus] for message in messages for reading in message.readings]


def test_each_source_has_its_own_messages_and_sequence():
    collectors = [Scripted("a"), Scripted("b"), Scripted("c", source="pdu-1")]
    with Sampler(collectors, "c1", 1) as sampler:
        messages = take(sampler, 4)
    assert all(collector.closed for collector in collectors)
    assert {(each.run, each.cluster, each.epoch, each.interval_ms) for each in messages} == {
        (LIVE, "c1", messages[0].epoch, 1000)
    }
    assert sorted((each.source, each.sequence, names([each])) for each in messages) == [
        ("n01", 0, [["a", "b"]]),
        ("n01", 1, [["a", "b"]]),
        ("pdu-1", 0, [["c"]]),
        ("pdu-1", 1, [["c"]]),
    ]


def test_fast_readings_share_a_message_and_none_is_left_behind():
    collector = Scripted("a")
    with Sampler([collector], "c1", 0.1) as sampler:
        messages = take(sampler, 2)
        time.sleep(0.25)
    assert len(messages[1].readings) >= 5
    messages += sampler.poll(0)
    times = [reading.time_ms for message in messages for reading in message.readings]
    assert times == sorted(times)
    assert len(times) == collector.reads


def test_readings_wait_for_the_publishing_beat():
    with Sampler([Scripted("a")], "c1", 0.5, publish_seconds=2) as sampler:
        first, second = take(sampler, 2)
    assert second.readings[-1].time_ms - first.readings[-1].time_ms > 1400


def test_an_event_does_not_wait_for_the_interval():
    collector = Scripted("a")
    with Sampler([collector], "c1", 3600) as sampler:
        (first,) = take(sampler, 1)
        event = Reading(now_ms(), events=[DeviceEvent("xid", "nvml", 79)])
        threading.Timer(0.05, collector.report, ["n01", event]).start()
        (second,) = sampler.poll(0.8)
    assert (second.sequence, second.readings) == (1, [event])
    with Sampler([Scripted("a")], "c1", 3600) as sampler:
        assert take(sampler, 1)[0].epoch != first.epoch


def test_a_burst_is_split_into_messages_of_bounded_size():
    collector = Scripted("a")
    with Sampler([collector], "c1", 3600) as sampler:
        for _ in range(2 * MAX_READINGS_PER_MESSAGE + 1):
            collector.report("leaf-1", Reading(now_ms()))
        sizes = [len(message.readings) for message in sampler.poll(1) if message.source == "leaf-1"]
    assert sizes == [MAX_READINGS_PER_MESSAGE, MAX_READINGS_PER_MESSAGE, 1]


def test_a_stuck_collector_is_asked_once_and_its_late_answer_is_kept():
    stuck = Scripted("stuck")
    stuck.gate.clear()
    with Sampler([stuck, Scripted("well")], "c1", 0.1) as sampler:
        readings = names(take(sampler, 2))
        assert len(readings) >= 5
        assert all(reading == ["well"] for reading in readings)
        assert stuck.reads == 1
        stuck.gate.set()
        readings = names(take(sampler, 1))
    assert ["stuck"] in readings
    assert ["stuck", "well"] in readings


def test_another_source_is_not_waited_for_at_all():
    stuck = Scripted("stuck", source="pdu-1")
    stuck.gate.clear()
    with Sampler([stuck, Scripted("well")], "c1", 60, patience_seconds=30) as sampler:
        assert names(sampler.poll(5)) == [["well"]]
        stuck.gate.set()


def test_a_collector_that_raises_is_logged_once_and_asked_again(caplog):
    broken = Scripted("broken")
    broken.error = ValueError("odd answer")
    with Sampler([broken, Scripted("well")], "c1", 0.1) as sampler:
        assert {tuple(reading) for reading in names(take(sampler, 2))} == {("well",)}
    assert broken.reads > 1
    assert [record.levelname for record in caplog.records if "odd answer" in record.getMessage()] == ["ERROR"]


def test_a_new_trip_or_leak_does_not_wait_but_a_standing_one_does():
    def goes_at_once(**samples):
        collector.report("r1", Reading(now_ms(), **samples))
        return any(message.source == "r1" for message in sampler.poll(0))

    with Sampler([collector := Scripted("a")], "c1", 60) as sampler:
        states = [False, False, True, True, None, True, False, True]
        sent = [goes_at_once(banks=[BankSample("1", state)]) for state in states]
        assert sent == [True, False, True, False, False, False, False, True]
        assert goes_at_once(parts=[PartSample("leak_detector", "1", True)])
