"""What all sections of the config share."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from racksense.errors import InputError
from racksense.schemas.names import MAX_NAME_CHARACTERS


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _http_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme not in ("http", "https") or not rest.strip("/"):
        raise ValueError("must start with http:// or https://")
    if "@" in rest.partition("/")[0]:
        raise ValueError("must not hold a user name or password; use the keys meant for them")
    return url.rstrip("/")


# A relative path counts from the config file's folder.
FilePath = Annotated[Path, AfterValidator(_beside_config)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS)]


class Secret(Section):
    """Where to find a secret. It is read only when needed, so each role needs only its own."""

    env: str | None = None
    file: FilePath | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_literal(cls, value: Any) -> Any:
        if not isinstance(value, dict | Secret):
            raise ValueError('a secret is not written here; use { env = "NAME" } or { file = "PATH" }')
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either env or file")
        return self

    def reveal(self) -> str:
        if self.file is not None:
            try:
                return self.file.read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
                raise InputError(f"can't read the secret in {self.file}: {cause}") from None
        if not (value := os.environ.get(self.env or "")):
            raise InputError(f"the environment variable {self.env} should hold a secret, but is not set")
        return value
