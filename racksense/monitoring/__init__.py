"""racksense watching itself. The server is imported only for a role with a port: an agent must stay small."""

from collections.abc import Iterator
from contextlib import contextmanager

from racksense.config.monitoring import MonitoringConfig
from racksense.monitoring.vitals import Pulse, Vitals

__all__ = ["Pulse", "Vitals", "monitor"]


@contextmanager
def monitor(config: MonitoringConfig, role: str, port: int | None = None) -> Iterator[Vitals]:
    """The role's vitals, served on `port` or else on the role's configured one, if there is either."""
    vitals = Vitals(role, config.stuck_seconds)
    port = getattr(config.ports, role) if port is None else port
    if port is None:
        yield vitals
        return
    from racksense.monitoring.server import serve

    with serve(vitals, config.address, port):
        yield vitals
