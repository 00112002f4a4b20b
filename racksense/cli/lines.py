"""Changes as lines of output: JSON for programs, text for people."""

import json
import threading

from racksense.schemas.actions import Action, in_words
from racksense.schemas.findings import Event, Incident, Status
from racksense.schemas.jobs import AffectedJob, jobs_in_words
from racksense.schemas.racks import Rack
from racksense.schemas.topics import Record
from racksense.sinks.servicenow import TicketChange
from racksense.times import iso

_ORDINARY = ("idle", "active")


def printable(text: str) -> str:
    """Text from a device must not move the cursor or start a line of its own."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def clock(time_ms: int) -> str:
    return iso(time_ms)[:19].replace("T", " ")


def gpu_name(status: Status) -> str:
    name = f"{status.host} GPU {status.gpu if status.index is None else status.index}"
    return name if status.instance is None else f"{name} MIG {status.instance}"


def status_words(status: Status, since: str = "") -> str:
    reasons = f" ({', '.join(status.reasons)})" if status.reasons else ""
    return f"{status.status}{reasons}{since}" + ", not usable" * (status.usable is False)


def no_recovery(incident: Incident) -> str:
    """To follow the time of its end, which would otherwise read as the fault's."""
    return " (rule removed)" * (incident.resolution == "rule_removed")


def action_text(action: Action) -> str:
    said = ": ".join(filter(None, (action.changed_by, action.note)))
    what = f"{action.id} {action.state}: {in_words(action)} - {action.reason}"
    return f"{clock(action.time_ms)}  action    {what}" + f" ({said})" * bool(said)


def rack_words(rack: Rack) -> str:
    name = rack.rack if rack.rack == rack.domain else f"{rack.rack} ({rack.domain})"
    why = next((f" - {text}" for text in (*rack.reasons, *rack.objections)), "")
    return f"{name}: {rack.state}, {rack.usable_gpus} of {rack.gpus} GPUs{why}"


def json_object(record: Record | TicketChange) -> dict[str, object] | None:
    match record:
        case Status():
            return _pick(record, "status", "host gpu instance status reasons usable index cluster")
        case Event():
            return _pick(record, "event", "kind code host gpu instance text cluster")
        case Incident():
            names = "id action severity cause culprit affected_gpus priority revision summary change advice"
            fields = _pick(record, "incident", f"{names} resolution duplicate_of host cluster affected_jobs")
            return fields | {"jobs": [_job(job) for job in record.jobs]}
        case Action():
            names = "id state kind target value previous reason mode revision changed_by note incident undoes"
            return _pick(record, "action", f"{names} cluster") | {"expires": iso(record.expires_ms)}
        case Rack():
            names = (
                "rack state usable_gpus gpus domain cluster reasons objections reservation customer policy"
            )
            return _pick(record, "rack", f"{names} in_repair removed")
    return None


def _job(job: AffectedJob) -> dict[str, object]:
    fields = {name: getattr(job, name) for name in ("job", "effect", "scheduler", "state", "name", "user")}
    return fields | {"started": iso(job.started_ms), "ended": job.ended_ms and iso(job.ended_ms)}


def _pick(record: Status | Event | Incident | Action | Rack, kind: str, names: str) -> dict[str, object]:
    return {"type": kind, "time": iso(record.time_ms)} | {
        name: getattr(record, name) for name in names.split()
    }


class Printer:
    """As text it leaves out moves between idle and active, which are the fleet at work."""

    def __init__(self, as_json: bool, *, flush: bool = True) -> None:
        self._as_json = as_json
        self._flush = flush
        self._troubled: set[tuple[str, str, int | None]] = set()
        self._unusable: set[tuple[str, str, int | None]] = set()
        self._lock = threading.Lock()

    def show(self, record: Record | TicketChange) -> None:
        if self._as_json:
            fields = json_object(record)
            line = json.dumps(fields, separators=(",", ":")) if fields else ""
        else:
            line = printable(self._text(record))
        if line:
            with self._lock:
                print(line, flush=self._flush)

    def _text(self, record: Record | TicketChange) -> str:
        match record:
            case Status():
                key = (record.host, record.gpu, record.instance)
                troubled, unusable = record.status not in _ORDINARY, record.usable is False
                if not troubled and key not in self._troubled and unusable == (key in self._unusable):
                    return ""
                (self._troubled.add if troubled else self._troubled.discard)(key)
                (self._unusable.add if unusable else self._unusable.discard)(key)
                return f"{clock(record.time_ms)}  status    {gpu_name(record)}: {status_words(record)}"
            case Event():
                what = " ".join(
                    str(part) for part in (record.kind, record.code, record.gpu) if part is not None
                )
                return (
                    f"{clock(record.time_ms)}  event     {record.host}: {what}  {record.text[:100]}".rstrip()
                )
            case Incident():
                first = record.action in ("open", "reopen")
                detail = record.evidence[0].text if first else record.change
                if first and record.jobs:
                    detail += f". {jobs_in_words(record.jobs, record.affected_jobs)}"
                what = f"{record.action} P{record.priority} {record.summary}"
                return f"{clock(record.time_ms)}  incident  {what} - {detail}"
            case Action() if record.state != "started":
                return action_text(record)
            case Rack():
                return f"{clock(record.time_ms)}  rack      {rack_words(record)}"
            case TicketChange():
                ticket = "not sent (shadow mode):" if record.shadow else record.number
                return f"{'':19}  ticket    {ticket} {record.action}: {record.summary}"
        return ""
