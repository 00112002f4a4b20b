"""Faust's aiokafka driver, changed to hand each partition's fetch on as one event.

Faust spends about 150 µs on every event, more than the detectors need for a host's eight GPUs. These
overrides reach below its public interface, which is why its version is pinned exactly.
"""

import asyncio
from typing import Any

import faust
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, Message

from racksense.kafka.receiving import Envelope

FETCH_MESSAGES = 1000

# After a short fetch, let more gather: a fetch costs the same however little it brings.
_GATHER_SECONDS = 0.1


class FetchSchema(faust.Schema[Any, Any]):
    """An event's value is its list of envelopes, as the consumer made it."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class FetchConsumer(driver.Consumer):
    _was_short = False

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        if self._was_short:
            await asyncio.sleep(_GATHER_SECONDS)
        fetched = await super()._getmany(active_partitions, timeout)
        self._was_short = sum(map(len, fetched.values())) < FETCH_MESSAGES // 4
        return {place: [records] for place, records in fetched.items() if records}

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        message: Any = super()._to_message(tp, record[-1])
        message.value = [
            Envelope(
                each.topic, each.partition, each.offset, each.timestamp, each.key, each.value, each.headers
            )
            for each in record
        ]
        return message  # type: ignore[no-any-return]

    # Faust commits only up to the first offset without an acknowledgement. Ours come in order, and each
    # stands for everything before it.

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        pass

    def _new_offset(self, tp: TP) -> int | None:
        self._acked_index.pop(tp, None)
        acknowledged = self._acked.pop(tp, None)
        return max(acknowledged) + 1 if acknowledged else None


class FetchTransport(driver.Transport):
    Consumer = FetchConsumer
