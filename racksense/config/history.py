"""[history]: ClickHouse, embedded unless a server's URL is given."""

from racksense.config.section import HttpUrl, Section


class HistoryConfig(Section):
    url: HttpUrl | None = None
