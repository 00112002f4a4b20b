"""[history]: ClickHouse, embedded unless a server's URL is given."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from racksense.config.section import FilePath, HttpUrl, Secret, Section

HISTORY_FOLDER = "history"  # under data_dir, if it is embedded


_FINDING_SECONDS = 3


class HistoryConfig(Section):
    url: HttpUrl | None = None  # A ClickHouse server's HTTP address. If unset, ClickHouse is embedded.
    username: str = "default"  # The server's user. It creates the database, its tables and its views.
    password: Secret | None = None  # That user's password.
    ca_file: FilePath | None = None  # If unset, the system's authorities.
    # The database's name.
    database: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")] = "racksense"
    # How long `racksense history` gathers samples. Longer is cheaper. All else waits 3 s at most.
    batch_seconds: Annotated[float, Field(ge=0.1, le=60)] = 10

    @model_validator(mode="after")
    def _server_keys_need_a_server(self) -> Self:
        if self.url is None and (self.password or self.ca_file or self.username != "default"):
            raise ValueError("username, password and ca_file are for a server, so they need url")
        if self.ca_file and not (self.url or "").startswith("https:"):
            raise ValueError("ca_file needs a url that starts with https://")
        return self

    @property
    def finding_seconds(self) -> float:
        """The longest that anything but a sample waits."""
        return min(self.batch_seconds, _FINDING_SECONDS)
