"""The model ranks what a question may be about; the first intent that accounts for every word answers."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from racksense.assistant.checking import choose_source
from racksense.assistant.local.embedding import Embedder
from racksense.assistant.local.intents import Intent, Intents
from racksense.assistant.local.roles import MisfitError, cast
from racksense.assistant.local.screening import OFF_TOPIC, Screen
from racksense.assistant.local.shaping import Shape
from racksense.assistant.local.words import Cut, Word, cut
from racksense.assistant.measures import MEASURES
from racksense.assistant.query import PERIODS, DeclinedError, Query
from racksense.assistant.site import Site
from racksense.text.quoting import quoted

# Cosines between a question and an intent's nearest example.
_NEAR_ENOUGH = 0.25
_ON_TOPIC = 0.45
_SURELY_OFF_TOPIC = 0.6
_EACH_NEED = 0.25  # An intent that asks for more of the words is the more exact.

_PLACES = {"cluster", "rack", "host", "gpu", "nic", "switch", "port", "pdu", "breaker"}


class LocalReader:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._folder)

    @cached_property
    def _intents(self) -> Intents:
        return Intents(self._embedder)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._embedder)

    def read(self, question: str, site: Site, previous: Query | None) -> Sequence[Query]:
        whole = cut(question, site, previous, self._embedder.is_word)
        self._screen.refuse_orders(whole.words)
        try:
            return self._read(whole, site, previous)
        except DeclinedError as error:
            if (words := self._screen.without_chatter(whole.words)) == whole.words:
                raise
            try:
                return self._read(Cut(words, whole.periods), site, previous)
            except DeclinedError:
                raise error from None

    def _read(self, question: Cut, site: Site, previous: Query | None) -> list[Query]:
        ranked = self._intents.ranked(" ".join(_gist(word) for word in question.words))
        is_ours = any(word.names.keys() & _PLACES for word in question.words) or previous is not None
        nearest, cosine = ranked[0]
        is_ours |= nearest.measure != "off_topic" and cosine >= _ON_TOPIC
        is_ours |= all(word.is_known for word in question.words) and cosine < _SURELY_OFF_TOPIC
        question = question._replace(words=self._screen.understood(question.words, is_ours=is_ours))

        fits, misfits = [], []
        for intent, cosine in ranked:
            if intent.measure == "off_topic":
                continue
            roles = cast(question.words, intent, has_period=bool(question.periods))
            if not (needs := intent.needs_met(roles.found)) or (cosine < _NEAR_ENOUGH and not is_ours):
                continue
            try:
                queries = _queries(question, intent, site, previous, is_follow_up=False)
                fits.append((cosine + needs * _EACH_NEED, intent, queries))
            except (MisfitError, DeclinedError) as error:
                misfits.append((cosine + needs * _EACH_NEED, str(error)))

        if previous and previous.measure in MEASURES and (follow_up := _follow_up(question, ranked, site, previous, bool(fits))):
            return follow_up
        if fits and (is_ours or nearest.measure != "off_topic"):
            _, intent, queries = max(fits, key=lambda fit: fit[0])
            if intent.ask:
                raise DeclinedError("ambiguous", intent.ask)
            return queries
        if not is_ours:
            raise DeclinedError("off_topic", OFF_TOPIC)
        if not misfits and (unknown := [word.text for word in question.words if not word.is_known]):
            raise DeclinedError("unanswerable", f"I know nothing called {quoted(unknown[0])} here.")
        if misfits:
            raise DeclinedError("unanswerable", max(misfits)[1])
        nearest = next(intent for intent, _ in ranked if intent.measure != "off_topic")
        raise DeclinedError("ambiguous", f"I can't tell what to measure. Try “{nearest.examples[0]}”.")


def _gist(word: Word) -> str:
    """The examples have no names or dates, and a site's own would only pull the question away from them."""
    if word.marks("period"):
        return ""
    is_ordinary = word.senses.topics or word.senses.nouns or word.senses.values
    return f"the {next(iter(word.names))}" if word.names and not is_ordinary else word.text


def _follow_up(
    question: Cut, ranked: list[tuple[Intent, float]], site: Site, previous: Query, has_own_fit: bool
) -> list[Query] | None:
    """The same measure once more, if the words ask for no other."""
    if has_own_fit and not _refers_back(question.words):
        return None
    intent = next(intent for intent, _ in ranked if intent.measure == previous.measure and not intent.ask and not intent.group_by)
    try:
        return _queries(question, intent, site, previous, is_follow_up=True)
    except (MisfitError, DeclinedError):
        return None


def _refers_back(words: list[Word]) -> bool:
    text = " ".join(word.text for word in words)
    opening = r"(ok |okay )?(and|what about|how about|same|now|only|just|but|also)\b"
    return bool(re.match(opening, text) or re.search(r"\b(those|these|them|instead|same)\b", text))


def _queries(question: Cut, intent: Intent, site: Site, previous: Query | None, *, is_follow_up: bool) -> list[Query]:
    """One for each period that is named, as in "this week against last week"."""
    queries = []
    for period in question.periods or [None]:
        roles = cast(question.words, intent, has_period=period is not None)
        if roles.misfits:
            raise roles.misfits[0]
        fields = Shape(roles, intent, site).fields(period, is_follow_up=is_follow_up)
        if previous and (is_follow_up or _refers_back(question.words)):
            if is_follow_up and len(fields) == 1:
                raise MisfitError("", "What should I change?")
            fields = _built_on(previous, fields, has_period=period is not None)
        try:
            query = Query(**fields)
        except ValidationError as error:
            raise MisfitError("", f"I can't ask that: {error.errors()[0]['msg']}.") from None
        choose_source(query, MEASURES[query.measure])
        queries.append(query)
    return queries


def _built_on(previous: Query, fields: dict[str, Any], *, has_period: bool) -> dict[str, Any]:
    dimensions = MEASURES[fields["measure"]].dimensions
    kept = previous.model_dump(exclude_defaults=True)
    filters, new = kept.pop("filters", {}), fields.get("filters", {})
    if fields["measure"] != previous.measure:
        kept = {name: kept[name] for name in ("start", "end", "group_by", "order", "limit") if name in kept}
        filters = {name: values for name, values in filters.items() if name in _PLACES}
        if not set(previous.group_by) <= set(dimensions) & {*_PLACES, *PERIODS}:
            kept = {name: kept[name] for name in ("start", "end") if name in kept}
    if new.keys() & _PLACES:  # "And on n02?" moves, where "only the critical ones" narrows.
        filters = {name: values for name, values in filters.items() if name not in _PLACES}
    dropped = ["start", "end"] if has_period or "start" in fields else []
    if "group_by" in fields:
        dropped += ["order", "limit", *(["count"] if previous.count in fields["group_by"] else [])]
        filters = {name: values for name, values in filters.items() if name not in fields["group_by"]}
    if "count" in fields:
        dropped += ["group_by", "order", "limit"]
    if fields.keys() & {"above", "at_least", "below", "at_most"}:
        dropped += previous.bounds
    return {name: value for name, value in kept.items() if name not in dropped} | fields | {"filters": filters | new}
