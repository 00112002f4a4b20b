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

    agent: Port | None = None
    worker: Port | None = None
    history: Port | None = None
    tickets: Port | None = None
    actuator: Port | None = None
    run: Port | None = None


class MonitoringConfig(Section):
    address: Address = "127.0.0.1"
    ports: Ports = Ports()
    stuck_seconds: Annotated[float, Field(ge=1, le=3600)] = 120
