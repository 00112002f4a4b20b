"""The edge agent: this host's collectors, published to Kafka. It imports nothing of the server side."""

import logging
import socket
import threading
import time

from msgspec.structs import replace

from racksense.config import Config
from racksense.errors import RacksenseError
from racksense.kafka.clients import connection_settings
from racksense.producers.host import HostCollector
from racksense.producers.nvml import NvmlCollector
from racksense.producers.publisher import Publisher
from racksense.producers.sampler import Collector, Sampler
from racksense.producers.spool import Spool
from racksense.schemas.telemetry import Telemetry

log = logging.getLogger(__name__)

# Without persistence mode, NVML takes a second or more for each GPU to start.
_ONCE_START_SECONDS = 20


def open_sampler(config: Config) -> Sampler:
    """Sampling starts when the `with` block is entered."""
    return Sampler(_collectors(config), config.agent.cluster, config.agent.interval_seconds)


def run(config: Config, stop: threading.Event) -> None:
    connection_settings(config.kafka)  # Refuse a config without brokers before making any folder.
    sampler = open_sampler(config)
    with (
        Spool(config.data_dir / "spool", config.agent.spool_mebibytes * 2**20) as spool,
        Publisher(config.kafka, spool) as publisher,
    ):
        log.info("publishing %s every %g s", _host(config), config.agent.interval_seconds)
        with sampler:
            while not stop.is_set():
                for telemetry in sampler.poll(timeout_seconds=1):
                    publisher.publish(telemetry)
        for telemetry in sampler.poll(timeout_seconds=0):
            publisher.publish(telemetry)


def read_once(config: Config) -> Telemetry:
    """One reading, waiting longer than usual so that it is whole."""
    agent = config.agent
    patience_seconds = _ONCE_START_SECONDS + 2 * agent.hang_seconds
    with Sampler(_collectors(config), agent.cluster, agent.interval_seconds, patience_seconds) as sampler:
        deadline = time.monotonic() + patience_seconds + 1
        while time.monotonic() < deadline:
            for message in sampler.poll(timeout_seconds=1):
                # An Xid may come first, in a reading of its own.
                if whole := [reading for reading in message.readings if reading.host is not None]:
                    return replace(message, readings=whole[:1])
    raise RacksenseError(f"this host's metrics could not be read within {patience_seconds:g} s")


def _collectors(config: Config) -> list[Collector]:
    host = _host(config)
    return [HostCollector(host), NvmlCollector(host, config.agent.hang_seconds)]


def _host(config: Config) -> str:
    return config.agent.host or socket.gethostname()
