"""[api]: where the HTTP API listens, and who may use it."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from racksense.config.monitoring import Address, Port
from racksense.config.section import FilePath, Secret, Section
from racksense.listening import is_loopback

DEFAULT_PORT = 8470

Role: TypeAlias = Literal["read", "operate"]


class Token(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")]
    role: Role = "read"
    secret: Secret


class ApiTls(Section):
    certificate_file: FilePath
    key_file: FilePath | None = None  # None: it is in the certificate's file
    key_password: Secret | None = None


class ApiConfig(Section):
    enabled: bool = True
    address: Address = "127.0.0.1"
    port: Port | None = None  # None: DEFAULT_PORT, or a free one if that is taken
    host_names: list[Annotated[str, Field(pattern=r"^[a-z0-9_.-]{1,253}$")]] = []
    token: Annotated[list[Token], Field(max_length=1000)] = []
    anonymous: Role | Literal["none"] | None = None
    tls: ApiTls | None = None

    @property
    def anonymous_role(self) -> Role | None:
        """Every user of a machine can reach its loopback, so operating is never the default."""
        if self.anonymous is None:
            return None if self.token else "read"
        return None if self.anonymous == "none" else self.anonymous

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if not is_loopback(self.address) and (self.anonymous_role or not self.token):
            raise ValueError(
                "an address other than loopback needs at least one [[api.token]], and no anonymous role"
            )
        names = [token.name for token in self.token]
        if len(set(names)) < len(names):
            raise ValueError("two tokens have the same name")
        if "anonymous" in names:
            raise ValueError("the name `anonymous` is kept for requests without a token")
        return self
