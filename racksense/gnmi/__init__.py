"""A small gNMI client. Importing it loads gRPC, so do that only where a switch is in play."""

from racksense.gnmi.client import Connection, GnmiError, RefusedError, Subscription, set_values

__all__ = ["Connection", "GnmiError", "RefusedError", "Subscription", "set_values"]
