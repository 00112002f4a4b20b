"""[supervisor]: the reliability goal, and when a host is worth a proposal. [passkeys]: who may answer."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from racksense.config.section import HttpUrl, Name, Section

Percent = Annotated[float, Field(gt=0, le=100)]
Points = Annotated[float, Field(gt=0, le=1000)]


class SupervisorConfig(Section):
    propose: bool = True  # If false, it only reports the goal and the ranks.
    # The time between rounds. A slow round stretches it.
    interval_seconds: Annotated[float, Field(ge=1, le=86_400)] = 300
    goal_percent: Percent = 99  # The share of GPU-hours that should be healthy.
    cluster_goal_percent: dict[Name, Percent] = {}  # For clusters with a goal of their own.
    goal_days: Annotated[float, Field(gt=0, le=90)] = 7  # The goal's period, up to now.
    top_percent: Percent = 5  # The share of the fleet's hosts that may get proposals, rounded up.
    ticket_points: Points = 5  # What a host needs for a ticket to be proposed.
    drain_points: Points = 10  # What it needs for a drain.
    # How long a proposal waits. One that expires is made again.
    answer_hours: Annotated[float, Field(ge=1, le=720)] = 96


class PasskeysConfig(Section):
    origin: HttpUrl | None = None  # The console's address. If unset, there are no passkeys.
    required: bool = False  # Whether every answer to an action over HTTP takes a passkey.

    @field_validator("origin")
    @classmethod
    def _as_a_browser_tells_it(cls, origin: str | None) -> str | None:
        if origin is None:
            return None
        parts = urlsplit(origin.lower())
        host = parts.hostname or ""
        if parts.path or parts.query or parts.fragment:
            raise ValueError("must be the console's address without a path, such as http://localhost:8470")
        if ":" in host or host.rpartition(".")[2].isdigit():
            raise ValueError("WebAuthn needs a host name, such as localhost, and no IP address")
        if parts.scheme == "http" and host != "localhost":
            raise ValueError("must start with https://, since browsers allow plain HTTP only for localhost")
        is_usual_port = parts.port in (None, {"http": 80, "https": 443}[parts.scheme])
        return f"{parts.scheme}://{host}" + ("" if is_usual_port else f":{parts.port}")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.required and self.origin is None:
            raise ValueError("required needs origin, the address at which people open the console")
        return self
