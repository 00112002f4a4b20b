"""One ServiceNow ticket for each incident, through outages, crashes and people's edits."""

from racksense.sinks.servicenow.desk import TicketDesk
from racksense.sinks.servicenow.entry import TicketChange
from racksense.sinks.servicenow.ledger import LEDGER_FILE

__all__ = ["LEDGER_FILE", "TicketChange", "TicketDesk"]
