"""Real damage to a finished run, to show that the checks can fail."""

from benchmarks.chaos.checks import HistoryCheck, TicketCheck
from racksense.sinks.history import History
from racksense.sinks.servicenow.standin import StandIn
from racksense.sinks.servicenow.ticket import IN_PROGRESS, NEW, RESOLVED

PLANTED = (
    *("tickets lost", "duplicates left", "recovered faults left open", "foreign tickets touched"),
    *("history rows lost", "history rows counted twice"),
    *("samples in rollups lost", "samples in rollups counted twice"),
)


def unnoticed(standin: StandIn, tickets: TicketCheck, history: History, rows: HistoryCheck) -> list[object]:
    """Plants one failure of each kind in PLANTED, and returns those that the checks miss."""
    before = tickets.failures(standin.tickets()) | rows.failures(history)
    _spoil_tickets(standin, tickets)
    _spoil_history(history)
    after = tickets.failures(standin.tickets()) | rows.failures(history)
    return [kind for kind in PLANTED if len(after[kind]) <= len(before[kind])]


def _spoil_tickets(standin: StandIn, check: TicketCheck) -> None:
    ours = [each for each in standin.tickets() if each["correlation_id"] in check.names]
    ours = [each for each in ours if each["number"] not in check.ended_by_people]
    ids = [each["correlation_id"] for each in standin.tickets()]
    alone = [each for each in ours if ids.count(each["correlation_id"]) == 1]
    recovered = next(each for each in alone if each["state"] == RESOLVED)
    lost, doubled, *_ = (each for each in alone if each is not recovered)
    standin.edit(recovered["number"], state=NEW)
    standin.delete(lost["number"])
    standin.open_ticket(correlation_id=doubled["correlation_id"])
    standin.edit(check.foreign[0]["number"], state=IN_PROGRESS)


def _spoil_history(history: History) -> None:
    for table in ("stored_gpu_samples", "stored_gpu_samples_1m"):
        history.free_sql(f"INSERT INTO {table} SELECT * FROM {table} WHERE host = 'n01' LIMIT 1", write=True)
        history.free_sql(
            f"ALTER TABLE {table} DELETE WHERE host = 'n06' AND index = 0 SETTINGS mutations_sync = 1",
            write=True,
        )
