"""The reliability goal: healthy GPU-hours as a share of those that were meant to be worked."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from racksense.config.supervisor import SupervisorConfig
from racksense.queries.gpu_hours import HEALTHY, PLANNED
from racksense.supervisor.facts import Hours

_HOSTS_NAMED = 3


@dataclass(frozen=True)
class Loss:
    name: str
    gpu_hours: float


@dataclass(frozen=True)
class Goal:
    cluster: str | None
    """Null for the whole fleet."""
    goal_percent: float
    healthy_percent: float | None  # None without any hours that count
    met: bool | None
    healthy_gpu_hours: float
    lost_gpu_hours: float
    planned_gpu_hours: float
    """They count neither way."""
    budget_gpu_hours: float
    """What may be lost within the goal."""
    lost_to: list[Loss]  # the costliest first
    costliest_hosts: list[Loss]


def attainments(hours: list[Hours], config: SupervisorConfig) -> list[Goal]:
    """The fleet's, then each cluster's."""
    by_cluster = defaultdict(list)
    for each in hours:
        by_cluster[each.cluster].append(each)
    return [_attainment(None, hours, config.goal_percent)] + [
        _attainment(name, its, config.cluster_goal_percent.get(name, config.goal_percent))
        for name, its in sorted(by_cluster.items())
    ]


def _attainment(cluster: str | None, hours: list[Hours], goal_percent: float) -> Goal:
    healthy, planned = (sum(each.gpu_hours for each in hours if each.state == s) for s in (HEALTHY, PLANNED))
    losses = [each for each in hours if each.state not in (HEALTHY, PLANNED)]
    lost = sum(each.gpu_hours for each in losses)
    percent = 100 * (healthy / (healthy + lost)) if healthy + lost else None
    return Goal(
        cluster,
        goal_percent,
        percent,
        None if percent is None else percent >= goal_percent,
        healthy,
        lost,
        planned,
        (healthy + lost) * (100 - goal_percent) / 100,
        _added_up((each.state, each.gpu_hours) for each in losses),
        _added_up((each.host, each.gpu_hours) for each in losses)[:_HOSTS_NAMED],
    )


def _added_up(pairs: Iterable[tuple[str, float]]) -> list[Loss]:
    totals: dict[str, float] = defaultdict(float)
    for name, gpu_hours in pairs:
        totals[name] += gpu_hours
    return [Loss(*pair) for pair in sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))]
