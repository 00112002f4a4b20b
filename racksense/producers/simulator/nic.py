"""One simulated RDMA NIC: it turns the conditions that its traffic meets into counters."""

from collections import Counter
from collections.abc import Collection
from random import Random

from racksense.inventory.graph import Nic
from racksense.producers.simulator.leaf import Conditions, queueing
from racksense.schemas.fabric import NicInfo, NicSample

PACKET_BYTES = 4096
PAUSE_FRAME_US = 80
REORDERED_BY_ERRORS = 1.5e-3
_GIGABITS = 400
_BUSY_SHARE = 0.6


def own_conditions(faults: Collection[str]) -> Conditions:
    """What a NIC's own faults do to its traffic, whatever its leaf's settings."""
    conditions = Conditions()
    if "congestion" in faults:
        conditions |= queueing(120)
    if "link_errors" in faults:
        conditions |= Conditions(reordered=REORDERED_BY_ERRORS, pace=0.8)
    if "flapping_link" in faults:
        conditions |= Conditions(pace=0.7)
    if "link_down" in faults:
        conditions |= Conditions(pace=0.5)
    return conditions


class SimulatedNic:
    def __init__(self, planned: Nic, number: int, random: Random) -> None:
        self.planned = planned
        self.target = f"{planned.host}/{planned.name}"
        self.info = NicInfo(
            firmware_version="28.43.1014",
            board_id="MT_0000000838",
            pci_address=f"0000:{0x19 + 0x10 * number:02x}:00.0",
            interface=planned.interface,
            link_layer="Ethernet",
        )
        self.link_up = True
        self.conditions = Conditions()
        self.rises: dict[str, int] = {}  # of the counters, in the latest step
        self.counters: Counter[str] = Counter()
        self._random = random
        self._seconds_to_flap = 0.0

    def step(self, load: float, seconds: float, faults: Collection[str]) -> None:
        """`load` is the share of a busy NIC's traffic that its job sends."""
        random, met = self._random, self.conditions
        packets = load * seconds * _BUSY_SHARE * _GIGABITS * 1e9 / 8 / PACKET_BYTES * random.gauss(1, 0.02)
        packets += 5 * seconds  # keep-alives
        is_down = "link_down" in faults
        if is_down:
            load = packets = 0
            met = Conditions()
        received = packets * random.gauss(1, 0.01)

        def some(share: float, of: float = packets) -> int:
            return int(of * share * random.lognormvariate(0, 0.15))

        strays = random.randrange(1, 20) if load and random.random() < 0.02 else 0
        marks, reordered = some(met.marked), some(met.reordered)
        paused_us = some(met.paused, seconds * 1e6)
        flood_us = some(0.6, seconds * 1e6) if "pause_flood" in faults else 0
        went_down = is_down and self.link_up
        self.rises = {
            "sent_packets": int(packets),
            "received_packets": int(received),
            "sent_bytes": int(packets) * PACKET_BYTES,
            "received_bytes": int(received) * PACKET_BYTES,
            "out_of_sequence": reordered + strays,
            "sequence_errors": reordered // 8,
            "ack_timeouts": some(met.dropped / 4),
            "ecn_marks": marks,
            "cnps_sent": marks // 3,
            "cnps_handled": some(met.marked / 3),
            "pause_frames_received": paused_us // PAUSE_FRAME_US,
            "pause_received_us": paused_us,
            "pause_frames_sent": flood_us // PAUSE_FRAME_US,
            "drops": 0,
            "out_of_buffer": 0,
            "link_errors": some(2e-5) if "link_errors" in faults else 0,
            "link_downs": self._flap(seconds, "flapping_link" in faults) + went_down,
        }
        self.link_up &= not is_down
        self.counters.update(self.rises)

    def sample(self, with_info: bool) -> NicSample:
        sample = NicSample(
            self.planned.name, self.link_up, float(_GIGABITS), info=self.info if with_info else None
        )
        for name in self.rises:
            setattr(sample, name, self.counters[name])
        return sample

    def _flap(self, seconds: float, flapping: bool) -> int:
        downs = 0
        self._seconds_to_flap = self._seconds_to_flap - seconds if flapping else 0
        while self._seconds_to_flap < 0:
            self._seconds_to_flap += self._random.uniform(15, 35)
            downs += 1
        # Most flaps are over before the next sample, and show only in the counter.
        self.link_up = not (downs and self._random.random() < 0.3)
        return downs
