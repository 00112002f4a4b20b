"""Words that rule a question out, and those that can safely be passed over."""

import re
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from racksense.assistant.local.embedding import Embedder, Vectors
from racksense.assistant.local.vocabulary import Senses, vocabulary
from racksense.assistant.local.words import Word
from racksense.assistant.query import DeclinedError
from racksense.text.quoting import quoted

OFF_TOPIC = "I answer only from this fleet's history: GPUs, fabric, power, racks, incidents, jobs, logs and parts."

# Cosines between an unknown word and the nearest known one.
_SAME_MEANING = 0.72
_AKIN = 0.5
_MOST_PASSED_OVER = 2

_GENERAL = re.compile(
    r"what (does|do) .*\b(mean|do|indicate)$|how (does|do) .* work$|^(explain|describe|define) (what|how)\b"
    r"|^what (is|are) (?!the |our |my |in |on )([\w-]+ ?){1,3}$|\bwhat causes\b"
)
_PREPOSITIONS = ("in", "on", "for", "by", "per", "from", "at", "of", "with", "to", "without", "during", "among")
_POLITE = ("please", "pls", "you", "and", "then", "now", "just", "kindly", "ahead and", "also", "to", "us")
_AUXILIARIES = ("is", "are", "was", "were", "has", "have", "had", "did", "do", "does", "can", "could", "would")
_OPENERS = ("it", "there", "people", "looking", "just", "got", "heard", "doing", "writing", "putting", "working", "trying", "checking")
_PERSONAL = re.compile(r"\b(i|my|me|we|our|boss|manager|someone|finance|management|need|needs|asking|thanks)\b")


class Screen:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def refuse_orders(self, words: list[Word]) -> None:
        for before, word, after in zip([Word(""), *words], words, [*words[1:], Word("")], strict=False):
            opens = not before.text or before.clause != word.clause or before.text in _POLITE[:-2]
            has_object = after.text in ("the", "a", "an", "all", "every", "it", "them", "that", "this", "my")
            has_object |= bool(after.names or after.senses.nouns) and not after.marks("how_many", "filler")
            is_noun = before.text in ("and", "just") and word.senses.topics and not after.names
            if not word.names and (word.marks("act") or (word.marks("orders") and opens and has_object and not is_noun)):
                if opens or not _PERSONAL.search(" ".join(w.text for w in words if w.clause == word.clause)):
                    raise DeclinedError("off_topic", "I only read the history, and can change nothing.")

    def without_chatter(self, words: list[Word]) -> list[Word]:
        """Drops such clauses as "I'm writing the weekly report", but for their names and periods."""
        kept = []
        for clause in dict.fromkeys(word.clause for word in words):
            own = [word for word in words if word.clause == clause]
            says_something = any(
                word.marks("how_many", "which", "why") or word.text in ("except", "excluding", "only", "how", "why")
                for word in own
            ) or own[0].marks("by", "none", "any", "who") or own[0].text in _AUXILIARIES  # fmt: skip
            is_personal = _PERSONAL.search(" ".join(word.text for word in own)) or own[0].text in _OPENERS
            is_personal = is_personal or (len(own) > 2 and any(word.text in _AUXILIARIES for word in own[1:]))
            is_aside = own[0].text in ("for", "before", "quick", "ahead", "sanity", "hey", "hi", "good", "morning")
            is_aside &= len(own) > 2 or own[0].text != "for"
            is_aside &= not any(word.senses.nouns for word in own)
            if says_something or not (is_personal or is_aside) or own[0].marks("list"):
                kept += own
            elif not any(word.marks("none") for word in own):
                kept += [word for word in own if word.names.keys() - {"skill", "program"} or word.marks("period")]
                kept += [word for word in own if not word.is_known and not word.text.isalpha()]
                kept += [word for pair in pairwise(own) if pair[0].text == "job" and pair[1].number for word in pair]
        return kept or words

    def understood(self, words: list[Word], *, is_ours: bool) -> list[Word]:
        """Each word with a sense. Raises DeclinedError where one has none that is safe to assume."""
        text = " ".join(word.text for word in words)
        is_plain = not any(word.names or word.marks("period", "by", "most", "now", "average") or word.senses.values.keys() & {"state"} for word in words)
        if any(word.marks("general") and not word.names for word in words) or (is_plain and _GENERAL.search(text)):
            raise DeclinedError("off_topic", OFF_TOPIC)
        # Any word may be what the logs are searched for. One that is not will fit no intent.
        is_quoting = is_ours and any("log" in word.senses.topics for word in words)
        passed_over, known = 0, []
        for place, word in enumerate(words):
            if not word.is_known and not (is_quoting and words[place - 1].marks("mention")):
                word = self._guess(words, place)
                passed_over += not is_quoting
            is_beyond = word.marks("beyond") and not word.names and not is_quoting
            if (is_beyond or passed_over > _MOST_PASSED_OVER or not word.is_known) and not is_ours:
                raise DeclinedError("off_topic", OFF_TOPIC)
            if is_beyond:
                raise DeclinedError("unanswerable", f"I can't answer for {quoted(word.text)} from the history.")
            known.append(word)
        return known

    def _guess(self, words: list[Word], place: int) -> Word:
        """An unknown word may be a synonym or an idle verb. Where a name or an adjective would stand, it is not."""
        word = words[place]
        before = words[place - 1] if place and words[place - 1].clause == word.clause else Word("")
        after = next((each for each in words[place + 1 : place + 2] if each.clause == word.clause), Word(""))
        if not word.text.isalpha():
            return word
        singles, vectors = self._singles
        cosines = vectors @ self._embedder.embed([word.text])[0]
        nearest, cosine = singles[int(cosines.argmax())], float(cosines.max())
        is_form = word.text.endswith(("ed", "ing", "ly"))
        if cosine >= _AKIN and nearest.markers & {"beyond", "general", "act"} and not is_form:
            return word
        is_labelled = bool(before.senses.nouns) and not before.is_plural and not is_form and not word.is_plural
        if cosine >= _SAME_MEANING and nearest.topics and not (nearest.markers or nearest.values or is_labelled):
            return replace(word, senses=Senses(topics=nearest.topics))
        has_subject = bool(before.senses.nouns or before.names) or before.text in ("we", "they", "been", "be", "has", "have")
        is_adjective = bool(after.senses.nouns or after.senses.topics) and not after.marks("filler", "most") and not has_subject
        is_object = before.text in _PREPOSITIONS or before.text in ("the", "our", "a") or before.marks("which", "how_many", "by")
        has_do = any(each.text in ("did", "do", "does") for each in words[:place])
        is_verb = is_form or (has_subject and (has_do or after.text == "the" or after.marks("most", "least")))
        is_idle = is_verb or (cosine >= _AKIN and "filler" in nearest.markers and not is_labelled)
        return replace(word, senses=Senses(markers={"filler"})) if is_idle and not (is_adjective or is_object) else word

    @cached_property
    def _singles(self) -> tuple[list[Senses], Vectors]:
        singles = {phrase[0]: senses for phrase, senses in vocabulary().exact.items() if len(phrase) == 1}
        return list(singles.values()), self._embedder.embed(list(singles))
