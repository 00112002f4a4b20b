"""[api]: where the HTTP API listens, and who may use it."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from racksense.config.monitoring import Address, Port
from racksense.config.section import FilePath, Secret, Section
from racksense.listening import is_loopback

DEFAULT_PORT = 8470

Role: TypeAlias = Literal["read", "operate"]


class Token(Section):
    # Who the caller is, in commands and logs.
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")]
    role: Role = "read"  # read allows GET and questions; operate allows every POST.
    secret: Secret  # At least 20 characters. It is read once, at the start.


class ApiTls(Section):
    certificate_file: FilePath  # In PEM. Without TLS, tokens cross the network in the clear.
    key_file: FilePath | None = None  # If unset, the key is in the certificate's file.
    key_password: Secret | None = None  # For an encrypted key.


class ApiConfig(Section):
    enabled: bool = True  # Whether the API and the console are served.
    address: Address = "127.0.0.1"  # The IP address to listen on.
    port: Port | None = None  # If unset, 8470, or a free one if that is taken. 0 takes any free one.
    # Names that it answers to, in lower case, besides localhost and IP addresses.
    host_names: list[Annotated[str, Field(pattern=r"^[a-z0-9_.-]{1,253}$")]] = []
    token: Annotated[list[Token], Field(max_length=1000)] = []
    # The role without a token, on loopback only. If unset: read without tokens, else none.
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
