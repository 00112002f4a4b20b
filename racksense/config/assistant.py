"""[assistant]: how questions are understood."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from racksense.config.section import FilePath, Section


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("must be a zone's name, such as Europe/Berlin or UTC") from None


ZoneName = Annotated[str, AfterValidator(_known_zone)]


class AssistantConfig(Section):
    timezone: ZoneName = "UTC"  # what "Saturday night" is in
    embedding_folder: FilePath | None = None  # None: download the model from the hub, once
