"""Changing one GPU's power limit so that it can always be put back."""

import logging
import math

from racksense.errors import RacksenseError
from racksense.guard.auditing import GuardAudit, Outcome
from racksense.guard.card import Card
from racksense.guard.policy import Power
from racksense.guard.undo import UndoFile
from racksense.schemas.actions import Action
from racksense.schemas.telemetry import GpuInfo

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30


class Limit:
    def __init__(
        self, card: Card, gpu: str, info: GpuInfo, undo: UndoFile, audit: GuardAudit, mode: str
    ) -> None:
        self._card = card
        self._gpu = gpu
        self._lowest_watts = info.power_min_limit_watts
        self._undo = undo
        self._audit = audit
        self._mode = mode
        self._failed_at = -math.inf

    @property
    def is_owed(self) -> bool:
        return self._undo.changes.original_watts is not None

    def read(self) -> Power | None:
        """A limit that someone else has set becomes the one to go back to."""
        if self._lowest_watts is None or (watts := self._card.limit_watts()) is None:
            return None
        changes = self._undo.changes
        if changes.original_watts is not None and watts in changes.own_watts:
            return Power(watts, changes.original_watts, self._lowest_watts, self._card.draw_watts())
        if changes.original_watts not in (None, watts):
            log.info("someone else has set the power limit of %s to %g W; that stands", self._gpu, watts)
        self._settle(None)
        return Power(watts, watts, self._lowest_watts, self._card.draw_watts())

    def change(self, now: float, power: Power, watts: float, reason: str, urgent: bool) -> str | None:
        """Returns the outcome in words. Only if `urgent` does it advise, or retry soon after a failure."""
        raising = watts > power.limit_watts
        mode = "auto" if raising else self._mode  # What was lowered under auto goes back under advise too.
        if not urgent and (mode == "advise" or now - self._failed_at < _RETRY_SECONDS):
            return None
        action = Action(
            **self._audit.heading(self._gpu, mode),
            kind="power_limit",
            value=f"{watts:g}",
            previous=f"{power.limit_watts:g}",
            reason=reason,
        )
        change = f"power limit from {power.limit_watts:g} to {watts:g} W"
        if mode == "advise":
            self._audit.advise(action)
            return f"advised: {change}"
        state, detail = self._audit.perform(action, lambda: self._set(power, watts), raising)
        if state == "done":
            return change
        self._failed_at = now
        return f"failed: {change} ({detail})"

    def _set(self, power: Power, watts: float) -> Outcome:
        original_watts = power.original_watts
        try:
            # The way back is known already, so a full disk can't keep a limit down.
            if watts != original_watts:
                self._undo.update(original_watts=original_watts, own_watts=(power.limit_watts, watts))
            refusal = self._card.set_limit(watts)
            in_force = self._card.limit_watts()  # The driver may have rounded it.
        except RacksenseError as error:
            return "failed", str(error)
        if in_force is not None:
            self._settle(None if in_force == original_watts else original_watts, in_force)
        return ("failed", refusal) if refusal else ("done", "")

    def _settle(self, original_watts: float | None, in_force_watts: float = 0) -> None:
        own_watts = () if original_watts is None else (in_force_watts,)
        self._undo.update_if_possible(original_watts=original_watts, own_watts=own_watts)
