"""The gauges of tickets, pages and actions, which several services report."""

from collections import Counter

from racksense.monitoring import Vitals
from racksense.monitoring.catalogue import (
    PAGE_BACKLOG,
    PAGE_BACKLOG_AGE,
    TICKET_BACKLOG,
    TICKET_BACKLOG_AGE,
    UNFINISHED_ACTIONS,
)
from racksense.monitoring.vitals import Series
from racksense.schemas.actions import UNFINISHED
from racksense.sinks.actuators import Actuator
from racksense.sinks.paging import Pager
from racksense.sinks.servicenow import TicketDesk


def watch_deliveries(vitals: Vitals, desk: TicketDesk, pager: Pager) -> None:
    vitals.watch(TICKET_BACKLOG, lambda: desk.backlog().incidents)
    vitals.watch(TICKET_BACKLOG_AGE, lambda: desk.backlog().oldest_seconds)
    vitals.watch(PAGE_BACKLOG, lambda: {(name,): each.incidents for name, each in pager.backlog().items()})
    vitals.watch(
        PAGE_BACKLOG_AGE, lambda: {(name,): each.oldest_seconds for name, each in pager.backlog().items()}
    )


def watch_actions(vitals: Vitals, actuator: Actuator) -> None:
    def unfinished() -> Series:
        counts = Counter(action.state for action in actuator.actions())
        return {(state,): counts[state] for state in UNFINISHED}

    vitals.watch(UNFINISHED_ACTIONS, unfinished)
