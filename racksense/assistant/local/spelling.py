"""Corrects typos."""

import re
from functools import cache
from string import ascii_lowercase

from spellchecker import SpellChecker

from racksense.assistant.local.dates import NUMBERS, TIME_WORDS
from racksense.assistant.local.names import Names
from racksense.assistant.local.vocabulary import vocabulary

_WORD = re.compile(r"(?<![\w./-])[a-z]{3,16}(?![\w/-])")


def mended(text: str, names: Names, acronyms: set[str]) -> str:
    """A word that is neither ours nor English becomes the one of ours that is one typo away, if any is."""

    def is_ours(word: str) -> bool:
        is_listed = word in vocabulary().words or word in TIME_WORDS or word in NUMBERS
        return is_listed or bool(vocabulary().senses((word,))) or names.has_word(word)

    def mend(match: re.Match[str]) -> str:
        word = match[0]
        if word in acronyms or is_ours(word) or word in _english():
            return word
        known = list(filter(is_ours, _corrections(word)))
        return next(
            (each for each in known if each in vocabulary().words or each in _english()), [*known, word][0]
        )

    return _WORD.sub(mend, text)


@cache
def _english() -> SpellChecker:
    return SpellChecker(language="en")


def _corrections(word: str) -> list[str]:
    """The likeliest first. A short word has too many neighbours, and the first letter is seldom wrong."""
    halves = [(word[:place], word[place:]) for place in range(1, len(word) + 1)]
    return [
        *(head + tail[1::-1] + tail[2:] for head, tail in halves),
        *(head + letter + tail for head, tail in halves for letter in ascii_lowercase),
        *(head + tail[1:] for head, tail in halves if len(word) > 4),
        *(head + letter + tail[1:] for head, tail in halves for letter in ascii_lowercase if len(word) > 5),
    ]
