"""The phrases of vocabulary.toml, each with all that it can mean."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, TypeAlias

from racksense.queries.questions.query import Dimension

Phrase: TypeAlias = tuple[str, ...]

LONGEST_PHRASE = 6


@dataclass
class Senses:
    topics: set[str] = field(default_factory=set)
    nouns: list[Dimension] = field(default_factory=list)
    values: dict[Dimension, list[str]] = field(default_factory=dict)
    markers: set[str] = field(default_factory=set)  # also: filler, act, orders, beyond, general
    unit: str | None = None

    def add(self, other: "Senses") -> None:
        self.topics |= other.topics
        self.nouns += [noun for noun in other.nouns if noun not in self.nouns]
        self.markers |= other.markers
        self.unit = self.unit or other.unit
        for dimension, values in other.values.items():
            self.values[dimension] = list(dict.fromkeys([*self.values.get(dimension, ()), *values]))


class Vocabulary:
    def __init__(self, text: str) -> None:
        self.exact: defaultdict[Phrase, Senses] = defaultdict(Senses)
        self._stemmed: defaultdict[Phrase, Senses] = defaultdict(Senses)
        document = tomllib.loads(text)
        self.rewrites: dict[str, str] = document["rewrites"]
        groups = _split(document["words"].pop("synonyms"))
        self.synonyms = [{tuple(each.split()) for each in group.split(" = ")} for group in groups]
        for phrases, senses in _entries(document):
            for phrase in map(tuple, map(str.split, _split(phrases))):
                self.exact[phrase].add(senses)
                # "Updated" is no order, and "wills" no forecast.
                if not senses.markers & {"act", "orders", "again", "none", "trend"}:
                    self._stemmed[stems(phrase)].add(senses)
        for phrase, senses in self.exact.items():
            if senses == Senses(values=senses.values):  # "Resolved" is a state, and also speaks of resolving.
                senses.topics = set(self._stemmed[stems(phrase)].topics)
            elif senses == Senses(markers={"orders"}):  # "Rebooting" is an order only where one would stand.
                senses.add(self._stemmed[stems(phrase)])
            elif phrase[0] in ("most", "least", "more") and senses.topics:
                senses.markers.add(phrase[0])
            elif phrase[1:] == ("than",):  # "Hotter than" speaks of heat.
                senses.topics |= self.exact.get(phrase[:1], Senses()).topics
        self.words = {word for phrase in self.exact for word in phrase}

    def senses(self, phrase: Phrase) -> Senses | None:
        return self.exact.get(phrase) or self._stemmed.get(stems(phrase))


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary((files(__package__) / "vocabulary.toml").read_text("utf-8"))


def stems(words: Phrase | list[str]) -> Phrase:
    return tuple(map(_stem, words))


def _stem(word: str) -> str:
    word = re.sub(r"(?<=\w\w)(ies|ied)$", "y", word)
    word = re.sub(r"(?<=\w\w[^s])s$|(?<=\w\w[^e\W])ed$|(?<=\w\w\w)ing$", "", word)
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", re.sub(r"(?<=\w\w\w)e$", "", word))


def _split(phrases: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in phrases.split(",")]


def _entries(document: dict[str, Any]) -> Iterator[tuple[str, Senses]]:
    for topic, phrases in document["topics"].items():
        yield phrases, Senses(topics={topic})
    for noun, phrases in document["nouns"].items():
        yield phrases, Senses(nouns=[noun])
    for dimension, values in document["values"].items():
        for value, phrases in values.items():
            yield phrases, Senses(values={dimension: value.split()})
    for marker, phrases in (document["markers"] | document["words"]).items():
        yield phrases, Senses(markers={marker})
    for unit, phrases in document["units"].items():
        yield phrases, Senses(unit=unit)
