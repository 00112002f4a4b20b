"""Which GPU a sample is about, on a host whose GPUs may be renumbered or replaced."""

from msgspec.structs import replace

from racksense.processors.gpu import GpuWatch
from racksense.processors.outbox import Outbox, Turn
from racksense.processors.state import State
from racksense.schemas.findings import GpuSlot
from racksense.schemas.names import gpu_id
from racksense.schemas.telemetry import GpuSample

_RETIRED_KEPT = 64


class Slots(State):
    gpus: dict[str, GpuWatch] = {}
    retired: list[str] = []
    changed: bool = False  # since the last roster

    def match(self, samples: list[GpuSample], time_ms: int, outbox: Outbox, turn: Turn) -> list[GpuWatch]:
        """The watch for each sample."""
        # Known GPUs move to their new places first, so that a newcomer can't push one of them out.
        for sample in samples:
            gpu = self.gpus.get(sample.id)
            if gpu and (sample.info or sample.index != gpu.slot.index) and gpu.cadence.is_new(time_ms):
                self._describe(gpu, sample)
        return [
            self.gpus.get(sample.id) or self._admit(sample, samples, time_ms, outbox, turn)
            for sample in samples
        ]

    def retire(self, gpu: GpuWatch, why: str, time_ms: int, outbox: Outbox, turn: Turn) -> None:
        gpu.end_troubles(why, time_ms, outbox, turn)
        outbox.event(turn, time_ms, "gpu_retired", gpu=gpu.slot.id, text=why)
        del self.gpus[gpu.slot.id]
        self.retired = [*self.retired[1 - _RETIRED_KEPT :], gpu.slot.id]
        self.changed = True

    def _admit(
        self, sample: GpuSample, reading: list[GpuSample], time_ms: int, outbox: Outbox, turn: Turn
    ) -> GpuWatch:
        newcomer = GpuWatch(GpuSlot(sample.id, outbox.source))
        present = {other.id for other in reading}
        address = sample.info.pci_address if sample.info else None
        occupants = [
            gpu
            for gpu in self.gpus.values()
            if gpu.slot.id not in present and _same_slot(gpu.slot, sample.index, address)
        ]
        if occupants and (sample.unreadable or sample.id == gpu_id(outbox.source, None, sample.index)):
            return occupants[0]  # The source can't name the GPU, but we can.
        if sample.id not in self.retired:
            for gpu in occupants:
                if gpu.cadence.is_new(time_ms):
                    self.retire(gpu, "replaced", time_ms, outbox, turn)
        self._describe(newcomer, sample)
        self.gpus[sample.id] = newcomer
        self.changed = True
        return newcomer

    def _describe(self, gpu: GpuWatch, sample: GpuSample) -> None:
        # A copy, because rosters that were sent hold the old one.
        slot = replace(gpu.slot, index=gpu.slot.index if sample.index is None else sample.index)
        if info := sample.info:
            slot.pci_address = info.pci_address or slot.pci_address
            slot.serial = info.serial or slot.serial
            slot.model = info.model or slot.model
            gpu.heat.memory_limit_celsius = (
                info.memory_max_temperature_celsius or gpu.heat.memory_limit_celsius
            )
        if slot != gpu.slot:
            gpu.slot, self.changed = slot, True


def _same_slot(slot: GpuSlot, index: int | None, pci_address: str | None) -> bool:
    if slot.pci_address and pci_address:
        return slot.pci_address == pci_address
    return index is not None and slot.index == index
