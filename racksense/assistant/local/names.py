"""The site's names, as people type them."""

import re
from collections import defaultdict
from typing import TypeAlias

from racksense.assistant.local.vocabulary import Phrase, Senses, stems, vocabulary
from racksense.queries.questions.query import Dimension
from racksense.queries.questions.site import FIXED_NAMES, Site

Named: TypeAlias = dict[Dimension, list[str]]

# Names that are made of ordinary words, and that people shorten.
_WORDY: tuple[Dimension, ...] = ("part", "skill", "supplier", "model", "program")
_MOST_WORDY_NAMES = 1000
_MODEL_NUMBER = re.compile(r"[a-z]\d+$|^\d{4}$|\d\d[a-z]$")


class Names:
    """A wordy name also answers to its plural, its synonyms, and any telling part of it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        whole: defaultdict[Phrase, Named] = defaultdict(dict)
        partial: defaultdict[Phrase, Named] = defaultdict(dict)
        for dimension in _WORDY:
            for name in site.names.get(dimension, ())[:_MOST_WORDY_NAMES]:
                words = tuple(re.findall(r"[^\W_]+", name.casefold()))[:8]
                whole[stems(words)].setdefault(dimension, []).append(name)
                for piece in _telling_pieces(dimension, words):
                    partial[stems(piece)].setdefault(dimension, []).append(name)
        self._aliases = {phrase: partial[phrase] | whole[phrase] for phrase in {*whole, *partial}}
        self._stems = {stem for phrase in self._aliases for stem in phrase}

    def exactly(self, text: str) -> Named:
        meanings = self._site.meanings.get(text, {})
        return {dimension: [name] for dimension, name in meanings.items() if dimension not in FIXED_NAMES}

    def of(self, phrase: Phrase) -> Named:
        named = self._aliases.get(stems(phrase), {}) | self.exactly(" ".join(phrase))
        return named or (self.exactly("-".join(phrase)) if len(phrase) == 2 else {})  # "pdu r1a"

    def has_word(self, word: str) -> bool:
        return word in self._site.meanings or stems([word])[0] in self._stems


def _telling_pieces(dimension: Dimension, words: Phrase) -> list[Phrase]:
    if dimension == "program" and words[1:]:
        return []
    pieces = {words[first:last] for last in range(len(words) + 1) for first in range(last)}
    pieces |= {other for group in vocabulary().synonyms if pieces & group for other in group}
    return [piece for piece in pieces if _is_telling(dimension, piece)]


def _is_telling(dimension: Dimension, piece: Phrase) -> bool:
    senses = vocabulary().senses(piece) or Senses()
    has_other_use = senses.markers - {"beyond"} or {"part", "supplier"} & {*senses.nouns}
    return not has_other_use and (dimension != "model" or bool(_MODEL_NUMBER.search(piece[-1])))
