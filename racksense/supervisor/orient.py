"""Orient: evidence and people's answers in, ranks out. Pure, so that the back-test runs the same code."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from racksense.supervisor.facts import DAY_MS, Evidence, Record

HALF_LIFE_DAYS = 7
WINDOW_DAYS = 30


class Sign(NamedTuple):
    points: Callable[[float], float]  # of one piece of evidence, by its amount
    one: str
    many: str


# Judgements, fitted to no data. One memory fault with all its signs stays under a ticket's 5 points, as it
# has an incident already. Counters and jobs come by the day, and a day's points are capped: so failed jobs
# alone never reach a ticket, nor correctable errors alone a drain.
SIGNS = {
    "critical_incident": Sign(lambda _: 2, "critical incident", "critical incidents"),
    "warning_incident": Sign(lambda _: 1, "warning incident", "warning incidents"),
    "xid": Sign(lambda _: 1.5, "burst of hardware Xids", "bursts of hardware Xids"),
    "uncorrectable": Sign(lambda n: min(2, n / 2), "uncorrectable ECC error", "uncorrectable ECC errors"),
    "correctable": Sign(
        lambda n: min(0.9, 0.3 * math.log10(1 + n)), "correctable ECC error", "correctable ECC errors"
    ),
    "remap": Sign(lambda n: min(3, n / 2), "newly remapped row", "newly remapped rows"),
    "node_failure": Sign(lambda n: min(2, n), "job lost to a node failure", "jobs lost to node failures"),
    "failed_job": Sign(lambda n: min(0.4, n / 10), "failed job", "failed jobs"),
}

# What the evidence before such an answer is multiplied by. Each applies once, however often it was given.
FEEDBACK = {
    "rejected": (0.5, "a proposal was rejected, so earlier evidence counts half"),
    "cleared": (0.2, "the host has been seen to, so earlier evidence counts a fifth"),
    "approved": (1.25, "a proposal was approved, so earlier evidence counts a quarter more"),
}

_LABELS_SHOWN = 5


@dataclass(frozen=True)
class Contribution:
    sign: str  # a key of SIGNS or of FEEDBACK
    points: float
    words: str


@dataclass(frozen=True)
class HostRank:
    rank: int  # from 1
    host: str
    cluster: str
    points: float
    contributions: list[Contribution]  # They add up to its points.

    @property
    def earned_points(self) -> float:
        """Without an approval's rise, which applies last: a yes to a ticket is no reason for a drain."""
        return self.points - sum(each.points for each in self.contributions if each.sign == "approved")


@dataclass(frozen=True)
class ClusterRank:
    rank: int
    cluster: str
    points_per_host: float
    hosts: int
    hosts_with_evidence: int
    worst_host: str | None
    contributions: list[Contribution]  # per host too


def rank_hosts(
    evidence: Iterable[Evidence], clusters: Mapping[str, str], record: Record, now_ms: int
) -> list[HostRank]:
    """Only hosts with evidence, the most at risk first. Whatever lies after `now_ms` is passed over."""
    answers = _last_answers(record)
    scored = []
    for host, its in by_host(evidence, now_ms).items():
        contributions = _contributions(its, answers.get(host, {}), now_ms)
        scored.append((math.fsum(each.points for each in contributions), host, contributions))
    scored.sort(key=lambda each: (-each[0], each[1]))
    return [
        HostRank(rank, host, clusters[host], total, contributions)
        for rank, (total, host, contributions) in enumerate(scored, 1)
    ]


def rank_clusters(hosts: list[HostRank], clusters: Mapping[str, str]) -> list[ClusterRank]:
    """By points per host, so that size alone puts none on top."""
    sizes = Counter(clusters.values())
    members: dict[str, list[HostRank]] = {name: [] for name in sizes}
    for host in hosts:
        members[host.cluster].append(host)
    means = {name: sum(host.points for host in its) / sizes[name] for name, its in members.items()}
    ranks = []
    for rank, name in enumerate(sorted(sizes, key=lambda name: (-means[name], name)), 1):
        its, shares = members[name], defaultdict(list)
        for each in (each for host in its for each in host.contributions):
            shares[each.sign].append(each.points / sizes[name])
        parts = [Contribution(sign, sum(each), _on_hosts(sign, len(each))) for sign, each in shares.items()]
        parts.sort(key=lambda part: -part.points)
        worst = its[0].host if its else None
        ranks.append(ClusterRank(rank, name, means[name], sizes[name], len(its), worst, parts))
    return ranks


def by_host(evidence: Iterable[Evidence], now_ms: int) -> dict[str, list[Evidence]]:
    found = defaultdict(list)
    for each in evidence:
        if now_ms - WINDOW_DAYS * DAY_MS <= each.time_ms <= now_ms:
            found[each.host].append(each)
    return found


def points(evidence: Evidence, now_ms: int) -> float:
    age_days = (now_ms - evidence.time_ms) / DAY_MS
    return SIGNS[evidence.kind].points(evidence.amount) * math.pow(0.5, age_days / HALF_LIFE_DAYS)


def explain(contributions: Iterable[Contribution], digits: int = 1) -> str:
    return "; ".join(f"{each.words} ({each.points:+.{digits}f})" for each in contributions)


def _last_answers(record: Record) -> dict[str, dict[str, int]]:
    """By host, when each answer of FEEDBACK was last given. A `clear` is one only after an approval."""
    answers: dict[str, dict[str, int]] = defaultdict(dict)
    for proposal in record.proposals:
        if proposal.verdict and proposal.answered_ms:
            said = [(proposal.verdict, proposal.answered_ms)]
            if proposal.verdict == "approved":
                later = [ms for ms in record.cleared_ms.get(proposal.host, ()) if ms >= proposal.answered_ms]
                said += [("cleared", min(later))] if later else []
            for answer, time_ms in said:
                answers[proposal.host][answer] = max(time_ms, answers[proposal.host].get(answer, 0))
    return answers


def _contributions(evidence: list[Evidence], answers: Mapping[str, int], now_ms: int) -> list[Contribution]:
    weights = [points(each, now_ms) for each in evidence]
    found = []
    for kind in {each.kind for each in evidence}:
        its = [(each, weight) for each, weight in zip(evidence, weights, strict=True) if each.kind == kind]
        total = math.fsum(weight for _, weight in its)
        found.append(Contribution(kind, total, _in_words(kind, [each for each, _ in its])))
    found.sort(key=lambda each: (-each.points, each.sign))
    for answer, (factor, words) in FEEDBACK.items():
        if earlier := [n for n, each in enumerate(evidence) if each.time_ms <= answers.get(answer, -1)]:
            found.append(Contribution(answer, (factor - 1) * math.fsum(weights[n] for n in earlier), words))
            for n in earlier:
                weights[n] *= factor
    return found


def _in_words(kind: str, evidence: list[Evidence]) -> str:
    amount, sign = round(sum(each.amount for each in evidence), 2), SIGNS[kind]
    count = f"{amount:,.2f}".rstrip("0").rstrip(".")
    labels = sorted({label for each in evidence for label in each.label.split(", ") if label})
    shown = ", ".join(labels[:_LABELS_SHOWN]) + ", …" * (len(labels) > _LABELS_SHOWN)
    words = f"{count} {sign.one if amount == 1 else sign.many}" + ", as its share" * bool(amount % 1)
    return f"{words}: {shown}" if shown else words


def _on_hosts(sign: str, count: int) -> str:
    what = SIGNS[sign].many if sign in SIGNS else f"feedback ({sign})"
    return f"{what} on {count:,} host{'s' * (count != 1)}"
