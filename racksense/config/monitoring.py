"""[monitoring]: where each role serves /metrics and /healthz."""

import ipaddress
from typing import Annotated

from pydantic import AfterValidator, Field

from racksense.config.section import Section


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise ValueError("must be an IP address, such as 127.0.0.1 or 0.0.0.0") from None


Address = Annotated[str, AfterValidator(_address)]
Port = Annotated[int, Field(ge=0, le=65_535)]  # 0: any free one


class Ports(Section):
    """A role without a port listens on none."""

    agent: Port | None = None  # For `racksense agent`. 0 takes any free port.
    worker: Port | None = None  # For `racksense worker`.
    history: Port | None = None  # For `racksense history`.
    tickets: Port | None = None  # For `racksense tickets`.
    actuator: Port | None = None  # For `racksense actuator`.
    run: Port | None = None  # For `racksense run`.


class MonitoringConfig(Section):
    address: Address = "127.0.0.1"  # Use 0.0.0.0 for a Prometheus on another machine.
    ports: Ports = Ports()
    # /healthz fails when a loop has made no progress for this long.
    stuck_seconds: Annotated[float, Field(ge=1, le=3600)] = 120
