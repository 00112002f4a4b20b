"""Words that rule a question out, and unknown ones that can safely be guessed at."""

import re
from dataclasses import replace
from functools import cached_property

from racksense.assistant.local.embedding import Embedder, Vectors
from racksense.assistant.local.vocabulary import Senses, vocabulary
from racksense.assistant.local.words import NOTHING, Word, neighbours

# Cosines between an unknown word and the nearest known one.
_SAME_MEANING = 0.72
_AKIN = 0.5
_MOST_GUESSES = 2

_GENERAL = re.compile(
    r"what (does|do) .*\b(mean|do|indicate)$|how (does|do) .* work$|^(explain|describe|define) (what|how)\b"
    r"|^what (is|are) (?!the |our |my |in |on )([\w-]+ ?){1,3}$|\bwhat causes\b"
)
_BEFORE_AN_ORDER = ("", "please", "pls", "you", "and", "then", "now", "just", "kindly", "also", "mind")
_OBJECTS = (
    "the",
    "a",
    "an",
    "all",
    "every",
    "it",
    "them",
    "that",
    "this",
    "my",
    "new",
    "everything",
    "anything",
)
_BEFORE_A_NAME = (
    *("in", "on", "for", "by", "per", "from", "at", "of", "with", "to", "without", "during", "among"),
    *("the", "our", "a", "is", "are", "was", "were", "be"),
)


def is_order(words: list[Word]) -> bool:
    """Whether it asks for a change."""
    for before, word, after in neighbours(words):
        if before.text not in _BEFORE_AN_ORDER or word.names:
            continue
        has_object = (
            after.text in _OBJECTS or after.number is not None or word.text.endswith((" a", " the", " all"))
        )
        has_object &= not (word.text in ("take", "put") and after.text == "the")  # "Take the five that ..."
        has_object |= bool(
            after.names or after.senses.nouns or re.search(r"\d", after.text)
        ) and not after.marks("how_many", "filler")
        is_noun = before.text in ("and", "just") and word.senses.topics and not after.names
        if word.marks("act") or (word.marks("orders") and has_object and not is_noun):
            return True
    return False


def is_general(words: list[Word]) -> bool:
    """Whether it asks for knowledge or advice."""
    if any(word.marks("general") and not word.names for word in words):
        return True
    is_particular = any(
        word.names or word.period or word.marks("by", "most", "now") or "state" in word.senses.values
        for word in words
    )
    return not is_particular and bool(_GENERAL.search(" ".join(word.text for word in words)))


class Guesser:
    """An unknown word may be a synonym, or idle. Where a name or an adjective would stand, it is neither."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def guessed(self, words: list[Word]) -> list[Word]:
        has_do = any(word.text in ("did", "do", "does") for word in words)
        has_logs = any("log" in word.senses.topics for word in words)
        guesses = [
            word if word.is_known else self._guess(before, word, after, has_do, has_logs)
            for before, word, after in neighbours(words)
        ]
        return (
            guesses
            if sum(a is not b for a, b in zip(words, guesses, strict=True)) <= _MOST_GUESSES
            else words
        )

    def _guess(self, before: Word, word: Word, after: Word, has_do: bool, has_logs: bool) -> Word:
        is_logged = (
            before.marks("mention")
            or after.marks("mention")
            or (has_logs and not word.text.endswith(("ed", "ing")))
        )
        if not word.text.isalpha() or is_logged or word.text.startswith(("un", "non")):
            return word
        known, vectors = self._single_words
        cosines = vectors @ self._embedder.embed([word.text])[0]
        nearest, cosine = known[int(cosines.argmax())], float(cosines.max())
        is_inflected = word.text.endswith(("ed", "ing", "ly"))
        if cosine >= _SAME_MEANING and nearest.markers & {"max", "min", "average"}:
            return replace(word, senses=Senses(markers=nearest.markers))
        if cosine >= _AKIN and not is_inflected and (nearest.markers - {"filler", "again"} or nearest.values):
            return word
        is_labelled = bool(before.senses.nouns) and not (before.is_plural or is_inflected or word.is_plural)
        is_synonym = cosine >= _SAME_MEANING and not is_labelled
        if is_synonym and nearest.topics and not (nearest.markers or nearest.values):
            return replace(word, senses=Senses(topics=nearest.topics))

        has_subject = bool(before.senses.nouns or before.names) or before.text in (
            "we",
            "they",
            "been",
            "has",
            "have",
        )
        is_verb = is_inflected or (
            has_subject and (has_do or after.text == "the" or after.marks("most", "least"))
        )
        is_adjective = bool(after.senses.nouns or after.senses.topics) and not after.marks("filler", "most")
        is_named = before.text in _BEFORE_A_NAME or before.marks("which", "how_many", "by")
        if before.text in ("is", "are", "was", "were") and word.text.endswith("ing") and after is not NOTHING:
            has_subject, is_named = True, False
        is_idle = is_verb or (is_synonym and "filler" in nearest.markers)
        if is_named or not is_idle or (is_adjective and not (has_subject and is_verb)):
            return word
        return replace(word, senses=Senses(markers={"filler"}))

    @cached_property
    def _single_words(self) -> tuple[list[Senses], Vectors]:
        singles = {phrase[0]: senses for phrase, senses in vocabulary().exact.items() if len(phrase) == 1}
        return list(singles.values()), self._embedder.embed(list(singles))
