"""[agent]: what runs on each GPU host."""

from typing import Annotated

from pydantic import Field

from racksense.config.section import Name, Section


class AgentConfig(Section):
    cluster: Name = "default"
    host: Name | None = None  # None: the machine's host name
    interval_seconds: Annotated[float, Field(ge=0.1, le=3600)] = 10
    # A GPU that takes longer than this to answer is reported as hanging.
    hang_seconds: Annotated[float, Field(ge=0.1, le=600)] = 5
    spool_mebibytes: Annotated[int, Field(ge=1, le=16_384)] = 256
