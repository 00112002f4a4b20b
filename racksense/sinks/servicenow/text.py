"""What a ticket says. Everything in an incident may hold text from a device, and stays text."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from racksense.config.servicenow import ServiceNowConfig
from racksense.schemas.findings import Evidence, GpuSlot, Incident
from racksense.schemas.jobs import AffectedJob
from racksense.sinks.plain import cut, field_value, line, units
from racksense.sinks.servicenow.entry import RevisionNote
from racksense.sinks.servicenow.storm import STORM_CAUSE
from racksense.sinks.servicenow.ticket import PRIORITY, Stamp, digest
from racksense.times import iso

SHORT_LENGTH = 160
LONG_LENGTH = 4000

STILL_FAULTY = (
    "This ticket was resolved, but racksense still sees the fault. It leaves the ticket resolved, "
    "and will reopen it if the incident gets a new cause, a higher priority or another fault, "
    "or if the fault ends and then returns."
)
LEFT_OPEN = "The incident is over. The ticket stays open because someone is working on it."
CODE_REFUSED = "The incident is over, but ServiceNow did not let racksense resolve this ticket."

# ServiceNow derives priority as impact + urgency - 1.
_IMPACT_AND_URGENCY = {1: ("1", "1"), 2: ("2", "1"), 3: ("2", "2"), 4: ("3", "2")}
_ENDINGS = {
    "recovered": "The fault has cleared.",
    "replaced": "The part was replaced.",
    "retired": "The part was retired.",
    "dismissed": "An operator dismissed the fault.",
    "rule_removed": "Reason: rule removed. The fault is no longer watched, and may still be there.",
}


def correlation_id(incident_id: str) -> str:
    """The id itself, unless ServiceNow would cut it or a query would read something into it."""
    if re.fullmatch(r"(?!.*javascript:)[\w.:/@-]{1,100}", incident_id, re.ASCII | re.IGNORECASE):
        return incident_id
    return "racksense-" + hashlib.sha256(incident_id.encode()).hexdigest()[:40]


def headline(incident: Incident) -> str:
    return field_value(incident.summary, SHORT_LENGTH)


def content(
    incident: Incident, config: ServiceNowConfig, numbers: Mapping[str, str], follows: str | None = None
) -> dict[str, str]:
    """The fields that track the incident. `numbers` are the tickets of other incidents."""
    impact, urgency = _IMPACT_AND_URGENCY[min(max(incident.priority, 1), 4)]
    return {
        "short_description": headline(incident),
        "description": _description(incident, config, numbers, follows),
        "impact": impact,
        "urgency": urgency,
    }


def outgrows(incident: Incident, stamp: Stamp) -> bool:
    """Its priority is higher than the one last written, or is the same under another title."""
    title, _, priority = stamp.written
    for written, values in _IMPACT_AND_URGENCY.items():
        if digest(dict(zip(PRIORITY, values, strict=True)), PRIORITY) == priority:
            retitled = digest({"title": headline(incident)}, ("title",)) != title
            return incident.priority < written or (incident.priority == written and retitled)
    return False


def routing(incident: Incident, config: ServiceNowConfig) -> dict[str, str]:
    """The fields that say where a new ticket belongs."""
    fields = config.route(incident) | {"correlation_id": correlation_id(incident.id)}
    named = {"{host}": incident.host, "{cluster}": incident.cluster}
    if config.cmdb_item and all(name or place not in config.cmdb_item for place, name in named.items()):
        fields["cmdb_ci"] = field_value(
            config.cmdb_item.format(host=incident.host, cluster=incident.cluster), 255
        )
    return fields


def work_note(changes: Sequence[RevisionNote], closing_words: str = "") -> str:
    share = (LONG_LENGTH - max(400, units(closing_words))) // max(1, len(changes)) - 30
    lines = [f"{_time(change.time_ms)}: {line(change.text or change.action, share)}" for change in changes]
    return "\n".join(filter(None, [*lines, closing_words]))


def close_notes(incident: Incident, numbers: Mapping[str, str]) -> str:
    if incident.cause == STORM_CAUSE:
        ending = "No incident is waiting for a ticket."
    elif incident.duplicate_of:
        ending = f"It has the same cause as {_named(incident.duplicate_of, numbers)}."
    else:
        ending = _ENDINGS.get(incident.resolution or "", "")
    return line(f"Resolved by racksense at {_time(incident.time_ms)}. {ending} {incident.change}", 1000)


def worsened(incident: Incident, number: str) -> str:
    return (
        f"The incident got worse than {line(number, 40)} showed when it was ended. "
        f"Now P{incident.priority}: {headline(incident)}. {line(incident.advice, 700)}"
    )


def retitled(title: str) -> str:
    return f"The title was: {line(title, SHORT_LENGTH)}"


def rerouted(group: str) -> str:
    return f"The incident has changed, and is now routed to {line(group, 200)}."


def duplicate_note(kept_number: str) -> str:
    return f"This is a second ticket for the incident in {line(kept_number)}, where racksense will report."


def _description(
    incident: Incident, config: ServiceNowConfig, numbers: Mapping[str, str], follows: str | None
) -> str:
    if incident.cause == STORM_CAUSE:
        return _storm_description(incident)
    slowdown = incident.slowdown_percent
    where = [incident.culprit, incident.host and f"host {incident.host}", f"cluster {incident.cluster}"]
    facts = {
        "What": line(incident.summary, 300),
        "Cause": line(f"{incident.cause} ({incident.severity})", 80),
        "Where": line(", ".join(filter(None, where)), 300),
        "Since": _time(incident.since_ms),
        "Slowdown": f"{slowdown:.0f}% of the usual pace is lost" if slowdown else "",
        "Acknowledged by": line(incident.acknowledged_by or "", 100),
        "What to do": line(incident.advice, 700),
        "Recurrence of": line(follows or "", 40),
        "Earlier incidents here": line(", ".join(_named(one, numbers) for one in incident.earlier), 300),
        "Incident": correlation_id(incident.id),
    }
    if config.console_url:
        facts["Console"] = f"{config.console_url}/incidents/{quote(incident.id, safe='')}"[:400]
    text = "\n".join(f"{label}: {fact}" for label, fact in facts.items() if fact)
    jobs = [_job(job) for job in incident.jobs]
    room = (LONG_LENGTH - units(text)) // 3
    text += _list(f"Jobs affected ({incident.affected_jobs})", jobs, incident.affected_jobs, room)
    gpus = [_gpu(slot) for slot in incident.gpus]
    room = (LONG_LENGTH - units(text)) // 2
    text += _list(f"GPUs affected ({incident.affected_gpus})", gpus, incident.affected_gpus, room)
    ended = "ended" if incident.resolution == "rule_removed" else "cleared"
    evidence = [_evidence(one, ended) for one in incident.evidence]
    text += _list("Evidence", evidence, len(evidence), LONG_LENGTH - units(text))
    return cut(text, LONG_LENGTH)


def _storm_description(summary: Incident) -> str:
    text = f"What: {summary.summary}\nSince: {_time(summary.since_ms)}\nWhat to do: {summary.advice}"
    waiting, ended = (
        [line(f"{one.text} ({one.device})", 300) for one in summary.evidence if one.raised == still_open]
        for still_open in (True, False)
    )
    # The heading counts them all; a list holds what fits.
    text += _list("Ended without a ticket", ended, 0, (LONG_LENGTH - units(text)) // (2 if waiting else 1))
    return text + _list("Next for a ticket", waiting, 0, LONG_LENGTH - units(text))


def _list(title: str, items: list[str], total: int, room: int) -> str:
    if not (items or total):
        return ""
    text, shown = f"\n\n{title}:", 0
    for item in items:
        if units(text + item) + 30 > room:
            break
        text, shown = f"{text}\n- {item}", shown + 1
    return f"{text}\n- and {total - shown} more" if total > shown else text


def _gpu(slot: GpuSlot) -> str:
    labelled = {"slot": slot.index, "PCI": slot.pci_address, "serial": slot.serial}
    details = [f"{label} {value}" for label, value in labelled.items() if value is not None]
    return line(", ".join(filter(None, [slot.host, *details, slot.model, slot.id])), 250)


def _job(job: AffectedJob) -> str:
    ending = f"{job.state} at {_time(job.ended_ms)}" if job.ended_ms else job.state
    details = [line(job.name, 40), job.user and f"user {line(job.user, 40)}", ending]
    effect = "effect unknown" if job.effect == "unknown" else job.effect
    return line(f"{line(job.job, 130)}: {effect} ({', '.join(filter(None, details))})", 300)


def _evidence(evidence: Evidence, ended: str) -> str:
    state = evidence.severity if evidence.raised else ended
    since = _time(evidence.since_ms)
    return line(f"{evidence.device}, {evidence.rule} ({state}) since {since}: {evidence.text}", 400)


def _named(incident_id: str, numbers: Mapping[str, str]) -> str:
    return f"{numbers[incident_id]} ({incident_id})" if incident_id in numbers else incident_id


def _time(time_ms: int) -> str:
    try:
        return iso(time_ms)[:19].replace("T", " ") + " UTC"
    except OverflowError:
        return "an unknown time"
