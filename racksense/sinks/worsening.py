"""Whether an incident has got worse, so that someone who dealt with it must hear of it again."""

from collections.abc import Collection

from racksense.schemas.findings import Incident


def escalates(before: Incident, incident: Incident, causes: Collection[str]) -> bool:
    """It has a higher priority, or a cause that is not among the `causes` it has had since it last opened."""
    return incident.priority < before.priority or incident.cause not in {before.cause, *causes}


def spreads(before: Incident, incident: Incident) -> bool:
    """It has taken in another fault, or one has come back."""
    if before.faults or not incident.faults:
        return incident.faults > before.faults
    # A first count rises from 0 whatever has happened, so only the evidence can tell.
    raised = {(one.device, one.rule) for one in before.evidence if one.raised}
    return any(one.raised and (one.device, one.rule) not in raised for one in incident.evidence)


def causes_with(incident: Incident, causes: Collection[str]) -> list[str]:
    """The causes that the incident has had since it last opened, this revision's included."""
    return [incident.cause] if incident.action == "reopen" else sorted({*causes, incident.cause})
