"""Incidents and their tickets."""

from racksense.queries.sql import latest_revisions
from racksense.schemas.findings import Incident
from racksense.sinks.history.recordings import Archive

_WITH_OPEN = "*, toBool(action != 'resolve') AS open"


def latest_incidents(where: str) -> str:
    return latest_revisions("incident_revisions", where, columns=_WITH_OPEN)


def latest_tickets(where: str) -> str:
    return latest_revisions("stored_ticket_revisions", where, "incident")


def revisions_in_all_runs(archive: Archive, incident: str) -> list[Incident]:
    query = "SELECT * FROM incident_revisions WHERE id = %(id)s ORDER BY revision"
    return archive.findings(Incident, query, id=incident)
