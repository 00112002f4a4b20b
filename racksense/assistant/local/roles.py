"""What each word does in a question, supposing one intent."""

from dataclasses import dataclass, field
from typing import Self

from racksense.assistant.local.intents import Intent
from racksense.assistant.local.words import NOTHING, Word
from racksense.queries.questions.measures import MEASURES, Measure
from racksense.queries.questions.query import Dimension
from racksense.text.quoting import quoted


class MisfitError(Exception):
    """The intent can't account for the question."""

    @classmethod
    def of(cls, word: Word) -> Self:
        if not word.is_known:
            return cls(f"I know nothing called {quoted(word.text)} here.")
        if word.is_stray:
            return cls(f"I can't answer for {quoted(word.text)} from the history.")
        return cls(f"I can't tell how {quoted(word.text)} fits in.")


@dataclass
class Roles:
    """Words are told apart by their places."""

    words: list[Word]
    intent: Intent
    filters: dict[Dimension, list[str]] = field(default_factory=dict)
    bounds: dict[str, float] = field(default_factory=dict)
    nouns: dict[int, Dimension] = field(default_factory=dict)
    used: set[int] = field(default_factory=set)  # by a filter or a bound
    found: set[str] = field(default_factory=set)  # what an intent's needs are looked for in
    has_context: bool = False  # It builds on an earlier question.
    misfits: list[Word] = field(default_factory=list)

    @property
    def measure(self) -> Measure:
        return MEASURES[self.intent.measure]

    @property
    def has_period(self) -> bool:
        return any(word.period for word in self.words)

    def at(self, place: int) -> Word:
        return self.words[place] if 0 <= place < len(self.words) else NOTHING

    def marked(self, *markers: str) -> list[int]:
        """The places of those unused words that have one of the markers."""
        return [
            place for place, word in enumerate(self.words) if place not in self.used and word.marks(*markers)
        ]

    def says(self, text: str) -> bool:
        return any(word.text == text for place, word in enumerate(self.words) if place not in self.used)

    def opens_clause(self, place: int) -> bool:
        before = self.at(place - 1)
        return (
            place == 0
            or before.clause != self.words[place].clause
            or before.text in ("and", "so", "me", "know")
        )

    def filter(self, dimension: Dimension, values: list[str], *places: int) -> None:
        self.filters[dimension] = list(dict.fromkeys([*self.filters.get(dimension, ()), *values]))
        self.found |= {dimension, *(f"{dimension}={value}" for value in values)}
        self.used.update(places)
