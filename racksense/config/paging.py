"""[paging]: webhooks and Alertmanagers that are told of incidents."""

import re
from collections.abc import Callable
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, WrapValidator, field_validator, model_validator

from racksense.config.section import FilePath, HttpUrl, Name, Secret, Section
from racksense.config.servicenow import Scope
from racksense.listening import is_loopback
from racksense.schemas.findings import Incident

MAX_RECEIVERS = 32
OWN_LABELS = ("alertname", "incident", "cluster", "run")


def _as_written(url: str, check: Callable[[str], str]) -> str:
    """A webhook's path may need its last slash."""
    check(url)
    return url


class Receiver(Section):
    # Names the receiver in logs and in the outbox.
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]
    deliver: Annotated[list[Scope], Field(min_length=1)] = [Scope()]
    token: Secret | None = None  # For bearer authentication. Credentials need HTTPS, except on loopback.
    username: Name | None = None  # For basic authentication.
    password: Secret | None = None  # That user's password.
    ca_file: FilePath | None = None  # If unset, the system's authorities.
    timeout_seconds: Annotated[float, Field(gt=0, le=60)] = 10  # For connecting, and for each read and write.

    def delivers(self, incident: Incident) -> bool:
        return incident.deliverable and any(scope.covers(incident) for scope in self.deliver)

    def _check_credentials(self, urls: list[str]) -> Self:
        if (self.username is None) != (self.password is None) or (self.token and self.password):
            raise ValueError("give token, or username and password, or neither")
        for parts in map(urlsplit, urls if self.token or self.password else ()):
            if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
                raise ValueError("the url must start with https://, or credentials would travel in the clear")
        return self


class Webhook(Receiver):
    url: Annotated[HttpUrl, WrapValidator(_as_written)]  # Where each revision is posted. --verbose logs it.
    secret: Secret  # The key that signs each request.

    @model_validator(mode="after")
    def _safe(self) -> Self:
        return self._check_credentials([self.url])


class Alertmanager(Receiver):
    # The members of one Alertmanager cluster. Each is told everything, as Prometheus would tell them.
    urls: Annotated[list[HttpUrl], Field(min_length=1)]
    labels: dict[str, Name] = {}  # Added to each alert.
    # How often an open alert is sent again. It expires after ten times this.
    resend_seconds: Annotated[float, Field(ge=1, le=3600)] = 60

    @field_validator("labels")
    @classmethod
    def _spare_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if name in OWN_LABELS:
                raise ValueError(f"the label {name} is set by racksense")
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError("a label's name is letters, digits and underscores")
        return labels

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if len(set(self.urls)) < len(self.urls):
            raise ValueError("urls names one Alertmanager twice")
        return self._check_credentials(self.urls)


class PagingConfig(Section):
    webhooks: list[Webhook] = []
    alertmanagers: list[Alertmanager] = []

    @property
    def receivers(self) -> list[Receiver]:
        return [*self.webhooks, *self.alertmanagers]

    @model_validator(mode="after")
    def _few_and_distinct(self) -> Self:
        if len({receiver.name for receiver in self.receivers}) < len(self.receivers):
            raise ValueError("each webhook and Alertmanager needs a name of its own")
        if len(self.webhooks) + sum(len(one.urls) for one in self.alertmanagers) > MAX_RECEIVERS:
            raise ValueError(f"there may be at most {MAX_RECEIVERS} urls in all")
        return self
