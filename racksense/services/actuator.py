"""The actuator service: it follows the actions topic, keeps the audit log, and performs what is approved."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing

from racksense.audit import AUDIT_FOLDER
from racksense.config import Config
from racksense.config.actions import LONGEST_ACTION_SECONDS
from racksense.config.kafka import KafkaConfig
from racksense.errors import InputError, RacksenseError
from racksense.kafka.actions import actions_in, read_to_end
from racksense.kafka.admin import Admin
from racksense.kafka.commanding import submit
from racksense.kafka.reading import Reader
from racksense.monitoring import Vitals
from racksense.schemas.actions import Action
from racksense.schemas.control import Command
from racksense.schemas.topics import ACTIONS
from racksense.services.gauges import watch_actions
from racksense.sinks.actuators import Actuator, Performer

log = logging.getLogger(__name__)

_DECISION_SECONDS = 10
_RETRY_SECONDS = 2


def open_actuator(config: Config) -> Actuator:
    performer = Performer(config.actuators, config.agent.switch)
    return Actuator(config.data_dir / AUDIT_FOLDER, config.audit, performer)


def run_actuator(config: Config, stop: threading.Event, vitals: Vitals | None = None) -> None:
    """Runs until `stop` is set. It waits for Kafka and the workers, but ends if the audit log fails."""
    admin = Admin(config.kafka)  # Bad settings fail before anything is created.
    vitals = vitals or Vitals()
    acting = vitals.pulse("actions", LONGEST_ACTION_SECONDS)
    with closing(open_actuator(config)) as actuator:
        watch_actions(vitals, actuator)
        log.info("can perform: %s", ", ".join(config.actuators) or "nothing, so only the audit log is kept")
        for actions in _follow(config.kafka, admin, stop):
            actuator.accept(actions)
            try:
                actuator.work(lambda command: _submit(config.kafka, command), acting.beating(stop.is_set))
                acting.beat()
            except _UndecidedError as error:
                log.warning("%s", error)
                stop.wait(_RETRY_SECONDS)


class _UndecidedError(RacksenseError):
    """The control log gave no answer."""


def _submit(kafka: KafkaConfig, command: Command) -> bool:
    try:
        return submit(kafka, [command], _DECISION_SECONDS)[0].refusal is None
    except RacksenseError as error:
        raise _UndecidedError(f"{command.key} has to wait: {error}") from None


def _follow(kafka: KafkaConfig, admin: Admin, stop: threading.Event) -> Iterator[list[Action]]:
    """All that the topic holds in one go, so that nothing is done on old news; then what arrives."""
    while not stop.is_set():
        try:
            admin.ensure_topics()
            with Reader(kafka, ACTIONS) as reader:
                envelopes, end = read_to_end(reader)
                reader.start({0: end})
                while not stop.is_set():
                    yield actions_in(kafka, envelopes)
                    envelopes = reader.poll(0.2)
        except InputError:
            raise
        except RacksenseError as error:
            log.warning("no actions read: %s", error)
            stop.wait(_RETRY_SECONDS)
