"""A processor's state, stored in a compacted topic together with the input offset that it stands at.

A checkpoint is cut into chunks keyed OFFSET/DIGEST/INDEX/COUNT. It counts only if all are there, and
older ones are deleted only after that. So neither a crash in mid-write nor a worker that wakes up after
losing its partition can leave a mixture: any whole checkpoint is a true state of the log.
"""

import hashlib
import threading
import zlib
from typing import NamedTuple

from racksense.config.kafka import KafkaConfig
from racksense.kafka.reading import Reader
from racksense.kafka.sending import Sender
from racksense.schemas.topics import Topic

CHUNK_BYTES = 512 * 1024


class Checkpoint(NamedTuple):
    next_offset: int
    state: bytes


class Checkpoints:
    def __init__(
        self, kafka: KafkaConfig, topic: Topic, sender: Sender, stop: threading.Event | None = None
    ) -> None:
        self._kafka = kafka
        self._topic = topic
        self._sender = sender
        self._stop = stop
        self._stored_keys: dict[int, list[str]] = {}

    def save(self, partition: int, checkpoint: Checkpoint) -> None:
        packed = zlib.compress(checkpoint.state, 1)
        chunks = [packed[start : start + CHUNK_BYTES] for start in range(0, len(packed), CHUNK_BYTES)]
        name = f"{checkpoint.next_offset}/{hashlib.blake2b(packed, digest_size=8).hexdigest()}"
        keys = [f"{name}/{index}/{len(chunks)}" for index in range(len(chunks))]
        for key, chunk in zip(keys, chunks, strict=True):
            self._sender.send_bytes(self._topic, key, chunk, partition)
        self._sender.flush()
        for key in self._stored_keys.get(partition, ()):
            if key not in keys:
                self._sender.send_bytes(self._topic, key, None, partition)
        self._stored_keys[partition] = keys

    def load(self, partition: int) -> Checkpoint | None:
        """The most advanced whole checkpoint near the topic's end."""
        chunks: dict[str, bytes] = {}
        with Reader(self._kafka, self._topic, self._stop) as reader:
            oldest, end = reader.bounds(partition)
            reach = 16
            while end > oldest:
                first = max(oldest, end - reach)
                for batch in reader.read(partition, first, end):
                    chunks |= {each.key.decode(): each.value for each in batch if each.key and each.value}
                if checkpoint := _newest_whole(chunks):
                    # A later one may be another worker's only whole checkpoint by the time we save.
                    self._stored_keys[partition] = [
                        key for key in chunks if _offset(key) <= checkpoint.next_offset
                    ]
                    return checkpoint
                end, reach = first, reach * 2
        return None


def _offset(key: str) -> int:
    return int(key.partition("/")[0])


def _newest_whole(chunks: dict[str, bytes]) -> Checkpoint | None:
    for key in sorted(chunks, key=_offset, reverse=True):
        offset, digest, _, count = key.split("/")
        keys = [f"{offset}/{digest}/{index}/{count}" for index in range(int(count))]
        if all(each in chunks for each in keys):
            return Checkpoint(int(offset), zlib.decompress(b"".join(chunks[each] for each in keys)))
    return None
