"""What a webhook and an Alertmanager are sent. Text from a device is made plain, and is never a label."""

import hashlib
import hmac
from collections.abc import Mapping

from racksense.schemas.findings import Incident
from racksense.sinks.plain import field_value
from racksense.times import iso

WEBHOOK_VERSION = 1
_LAST_MS = 253_402_300_799_999  # the end of year 9999
_EVIDENCE_IN_ALERT = 10


def webhook_body(incident: Incident) -> dict[str, object]:
    """Fields are named one by one, so that a change to Incident can't change this version."""
    gpus = [_plain(slot, "id host index pci_address serial model") for slot in incident.gpus]
    evidence = [
        _plain(one, "device rule severity raised text") | {"since": _time(one.since_ms)}
        for one in incident.evidence
    ]
    names = (
        "run revision action change cluster cause culprit host severity priority summary advice "
        "affected_gpus faults slowdown_percent acknowledged_by resolution"
    )
    ids = {"id": incident.id, "duplicate_of": incident.duplicate_of, "earlier": incident.earlier}
    times = {"time": _time(incident.time_ms), "since": _time(incident.since_ms)}
    fields = {**ids, **_plain(incident, names), **times, "gpus": gpus, "evidence": evidence}
    return {"version": WEBHOOK_VERSION, "type": "incident", "incident": fields}


def signature(body: bytes, secret: str, now_ms: int) -> str:
    """The time is signed too, so that a receiver can refuse a request that was captured and sent again."""
    seconds = now_ms // 1000
    return (
        f"t={seconds},v1={hmac.new(secret.encode(), b'%d.%b' % (seconds, body), hashlib.sha256).hexdigest()}"
    )


def alert(
    incident: Incident, escalation: int, labels: Mapping[str, str], now_ms: int, lifetime_ms: int | None
) -> dict[str, object]:
    """With no lifetime it has ended. Labels are its identity, so what may change is an annotation."""
    own = {"alertname": "RacksenseIncident", "incident": incident.id, "cluster": incident.cluster}
    if escalation:
        own["incident_escalation"] = str(escalation)
    names = (
        "summary advice cause culprit host severity priority affected_gpus slowdown_percent "
        "acknowledged_by resolution duplicate_of revision"
    )
    annotations = {name: str(value) for name, value in _plain(incident, names).items() if value is not None}
    annotations["description"] = "\n".join(
        field_value(f"{one.device}, {one.rule}: {one.text}") for one in incident.evidence[:_EVIDENCE_IN_ALERT]
    )
    # Alertmanager takes an end that is still to come for an alert that is firing.
    if lifetime_ms is None or incident.action == "resolve":
        ends_ms = min(incident.time_ms, now_ms)
    else:
        ends_ms = now_ms + lifetime_ms
    return {
        "labels": {**labels, **own, "run": incident.run},
        "annotations": annotations,
        "startsAt": _time(min(incident.since_ms, now_ms, ends_ms - 1)),
        "endsAt": _time(ends_ms),
    }


def _plain(record: object, names: str) -> dict[str, object]:
    values = {name: getattr(record, name) for name in names.split()}
    return {name: field_value(one, 1000) if isinstance(one, str) else one for name, one in values.items()}


def _time(time_ms: int) -> str:
    return iso(min(max(time_ms, 0), _LAST_MS))
