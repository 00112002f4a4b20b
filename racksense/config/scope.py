"""Which part of the fleet a setting is for."""

from fnmatch import fnmatchcase

from racksense.config.section import Name, Section


class Scope(Section):
    """Shell-style patterns. All that are given must match."""

    cluster: Name | None = None  # A shell-style pattern for the cluster.
    model: Name | None = None  # A pattern for the GPU's model.
    host: Name | None = None  # A pattern for the host.

    def covers(self, cluster: str, host: str | None, model: str | None) -> bool:
        pairs = ((self.cluster, cluster), (self.host, host), (self.model, model))
        return all(
            pattern is None or (name is not None and fnmatchcase(name, pattern)) for pattern, name in pairs
        )
