"""What a question is about, over which time, and which table answers it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from pydantic import model_validator

from racksense.queries.clocks import present
from racksense.queries.filter import Filter, NotFoundError
from racksense.queries.metrics import HOURS, MINUTES, SAMPLES, Grain
from racksense.queries.models import InRun, Moment, OneHost, Text, check_range
from racksense.queries.reader import Reader
from racksense.queries.roster import Roster, roster_at
from racksense.times import moment_of, to_ms

MAX_STEPS = 360
MAX_MINUTE_ROWS = 8_000_000

_DAY = 86_400
_STEPS_SECONDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, _DAY, 3 * _DAY)
_ROSTER_SECONDS = 60


class ScopeFilter(InRun):
    cluster: Text | None = None
    """Give one of `cluster`, `host` and `gpu`."""
    host: OneHost | None = None
    gpu: Text | None = None
    since: Moment | None = None
    """Default: an hour before `until`."""
    until: Moment | None = None
    """Default: now."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if [self.cluster, self.host, self.gpu].count(None) != 2:
            raise ValueError("give one of cluster, host and gpu")
        return self


@dataclass(frozen=True)
class Scope:
    reader: Reader
    asked: ScopeFilter
    host: str | None  # also a GPU's, since the tables are sorted by host
    since: datetime  # the start of a step
    until: datetime
    grain: Grain = SAMPLES
    step_seconds: int = 1

    @classmethod
    def of(cls, reader: Reader, asked: ScopeFilter, *, gpus: int | None = None) -> "Scope":
        """`gpus` is how many will be read, if that is more than a host's."""
        until = asked.until or present(reader, asked)
        since = asked.since or until - timedelta(hours=1)
        check_range(since, until)
        host = host_of(reader, asked, asked.gpu, until) if asked.gpu else asked.host
        scope = cls(reader, asked, host, since, until)
        if asked.cluster:
            gpus = len(scope.roster().within(asked.cluster).gpus)
        length = (until - since).total_seconds()
        step = next(each for each in _STEPS_SECONDS if length / each <= MAX_STEPS)
        grain = scope._finest(step, gpus)
        step = max(step, grain.seconds)
        start = moment_of(to_ms(since) // (step * 1000) * step * 1000)
        return replace(scope, since=start, grain=grain, step_seconds=step)

    def roster(self) -> Roster:
        """The present one, for who is in which cluster. That changes slowly."""
        return roster_at(self.reader, self.asked, None, _ROSTER_SECONDS)

    def query(self, *, whole_host: bool = False, before: timedelta = timedelta(0)) -> Filter:
        query = Filter(self.reader, self.asked).equal(cluster=self.asked.cluster, host=self.host)
        query.equal(gpu=None if whole_host else self.asked.gpu)
        return query.between("time", self.since - before, self.until)

    def table(self, kind: str) -> str:
        return f"stored_{kind}_samples{self.grain.suffix}"

    def _finest(self, step_seconds: int, gpus: int | None) -> Grain:
        """The coarsest that is fine enough; or a coarser, where that is too large or has expired."""
        minute_rows = (gpus or 0) * ((self.until - self.since) / timedelta(minutes=1))
        if step_seconds >= HOURS.seconds or minute_rows > MAX_MINUTE_ROWS:
            return HOURS
        fine_enough = (MINUTES,) if gpus or step_seconds >= MINUTES.seconds else (SAMPLES, MINUTES)
        age = moment_of(self.reader.clock_ms()) - self.since
        return next((grain for grain in fine_enough if age < grain.kept or self._has_rows(grain)), HOURS)

    def _has_rows(self, grain: Grain) -> bool:
        return self.query().exists(f"stored_gpu_samples{grain.suffix}")


def host_of(reader: Reader, asked: InRun, gpu: str, at: datetime) -> str:
    """Where it was then; or, if it came later, where it came."""
    query = Filter(reader, asked).equal(gpu=gpu)
    where, by_then = query.take(), query.between("time", None, at).take()
    rows = query.select(f"""
        SELECT host FROM stored_statuses WHERE {where}
        ORDER BY if({by_then}, -1, 1) * toUnixTimestamp64Milli(time) LIMIT 1""")
    if not rows:
        raise NotFoundError("there is no such GPU")
    return str(rows[0]["host"])
