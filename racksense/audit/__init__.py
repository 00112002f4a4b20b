"""A log of actions and approvals that shows tampering: each entry is signed, and names the one before."""

from racksense.audit.entries import AUDIT_FOLDER, BrokenLogError, read_entries
from racksense.audit.keys import PUBLIC_KEY_FILE, read_public_key
from racksense.audit.writing import AuditLog

__all__ = ["AUDIT_FOLDER", "PUBLIC_KEY_FILE", "AuditLog", "BrokenLogError", "read_entries", "read_public_key"]
