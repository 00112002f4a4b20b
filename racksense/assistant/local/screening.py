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
_OBJECT = re.compile(r"the|an?|all|every|it|them|that|this|my|new|everything|anything")
_SUBJECTS = ("we", "they", "been", "has", "have")
_BEFORE_A_NAME = (
    *("in", "on", "for", "by", "per", "from", "at", "of", "with", "to", "without", "during", "among"),
    *("the", "our", "a", "is", "are", "was", "were", "be"),
)


def is_order(words: list[Word]) -> bool:
    """Whether it asks for a change."""
    for before, word, after in neighbours(words):
        if before.text not in _BEFORE_AN_ORDER or word.names:
            continue
        is_noun = before.text in ("and", "just") and word.senses.topics and not after.names
        if word.marks("act") or (word.marks("orders") and _has_object(word, after) and not is_noun):
            return True
    return False


def _has_object(verb: Word, after: Word) -> bool:
    """As "reboot n01" has, where "reboot count" has not."""
    if verb.text in ("take", "put") and after.text == "the":  # "Take the five that ..."
        return False
    is_thing = after.names or after.senses.nouns or re.search(r"\d", after.text)
    is_led = (
        _OBJECT.fullmatch(after.text)
        or after.number is not None
        or verb.text.endswith((" a", " the", " all"))
    )
    return bool(is_led or (is_thing and not after.marks("how_many", "filler")))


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
        guesses = [self._guess(*around, words) for around in neighbours(words)]
        return guesses if len({*guesses} - {*words}) <= _MOST_GUESSES else words

    def _guess(self, before: Word, word: Word, after: Word, words: list[Word]) -> Word:
        is_denial = word.text.startswith(("un", "non"))
        if (
            word.is_known
            or is_denial
            or not word.text.isalpha()
            or _may_be_logged(before, word, after, words)
        ):
            return word
        known, vectors = self._single_words
        cosines = vectors @ self._embedder.embed([word.text])[0]
        nearest, cosine = known[int(cosines.argmax())], float(cosines.max())
        is_inflected = word.text.endswith(("ed", "ing", "ly"))
        if cosine >= _SAME_MEANING and nearest.markers & {"max", "min", "average"}:
            return replace(word, senses=Senses(markers=nearest.markers))
        if cosine >= _AKIN and not is_inflected and (nearest.markers - {"filler", "again"} or nearest.values):
            return word  # It may well matter, but how is not sure.
        is_labelled = bool(before.senses.nouns) and not (before.is_plural or is_inflected or word.is_plural)
        is_synonym = cosine >= _SAME_MEANING and not is_labelled
        if is_synonym and nearest.topics and not (nearest.markers or nearest.values):
            return replace(word, senses=Senses(topics=nearest.topics))

        has_subject = bool(before.senses.nouns or before.names) or before.text in _SUBJECTS
        has_do = any(each.text in ("did", "do", "does") for each in words)
        is_verb = is_inflected or (
            has_subject and (has_do or after.text == "the" or after.marks("most", "least"))
        )
        is_idle = is_verb or (is_synonym and "filler" in nearest.markers)
        if not is_idle or _may_narrow(before, word, after, is_predicate=has_subject and is_verb):
            return word
        return replace(word, senses=Senses(markers={"filler"}))

    @cached_property
    def _single_words(self) -> tuple[list[Senses], Vectors]:
        singles = {phrase[0]: senses for phrase, senses in vocabulary().exact.items() if len(phrase) == 1}
        return list(singles.values()), self._embedder.embed(list(singles))


def _may_be_logged(before: Word, word: Word, after: Word, words: list[Word]) -> bool:
    has_logs = any("log" in each.senses.topics for each in words)
    return (
        before.marks("mention")
        or after.marks("mention")
        or (has_logs and not word.text.endswith(("ed", "ing")))
    )


def _may_narrow(before: Word, word: Word, after: Word, *, is_predicate: bool) -> bool:
    """Whether it stands where a name or an adjective would."""
    if before.text in ("is", "are", "was", "were") and word.text.endswith("ing") and after is not NOTHING:
        return False
    is_adjective = bool(after.senses.nouns or after.senses.topics) and not after.marks("filler", "most")
    is_named = before.text in _BEFORE_A_NAME or before.marks("which", "how_many", "by")
    return is_named or (is_adjective and not is_predicate)
