"""The model ranks what a question may be about; the best intent that accounts for every word answers."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from racksense.assistant.local.casting import cast
from racksense.assistant.local.cutting import cut
from racksense.assistant.local.dates import Period
from racksense.assistant.local.embedding import Embedder
from racksense.assistant.local.following import built_on, refers_back
from racksense.assistant.local.framing import Framed, framings
from racksense.assistant.local.intents import Intent, Intents
from racksense.assistant.local.numbers import INCIDENT_ID
from racksense.assistant.local.roles import MisfitError, Roles
from racksense.assistant.local.screening import Guesser, is_general, is_order
from racksense.assistant.local.shaping import shape
from racksense.assistant.local.words import Word
from racksense.queries.questions.checking import choose_source
from racksense.queries.questions.measures import MEASURES
from racksense.queries.questions.query import PLACES, DeclinedError, Query
from racksense.queries.questions.site import Site
from racksense.text.quoting import quoted

OFF_TOPIC = (
    "I answer only from this fleet's history: GPUs, fabric, power, racks, incidents, jobs, logs and parts."
)

# Cosines between a question and an intent's nearest example.
_ON_TOPIC = 0.4
_SURELY_OFF_TOPIC = 0.6
_EACH_NEED = 0.25  # An intent that asks for more of the words is the more exact.

_MOST_FRAMINGS = 12


class LocalReader:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    @cached_property
    def _model(self) -> tuple[Embedder, Intents, Guesser]:
        embedder = Embedder(self._folder)
        return embedder, Intents(embedder), Guesser(embedder)

    def read(self, question: str, site: Site, previous: Query | None) -> Sequence[Query]:
        words = cut(question, site, previous, self._model[0].is_word)
        if is_order(words):
            raise DeclinedError("off_topic", "I only read the history, and can change nothing.")
        declines = []
        for framed in islice(framings(words), _MOST_FRAMINGS):
            try:
                return self._read(framed, site, previous)
            except DeclinedError as error:
                declines.append(error)
        raise declines[0] if declines else DeclinedError("off_topic", OFF_TOPIC)

    def _read(self, framed: Framed, site: Site, previous: Query | None) -> list[Query]:
        _, intents, guesser = self._model
        ranked, off_topic = intents.ranked(" ".join(map(_gist, framed.words)))
        if is_general(framed.words) or not (previous or _is_ours(framed.words, ranked[0][1], off_topic)):
            raise DeclinedError("off_topic", OFF_TOPIC)
        attempt = _Attempt(guesser.guessed(framed.words), framed.aside, site, previous)
        fits, misfits = [], []
        for intent, cosine in ranked:
            if (weight := attempt.weight(intent)) is not None:
                try:
                    fits.append((cosine + weight * _EACH_NEED, intent, attempt.queries(intent)))
                except (MisfitError, DeclinedError) as error:
                    misfits.append(
                        (-len(attempt.roles(intent).misfits), cosine + weight * _EACH_NEED, str(error))
                    )

        is_fragment = not any(
            word.senses.topics - {"have", "status"} or word.marks("how_many", "which")
            for word in framed.words
        )
        if previous and (not fits or is_fragment or refers_back(framed.words)):
            for intent in intents.of_measure(previous.measure):
                try:
                    return attempt.queries(intent, is_follow_up=True)
                except (MisfitError, DeclinedError):
                    pass
        if fits:
            _, intent, queries = max(fits, key=lambda fit: fit[0])
            if intent.ask:
                raise DeclinedError("ambiguous", intent.ask)
            return queries
        if off_topic > ranked[0][1] and not any(word.names.keys() & PLACES for word in framed.words):
            raise DeclinedError("off_topic", OFF_TOPIC)
        if stray := next((word for word in attempt.words if word.is_stray), None):
            raise DeclinedError("unanswerable", str(MisfitError.of(stray)))
        if misfits:
            raise DeclinedError("unanswerable", max(misfits)[-1])
        raise DeclinedError("ambiguous", f"I can't tell what to measure. Try “{ranked[0][0].examples[0]}”.")


def _is_ours(words: list[Word], cosine: float, off_topic: float) -> bool:
    if any(word.names.keys() & PLACES or INCIDENT_ID.fullmatch(word.text) for word in words):
        return True
    if any(word.senses.topics & {"why", "run", "slow"} for word in words) and any(
        word.text.isdigit() and word.text[3:] for word in words
    ):
        return True
    if not any(word.is_stray for word in words):
        return off_topic < max(cosine, _SURELY_OFF_TOPIC)
    return cosine >= max(off_topic, _ON_TOPIC)


def _merged(queries: list[Query]) -> list[Query]:
    """Two whole months that touch are one query by month."""
    if len(queries) != 2 or queries[0].keys or not all(each.start and each.end for each in queries):
        return queries
    first, last = sorted(queries, key=lambda query: str(query.start))
    is_monthly = all(
        moment and (moment.day, moment.hour) == (1, 0) for moment in (first.start, first.end, last.end)
    )
    is_short = all(each.start and each.end and (each.end - each.start).days < 32 for each in queries)
    if first.end == last.start and is_monthly and is_short and "month" in MEASURES[first.measure].dimensions:
        return [first.model_copy(update={"end": last.end, "group_by": ["month"]})]
    return queries


def _gist(word: Word) -> str:
    """The examples have no names or dates, and a site's own would only pull the question away from them."""
    if word.period:
        return ""
    return f"the {next(iter(word.names))}" if word.names and not word.is_ordinary else word.text


class _Attempt:
    """One framing of a question, to be tried with each intent."""

    def __init__(self, words: list[Word], aside: list[Word], site: Site, previous: Query | None) -> None:
        self.words, self._aside, self._site, self._previous = words, aside, site, previous
        self._periods = [word.period for word in words if word.period]

    def roles(self, intent: Intent) -> Roles:
        return cast(self.words, intent)

    def weight(self, intent: Intent) -> int | None:
        """None unless it has all that it needs. What the site measures weighs more than what it doesn't."""
        needs = intent.needs_met(self.roles(intent).found)
        source = MEASURES[intent.measure].sources[0]
        return needs + (not source.device or f"{source.table}_1h" in self._site.tables) if needs else None

    def queries(self, intent: Intent, *, is_follow_up: bool = False) -> list[Query]:
        """One for each period that is named, as in "this week against last week"."""
        queries = []
        periods: list[Period | None] = [*self._periods] or [None]
        for period in periods:
            roles = self.roles(intent)
            roles.has_context = bool(self._previous) and (is_follow_up or refers_back(self.words))
            fields = shape(roles, self._site, period, self._previous if is_follow_up else None)
            if is_follow_up and len(fields) == 1:
                raise MisfitError("What should I change?")
            if self._previous and roles.has_context:
                fields = built_on(self._previous, fields)
            try:
                queries.append(Query(**fields))
            except ValidationError as error:
                raise MisfitError(f"I can't ask that: {error.errors()[0]['msg']}.") from None
            choose_source(queries[-1], MEASURES[intent.measure])
        self._check_aside(intent, queries[0])
        return _merged(queries)

    def _check_aside(self, intent: Intent, query: Query) -> None:
        """What was left out must not be something that this query could have been narrowed by."""
        if intent.group_by and any(word.senses.nouns and not word.names for word in self._aside):
            raise MisfitError("What happened to what?")
        filters = cast([word for word in self._aside if not word.names.keys() & PLACES], intent).filters
        unused = {*MEASURES[intent.measure].dimensions} - {"text", *query.filters, *query.keys}
        if dimension := next((each for each in filters if each in unused), None):
            raise MisfitError(f"Should I keep to {dimension} {quoted(filters[dimension][0])}?")
