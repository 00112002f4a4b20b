"""Stored state of older versions, converted as plain MessagePack values before it is read."""

from typing import Any


def from_version_1(value: Any) -> Any:
    """Changes the value in place, and returns it. Records are known by fields that only they have."""
    if isinstance(value, list):
        for item in value:
            from_version_1(item)
    elif isinstance(value, dict):
        for item in value.values():
            from_version_1(item)
        # A device keeps the resets of all its rules, and not only those of its Xids.
        if isinstance(xids := value.get("xids"), dict) and "resets_ms" in xids:
            # Those of verdicts were kept but never used, since a verdict may be about another GPU.
            resets_ms = xids.pop("resets_ms").items()
            counted = {
                rule: times for rule, times in resets_ms if rule.startswith("xid_") and rule != "xid_154"
            }
            value["past"] = {"resets_ms": counted}
        # Its statuses lack `usable`, so each source shows them again.
        if "status_revision" in value and "source" in value:
            value["statuses_due"] = True
        # A roster says which GPUs have been sampled on its host.
        if "nvlink_domain" in value and "nics" in value and isinstance(value.get("gpus"), list):
            value["proofs"] = [{"gpu": slot["id"], "since_ms": 0} for slot in value["gpus"]]
    return value
