"""The fabric at one moment: what its counters read, laid over what the inventory intends."""

from racksense.api.fabric.routes import router

__all__ = ["router"]
