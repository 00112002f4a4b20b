"""Questions in plain language, and typed queries. They change nothing, though they come by POST."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import Field

from racksense.api.auth.access import Caller, Identified
from racksense.api.backend import Backend
from racksense.assistant import answers
from racksense.assistant.answers import Answer, Reader
from racksense.assistant.suggesting import FollowUp, follow_ups
from racksense.assistant.wiring import SURVEY_SECONDS, reader_for
from racksense.config.assistant import ZoneName
from racksense.errors import InputError, RacksenseError
from racksense.queries.cache import Cache
from racksense.queries.models import InRun
from racksense.queries.questions import site
from racksense.queries.questions.query import MAX_QUESTION_CHARACTERS, Query
from racksense.queries.questions.site import Site
from racksense.text.quoting import quoted
from racksense.times import moment_of

QUESTIONS_A_MINUTE = 60  # of each caller
QUESTIONS_AT_ONCE = 3  # of all; fewer than the backend's queries, so that the console's pages keep a turn

router = APIRouter(tags=["Ask"])


class _Asked(InRun):
    timezone: Annotated[ZoneName, Field(max_length=100)] | None = None
    """What days and times without a zone are in, such as Europe/Berlin. Default: `assistant.timezone`."""


class Question(_Asked):
    question: str = Field(min_length=1, max_length=MAX_QUESTION_CHARACTERS)
    previous: Query | None = None
    """The last query of the answer before, which a follow-up such as "and last week?" builds on."""


class Typed(_Asked):
    query: Query


class Reply(Answer):
    follow_ups: list[FollowUp]
    """Queries that lead on from this answer, for `POST /query`."""


class Desk:
    """What a server keeps between questions."""

    def __init__(self, backend: Backend, clock: Callable[[], float] = time.monotonic) -> None:
        self.backend, self._clock = backend, clock
        self._reader: Reader | None = None
        self._sites = Cache(4)
        self._times: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=QUESTIONS_A_MINUTE))
        self._turns = threading.Semaphore(QUESTIONS_AT_ONCE)
        self._loading, self._counting = threading.Lock(), threading.Lock()

    @contextmanager
    def turn(self, caller: Caller) -> Iterator[None]:
        with self._counting:
            times, now = self._times[caller.name], self._clock()
            if len(times) == QUESTIONS_A_MINUTE and (wait := times[0] + 60 - now) > 0:
                raise _too_many(f"{caller.name} may ask {QUESTIONS_A_MINUTE} questions a minute", wait)
            if not self._turns.acquire(blocking=False):
                raise _too_many(f"{QUESTIONS_AT_ONCE} other questions are being answered", 2)
            times.append(now)
        try:
            yield
        except InputError as error:  # The config's fault, such as an endpoint's missing ca_file.
            raise RacksenseError(str(error)) from None
        finally:
            self._turns.release()

    def reader(self) -> Reader:
        """Loaded for the first question. After a failure, the next one tries again."""
        with self._loading:
            if self._reader is None:
                self._reader = reader_for(self.backend.config.assistant)
            return self._reader

    def site(self, asked: _Asked) -> Site:
        backend = self.backend
        run = asked.run or backend.run
        now = moment_of(backend.clock_ms()) if run == backend.run else None
        found = self._sites.get(
            run, SURVEY_SECONDS, lambda: site.survey(backend.select, run, backend.inventory(run), now)
        )
        if now is None and not found.tables:
            raise HTTPException(404, f"the history has no run {quoted(run)}")
        zone = ZoneInfo(asked.timezone or backend.config.assistant.timezone)
        return replace(found, now=now or found.now, zone=zone)


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


_AtDesk = Annotated[Desk, Depends(_desk)]


@router.post("/ask")
def ask_question(desk: _AtDesk, caller: Identified, asked: Question) -> Reply:
    """A question that is declined still gets a 200: see `refused` and `outcome`."""
    with desk.turn(caller):
        here = desk.site(asked)
        return _reply(
            answers.ask(asked.question, desk.reader(), here, desk.backend.select, asked.previous), here
        )


@router.post("/query")
def run_query(desk: _AtDesk, caller: Identified, asked: Typed) -> Reply:
    """As `/ask`, with no model involved."""
    with desk.turn(caller):
        here = desk.site(asked)
        return _reply(answers.answer([asked.query], here, desk.backend.select), here)


def _reply(answer: Answer, here: Site) -> Reply:
    leads = follow_ups(answer.queries[-1].query, here) if answer.queries and not answer.refused else []
    return Reply(**dict(answer), follow_ups=leads)


def _too_many(why: str, wait_seconds: float) -> HTTPException:
    seconds = int(wait_seconds) + 1
    return HTTPException(429, f"{why}; try again in {seconds} s", {"Retry-After": str(seconds)})
