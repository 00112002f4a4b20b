"""What the detectors have to say after one input record."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from racksense.processors.rulebook import Rulebook
from racksense.processors.state import State
from racksense.processors.troubles import Change
from racksense.schemas.findings import Event, Roster, Signal, Status
from racksense.schemas.topics import Record


@dataclass(slots=True)
class Turn:
    """The run's circumstances during one input record, and what that record brings about."""

    run: str
    rulebook: Rulebook
    now_ms: int
    # After an outage of the pipeline, silence counts from here.
    grace_ends_ms: int
    records: list[Record] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    rosters: list[Roster] = field(default_factory=list)


class Outbox(State):
    """Puts one source's name and revisions on what it says."""

    cluster: str
    source: str
    status_ms: int = 0
    signal_ms: int = 0
    # Revisions never fall below the time, so they go on rising even for a source that was forgotten.
    status_revision: int = 0
    event_revision: int = 0

    def status(
        self,
        turn: Turn,
        time_ms: int,
        gpu: str,
        index: int | None,
        instance: int | None,
        status: str,
        reasons: list[str],
    ) -> None:
        self.status_ms = max(self.status_ms, time_ms)
        self.status_revision = max(self.status_revision + 1, time_ms)
        place = (self.cluster, self.source, gpu, index, instance)
        turn.records.append(Status(turn.run, self.status_ms, *place, status, reasons, self.status_revision))

    def event(
        self,
        turn: Turn,
        time_ms: int,
        kind: str,
        *,
        gpu: str | None = None,
        instance: int | None = None,
        code: int | None = None,
        text: str = "",
    ) -> None:
        self.event_revision = max(self.event_revision + 1, time_ms)
        turn.records.append(
            Event(
                turn.run,
                time_ms,
                self.cluster,
                self.source,
                kind,
                self.event_revision,
                gpu,
                instance,
                code,
                text,
            )
        )

    def signals(self, turn: Turn, time_ms: int, device: str, changes: Iterable[Change]) -> None:
        for rule, state, trouble in changes:
            # The correlator sorts by time, which must not undo the order of a source's signals.
            self.signal_ms = max(self.signal_ms, time_ms)
            turn.signals.append(
                Signal(
                    self.signal_ms,
                    self.cluster,
                    self.source,
                    device,
                    rule,
                    trouble.cause,
                    state,
                    trouble.severity,
                    trouble.onset_ms,
                    trouble.text,
                    trouble.advice,
                )
            )
