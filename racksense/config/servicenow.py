"""[servicenow]: where tickets go, and which are really sent."""

from racksense.config.section import HttpUrl, Section


class ServiceNowConfig(Section):
    url: HttpUrl | None = None
