"""The stand-in's tables: ServiceNow's documented rules for incidents, without the HTTP."""

import re
import uuid
from collections.abc import Callable, Mapping

from racksense.sinks.servicenow.ticket import CANCELLED, CLOSED, IN_PROGRESS, NEW, ON_HOLD, RESOLVED
from racksense.times import iso

Record = dict[str, str]

STATE_NAMES = {
    NEW: "New",
    IN_PROGRESS: "In Progress",
    ON_HOLD: "On Hold",
    RESOLVED: "Resolved",
    CLOSED: "Closed",
    CANCELLED: "Canceled",
}
CLOSE_CODES = (
    *("Duplicate", "Known error", "No resolution provided", "Resolved by caller", "Resolved by change"),
    *("Resolved by problem", "Resolved by request", "Solution provided", "Workaround provided", "User error"),
)
REFERENCES = {
    "assignment_group": "sys_user_group",
    "assigned_to": "sys_user",
    "caller_id": "sys_user",
    "cmdb_ci": "cmdb_ci",
}

_LENGTHS = {
    "correlation_id": 100,
    "correlation_display": 100,
    "short_description": 160,
    "description": 4000,
    "close_notes": 4000,
}
_WRITABLE = (
    dict.fromkeys([*_LENGTHS, *REFERENCES, "close_code", "hold_reason", "subcategory", "contact_type"], "")
    | {"state": NEW, "impact": "3", "urgency": "3", "category": "inquiry"}
)  # fmt: skip


class ApiError(Exception):
    def __init__(self, status: int, message: str, detail: str = "") -> None:
        self.status = status
        self.body = {"error": {"message": message, "detail": detail}, "status": "failure"}


class Tables:
    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self.close_codes = set(CLOSE_CODES)
        self.records: dict[str, dict[str, Record]] = {name: {} for name in ("incident", *REFERENCES.values())}
        self.work_notes: dict[str, list[str]] = {}

    def get(self, table: str, sys_id: str) -> Record:
        if (record := self.records[table].get(sys_id)) is None:
            detail = "Record doesn't exist or ACL restricts the record retrieval"
            raise ApiError(404, "No Record found", detail)
        return record

    def search(self, table: str, query: str) -> list[Record]:
        """`field=value` clauses joined by ^ and ^OR. One that names no column is dropped without a word."""
        records = list(self.records[table].values())
        columns = set().union(*records)
        groups: list[list[tuple[str, str]]] = []
        for clause in re.findall(r"(?:\^\^|[^^])+", query):
            if order := re.fullmatch(r"ORDERBY(DESC)?(\w+)", clause):
                column = order[2]
                records.sort(key=lambda record: record.get(column, ""), reverse=bool(order[1]))
                continue
            name, _, value = clause.removeprefix("OR").partition("=")
            if name in columns:
                if not (groups and clause.startswith("OR")):
                    groups.append([])
                groups[-1].append((name, value.replace("^^", "^").lower()))
        return [
            record
            for record in records
            if all(any(record.get(name, "").lower() == value for name, value in group) for group in groups)
        ]

    def insert(self, values: Mapping[str, str], user: str) -> Record:
        blank = _WRITABLE | {
            "sys_id": uuid.uuid4().hex,
            "number": f"INC{10_001 + len(self.work_notes):07}",
            "sys_class_name": "incident",
            "sys_created_on": self._now(),
            "sys_created_by": user,
            "opened_at": self._now(),
            "sys_mod_count": "-1",
            "reopen_count": "0",
            "work_notes": "",  # a journal: written to, never read back
        }
        return self.update(blank, values, user)

    def update(self, old: Record, values: Mapping[str, str], user: str) -> Record:
        if old["state"] in (CLOSED, CANCELLED):
            raise ApiError(403, "Operation Failed", "ACL Exception Update Failed due to security constraints")
        known = {name: value for name, value in values.items() if name in _WRITABLE or name.startswith("u_")}
        new = old | {name: value[: _LENGTHS.get(name)] for name, value in known.items()}
        self._enforce_policies(old, new)
        reopened = old["state"] == RESOLVED and new["state"] in (NEW, IN_PROGRESS, ON_HOLD)
        new |= {
            "priority": str(int(new["impact"]) + int(new["urgency"]) - 1),
            "active": str(new["state"] not in (CLOSED, CANCELLED)).lower(),
            "reopen_count": str(int(old["reopen_count"]) + reopened),
            "sys_mod_count": str(int(old["sys_mod_count"]) + 1),
            "sys_updated_on": self._now(),
            "sys_updated_by": user,
        }
        notes = self.work_notes.setdefault(new["sys_id"], [])
        if note := values.get("work_notes"):
            notes.append(note)
        self.records["incident"][new["sys_id"]] = new
        return new

    def _enforce_policies(self, old: Record, new: Record) -> None:
        if new["state"] not in STATE_NAMES or not {new["impact"], new["urgency"]} <= {"1", "2", "3"}:
            raise ApiError(400, "Invalid value", "state, impact or urgency is not one of its choices")
        missing = []
        if new["state"] == ON_HOLD and not new["hold_reason"]:
            missing.append("On hold reason")
        if new["state"] in (RESOLVED, CLOSED) and old["state"] != RESOLVED:
            if new["close_code"] not in self.close_codes:
                missing.append("Resolution code")
            if not new["close_notes"]:
                missing.append("Resolution notes")
        if missing:
            detail = f"Data Policy Exception: The following fields are mandatory: {', '.join(missing)}"
            raise ApiError(403, "Operation Failed", detail)

    def _now(self) -> str:
        return iso(self._clock())[:19].replace("T", " ")
