"""Incidents as pages: to webhooks and to Alertmanager, at least once."""

from racksense.sinks.paging.outbox import OUTBOX_FILE
from racksense.sinks.paging.pager import Pager

__all__ = ["OUTBOX_FILE", "Pager"]
