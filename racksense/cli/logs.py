"""Logging to stderr."""

import logging
import re

_QUIET_SECONDS = 60


def start_logging(verbose: bool) -> None:
    handler = logging.StreamHandler()
    if not verbose:
        handler.addFilter(_KafkaRepeats())
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(name)s: %(message)s",
        level=logging.INFO if verbose else logging.WARNING,
        handlers=[handler],
    )
    logging.getLogger("racksense").setLevel(logging.DEBUG if verbose else logging.INFO)


class _KafkaRepeats(logging.Filter):
    """While a broker is away, Kafka's clients say so many times a second. Once a minute is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("librdkafka", "aiokafka")):
            return True
        if record.created - self._since > _QUIET_SECONDS:
            self._said, self._since = set(), record.created
        gist = re.sub(r"\d+", "", record.getMessage())
        is_new = gist not in self._said
        self._said.add(gist)
        return is_new
