"""A thread for each GPU, so that one that hangs holds up no other."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from racksense.config import Config
from racksense.config.guard import GUARD_FOLDER
from racksense.errors import RacksenseError
from racksense.guard.auditing import GuardAudit
from racksense.guard.card import Card
from racksense.guard.hooks import RunCommand
from racksense.guard.undo import has_changes_to_undo
from racksense.guard.watch import Host, Watch
from racksense.schemas.telemetry import DeviceEvent, Reading
from racksense.times import now_ms

log = logging.getLogger(__name__)

RETRY_SECONDS = 5
STOP_SECONDS = 5

_RECOUNT_SECONDS = 60
_LAST_WORDS_SECONDS = 0.5


class Guard:
    """`count` and `card` reach the GPUs, and `run` runs a hook's command."""

    def __init__(
        self, config: Config, count: Callable[[], int], card: Callable[[int], Card], run: RunCommand
    ) -> None:
        agent, folder = config.agent, config.data_dir / GUARD_FOLDER
        audit = GuardAudit(folder, config.audit, agent.cluster)
        self._host = Host(
            config.guard, agent.cluster, agent.host_name, folder, audit, run, self._tell, time.monotonic
        )
        self._count = count
        self._card = card
        self._report: Callable[[str, Reading], None]
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()
        self._deadline = 0.0
        self._said: dict[str, object] = {}

    def start(self, report: Callable[[str, Reading], None]) -> None:
        host, self._report = self._host, report
        # Switched off after a crash, it still has to put the limits back.
        if not host.config.enabled and not has_changes_to_undo(host.folder):
            return
        if host.config.acts:
            try:
                host.audit.open()  # A bad key must show now, and not when a GPU is hot.
            except RacksenseError as error:
                log.error("the guard starts no action until this is mended: %s", error)
        threading.Thread(target=self._find_gpus, name="guard", daemon=True).start()

    def stop(self) -> None:
        """Returns when all is put back, or soon after STOP_SECONDS."""
        self._deadline = time.monotonic() + STOP_SECONDS
        self._stop.set()
        # A hanging GPU is only worth waiting for while something is owed.
        for thread in self._threads:
            while (
                thread.is_alive()
                and has_changes_to_undo(self._host.folder)
                and time.monotonic() < self._deadline
            ):
                thread.join(0.05)
        wait_until = time.monotonic() + _LAST_WORDS_SECONDS
        for thread in self._threads:
            thread.join(wait_until - time.monotonic())
        if has_changes_to_undo(self._host.folder):
            log.warning("the guard's next start takes back what is left in %s", self._host.folder)
        if not any(thread.is_alive() for thread in self._threads):
            self._host.audit.close()

    def _find_gpus(self) -> None:
        while not self._stop.is_set():
            with suppress(RacksenseError):  # The sampler says why NVML does not start.
                for index in range(len(self._threads), self._count()):
                    thread = threading.Thread(
                        target=self._guard, args=(index,), name=f"guard {index}", daemon=True
                    )
                    thread.start()
                    self._threads.append(thread)
            self._stop.wait(_RECOUNT_SECONDS if self._threads else RETRY_SECONDS)

    def _guard(self, index: int) -> None:
        card, watch = self._card(index), None
        while not self._stop.is_set():
            try:
                gpu, info = card.open()
                if watch is None or watch.gpu != gpu:
                    watch = Watch(self._host, card, index, gpu, info)
                    self._check_tiers(watch)
                while not self._stop.wait(watch.step()):
                    pass
                watch.release(self._deadline)
            except Exception as error:  # Whatever it was, the GPU must be guarded again.
                self._say_once(f"GPU {index} is not guarded: {error}")
                log.debug("where it failed", exc_info=True)
                if watch:
                    watch.lose_sight()
            finally:
                card.close()
            self._stop.wait(RETRY_SECONDS)

    def _check_tiers(self, watch: Watch) -> None:
        tiers = ", ".join(f"{tier:g}" for tier in watch.tiers)
        if watch.tiers != watch.settings.tiers_celsius:
            self._say_once(
                f"the guard's tiers are {tiers} °C, to stay within the card's limits", logging.INFO
            )
        if (trip := watch.settings.pdu_trip_celsius) is not None and trip < watch.tiers[-1]:
            tier = 1 + sum(trip >= each for each in watch.tiers)
            self._say_once(
                f"the PDU trips at {trip:g} °C, below the guard's tier {tier} (tiers: {tiers} °C): "
                "it may cut the power before the guard has done what it can"
            )

    def _say_once(self, text: str, level: int = logging.WARNING) -> None:
        mine = object()
        if self._said.setdefault(text, mine) is mine:  # in one step, since all threads start together
            log.log(level, "%s", text)

    def _tell(self, event: DeviceEvent) -> None:
        self._report(self._host.name, Reading(now_ms(), events=[event]))
