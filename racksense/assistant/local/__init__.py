"""Understanding questions on this machine, with a small sentence-embedding model."""

from racksense.assistant.local.reader import LocalReader

__all__ = ["LocalReader"]
