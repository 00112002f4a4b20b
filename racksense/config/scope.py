"""Which part of the fleet a setting is for."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from racksense.config.section import Name, Section
from racksense.text.hostlist import host_matches


class Scope(Section):
    """Shell-style patterns; `host` may also be a host list. All that are given must match."""

    cluster: Name | None = None  # A shell-style pattern for the cluster.
    model: Name | None = None  # A pattern for the GPU's model.
    host: Name | None = None  # A pattern or a host list.

    def covers(self, cluster: str, host: str | None, model: str | None) -> bool:
        tests = (
            (cluster, self.cluster, fnmatchcase),
            (host, self.host, host_matches),
            (model, self.model, fnmatchcase),
        )
        return all(
            pattern is None or (name is not None and matches(name, pattern))
            for name, pattern, matches in tests
        )


def overrides_for(
    overrides: Iterable[Scope], cluster: str, host: str | None, model: str | None
) -> dict[str, object]:
    """A host's override beats a model's, which beats a cluster's; among equals, the later one."""
    matching = [override for override in overrides if override.covers(cluster, host, model)]
    matching.sort(key=lambda scope: (bool(scope.host), bool(scope.model), bool(scope.cluster)))
    return {
        name: getattr(override, name)
        for override in matching
        for name in override.model_fields_set - Scope.model_fields.keys()
    }
