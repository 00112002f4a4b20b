"""[[agent.switch]]: a switch that speaks gNMI."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from racksense.config.section import ClientTls, Name, Secret, Section

MAX_SWITCHES = 256

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", re.ASCII)

Paths = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=32)]


class SwitchTls(ClientTls):
    server_name: Name | None = None  # The name in the switch's certificate. If unset, the address's host.


class SwitchConfig(Section):
    name: Name  # As in the inventory.
    address: str  # HOST:PORT. Proxy variables are ignored.
    username: Annotated[str, Field(pattern=r"^[ -~]{1,253}$")] | None = None  # In printable ASCII.
    password: Secret | None = None  # In printable ASCII.
    tls: SwitchTls = SwitchTls()
    plaintext: bool = False  # Without TLS, the password travels in the clear.
    # For each Set, and the least wait before a quiet subscription is ended.
    timeout_seconds: Annotated[float, Field(ge=0.1, le=600)] = 10
    preset: Literal["openconfig", "junos", "none"] = "openconfig"  # The paths to subscribe to.
    encoding: Literal["proto", "json_ietf", "json"] = "proto"  # For subscriptions. A Set uses json_ietf.
    paths: Paths = []  # More paths, beside the preset's.
    leaves: dict[str, Paths] = {}  # For a field such as queue.ecn_marks, the leaves that add up to it.

    @field_validator("address")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1]) < 65_536:
            raise ValueError("must be HOST:PORT")
        return address

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.password and not self.username:
            raise ValueError("password needs username")
        if self.plaintext and self.tls != SwitchTls():
            raise ValueError("give either tls or plaintext")
        if self.preset == "none" and not self.paths:
            raise ValueError('preset = "none" needs paths')
        return self
