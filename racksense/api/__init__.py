"""The HTTP API, served by the process that owns the history."""

from racksense.api.backend import Backend
from racksense.api.server import serve

__all__ = ["Backend", "serve"]
