"""Understanding questions on this machine, from a vocabulary."""

from racksense.assistant.local.reader import LocalReader

__all__ = ["LocalReader"]
