"""What each word does in a question, supposing one intent."""

import re
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Self

from racksense.assistant.checking import states_of
from racksense.assistant.local.intents import Intent
from racksense.assistant.local.words import NOTHING, Word
from racksense.assistant.measures import MEASURES
from racksense.assistant.query import PERIODS, Dimension
from racksense.text.quoting import quoted

COMPARING = ("above", "at_least", "below", "at_most")

# A word of these topics may be meant in another of its senses. Any other topic must be the intent's.
_WEAK_TOPICS = {"worse", "recur", "have", "event", "status", "affect", "skill", "usage", "full", "current"}
_WEAK_TOPICS |= {"abnormal", "duration", "why", "happen", "rate", "incident", "log", "nvlink", "slow"}
# A name that is also an ordinary word is taken for one of these without its noun beside it.
_IDLE_IN_AN_ACCOUNT = ("will", "going to", "before", "until", "half", "while", "after", "difference", "expect", "next")
_PLAIN_NAMES = ("cluster", "part", "skill", "program", "model")
_IN_UNITS = {("TB", "GB"): 1000, ("kW", "W"): 1000, ("W", "kW"): 0.001, ("GB", "GiB"): 1, ("weeks", "days"): 7}
_IN_UNITS |= {("h", "min"): 60, ("min", "h"): 1 / 60, ("days", "h"): 24, ("days", "min"): 1440, ("h", ""): 1}


class MisfitError(Exception):
    """The intent can't account for a word."""

    @classmethod
    def of(cls, word: Word) -> Self:
        if not word.is_known:
            return cls(f"I know nothing called {quoted(word.text)} here.")
        if word.is_stray:
            return cls(f"I can't answer for {quoted(word.text)} from the history.")
        return cls(f"I can't tell how {quoted(word.text)} fits in.")


@dataclass
class Roles:
    """Words that have played their part are taken out of `words`; filler too."""

    words: list[Word]
    filters: dict[Dimension, list[str]] = field(default_factory=dict)
    bounds: dict[str, float] = field(default_factory=dict)
    nouns: dict[int, Dimension] = field(default_factory=dict)  # by place in `words`
    used: set[int] = field(default_factory=set)
    found: set[str] = field(default_factory=set)  # what an intent's needs are looked for in
    misfits: list[MisfitError] = field(default_factory=list)

    def at(self, place: int) -> Word:
        return self.words[place] if 0 <= place < len(self.words) else NOTHING

    def marked(self, *markers: str) -> bool:
        return any(word.marks(*markers) for place, word in enumerate(self.words) if place not in self.used)

    def filter(self, dimension: Dimension, values: list[str], *places: int) -> None:
        self.filters[dimension] = list(dict.fromkeys([*self.filters.get(dimension, ()), *values]))
        self.found |= {dimension, *(f"{dimension}={value}" for value in values)}
        self.used.update(places)


def cast(words: list[Word], intent: Intent) -> Roles:
    has_period = any(word.period for word in words)
    roles = Roles(words)
    dimensions = MEASURES[intent.measure].dimensions
    if "text" in dimensions:
        _take_text(roles, intent)
    _take_numbers(roles, intent)
    for place, word in enumerate(words):
        if place in roles.used or word.period:
            continue
        roles.found |= word.senses.topics | ({"who"} & word.senses.markers) | ({"wrong"} & {*word.text.split()})
        if not (_take_name(roles, place, dimensions) or _take_value(roles, place, intent, has_period)):
            _take_rest(roles, place, intent, dimensions)
    for place, noun in list(roles.nouns.items()):  # The noun in "host n01" or "critical severity".
        beside = [near for near in (place - 1, place + 1) if near in roles.used]
        if any(noun in roles.at(near).names or noun in roles.at(near).senses.values for near in beside):
            del roles.nouns[place]
            roles.used.add(place)
    roles.found |= {"when"} if has_period else set()
    return roles


def _take_text(roles: Roles, intent: Intent) -> None:
    """All from "mentioning" to the next name, period or shaping word is what to look for."""
    for place, word in enumerate(roles.words):
        if not word.marks("mention") or any("text" in each.names for each in roles.words):
            continue
        taken = []
        for after in range(place + 1, len(roles.words)):
            each = roles.words[after]
            ends = each.period or each.marks("by", "most", "now") or each.names.keys() & {"host", "cluster", "rack"}
            if ends or each.clause != word.clause or re.fullmatch(_ENDS_TEXT, each.text):
                break
            if taken or not (each.marks("mention") or each.text in ("a", "an", "the")):
                taken.append(after)
        if taken:
            roles.filter("text", [" ".join(roles.words[each].text for each in taken)], place, *taken)
            return
    # "Segfaults in the logs", or "link down messages"
    for place, word in enumerate(roles.words):
        if "log" in word.senses.topics and not word.senses.values:
            if word.text == "logged" and _is_logged(roles.at(place + 1), intent):
                places = list(takewhile(lambda each: _is_logged(roles.at(each), intent), count(place + 1)))
                roles.filter("text", [" ".join(roles.at(each).text for each in places)], *places)
                return
            last = place - 1
            while roles.at(last).text in ("in", "the", "our", "their", "its", "show up", "appear", "were", "are", "there"):
                last -= 1
            first = last + 1
            while _is_logged(roles.at(first - 1), intent):
                first -= 1
            if first <= last:
                text = " ".join(each.text for each in roles.words[first : last + 1])
                is_plural = last + 1 < place and re.search(r"[a-z]{4}[^s]s$", text)
                roles.filter("text", [text[:-1] if is_plural else text], *range(first, last + 1))
                return


def _is_logged(word: Word, intent: Intent) -> bool:
    """Whether the word can only be one that the logs hold."""
    senses = word.senses
    has_other_use = word.period or word.names.keys() - {"part", "skill"} or senses.topics & {*intent.topics, "have"} or "level" in senses.values
    has_other_use = has_other_use or senses.markers - {"beyond"} or senses.nouns or word.number is not None
    return bool(word.text) and not has_other_use


_ENDS_TEXT = r"in|on|from|for|at|over|across|during|were|was|are|is|did|do|have|has|show up|appear\w*|the most"


def _take_numbers(roles: Roles, intent: Intent) -> None:
    measure = MEASURES[intent.measure]
    labelled: Dimension | None = None
    for place, word in enumerate(roles.words):
        is_job = bool(re.fullmatch(r"\d+[_+]\d+|[\w.-]+/[\w.-]+", word.text)) and not word.is_known
        if place in roles.used or not (word.number is not None or is_job):
            continue
        before, after = roles.at(place - 1), roles.at(place + 1)
        if before.text in ("#", "id", "number", "code", "error", "no"):
            roles.used.add(place - 1)
            before = roles.at(place - 2)
        is_listed = labelled and (before.number is not None or before.text in ("and", "or", "vs", "versus"))
        labelled = labelled if is_listed else _label(before, word)
        if labelled:
            roles.filter(labelled, [word.text if word.text[0].isdigit() or is_job else f"{word.number:g}"], place)
            roles.found |= {f"{labelled}_id"}
            if labelled == "job" and intent.measure != "job_story":
                roles.misfits.append(MisfitError.of(word))
            if labelled in before.senses.nouns and not is_listed:
                roles.used.add(roles.words.index(before))
                roles.found |= before.senses.topics
            continue
        if word.number is None:
            continue
        has_unit = after.senses.unit is not None
        tail = place + 1 + has_unit
        comparison = next((marker for marker in COMPARING if before.marks(marker)), None)
        if roles.at(tail).marks("or_more", "or_less"):
            comparison = "at_least" if roles.at(tail).marks("or_more") else "at_most"
            roles.used.add(tail)
        if comparison is None:
            if word.number > 400 and intent.measure == "job_story" and word.text.isdigit():
                roles.filter("job", [word.text], place)
                roles.found.add("job_id")
            continue
        factor: float | None = 1
        if has_unit and after.senses.unit != measure.unit:
            factor = _IN_UNITS.get((after.senses.unit or "", measure.unit))
        if factor is None or comparison in roles.bounds:
            roles.misfits.append(MisfitError.of(after))
            continue
        roles.bounds[comparison] = word.number * factor
        roles.used |= {place, *([place + 1] if has_unit else []), *([place - 1] if before.marks(*COMPARING) else [])}
        roles.found |= before.senses.topics | _UNIT_TOPICS.get(after.senses.unit or "", set())
        roles.found |= {f"bound:{before.text}"}


_UNIT_TOPICS = {"°C": {"temperature"}, "W": {"power"}, "kW": {"power"}, "MHz": {"clock"}, "kWh": {"energy"}}
_UNIT_TOPICS |= {"%": {"rate"}, "GB": {"bytes"}, "TB": {"bytes"}, "GiB": {"bytes"}}
_UNIT_TOPICS |= {"h": {"duration"}, "min": {"duration"}, "days": {"duration"}}


def _label(before: Word, word: Word) -> Dimension | None:
    """The 79 of "Xid 79" is a name."""
    if before.clause != word.clause and before.text != "xid":
        return None
    if "xid" in before.senses.topics or "code" in before.senses.nouns:
        return "code"
    if "job" in before.senses.nouns and word.text not in ("one", "zero"):
        return "job"
    return "priority" if "priority" in before.senses.nouns else None


def _take_name(roles: Roles, place: int, dimensions: list[Dimension]) -> bool:
    word = roles.words[place]
    beside = {*roles.at(place - 1).senses.nouns, *roles.at(place + 1).senses.nouns}
    is_ordinary = bool(word.senses.topics or word.senses.nouns or word.senses.values or word.senses.markers)
    if not word.senses.nouns and (roles.at(place - 1).text in ("in", "on", "for") or "job" in beside):
        beside |= word.names.keys() - {"skill"}
    ranked = sorted(word.names, key=lambda name: (name not in beside, name not in dimensions))
    for dimension in ranked:
        if not is_ordinary or (dimension in dimensions and (dimension in beside or dimension in _PLAIN_NAMES)):
            roles.filter(dimension, word.names[dimension], place)
            return True
    return False


def _take_value(roles: Roles, place: int, intent: Intent, has_period: bool) -> bool:
    word, measure = roles.words[place], MEASURES[intent.measure]
    for dimension, values in word.senses.values.items():
        if dimension not in measure.dimensions:
            continue
        if dimension == "state":
            values = [value for value in values if value in states_of(measure)]
            is_verb = word.text == "open" and roles.at(place - 1).text in ("we", "to")
            if not values or is_verb or word.senses.topics & intent.topics - {"status"}:
                continue
            if values == ["running"] and (has_period or intent.measure != "jobs"):
                continue
            if values == ["pending"] and intent.measure != "jobs":
                continue
        if dimension == "cause" and "cause" in roles.filters and len(values) > 1:
            values = []  # "Congestion on the fabric" is not every fault of the fabric.
        elif dimension == "cause" and len(roles.filters.get("cause", ())) > 3:
            del roles.filters["cause"]
        roles.filter(dimension, values, place)
        return True
    return False


def _take_rest(roles: Roles, place: int, intent: Intent, dimensions: list[Dimension]) -> None:
    word = roles.words[place]
    senses = word.senses
    is_ours = bool(senses.topics & intent.topics)
    if word.is_stray:
        is_named = roles.at(place - 1).text in ("in", "on") or roles.at(place - 1).senses.nouns in (["cluster"], ["host"])
        is_idle = word.text in _IDLE_IN_AN_ACCOUNT or (not word.is_known and word.text.isalpha() and not is_named)
        if not (intent.is_lenient and is_idle):
            roles.misfits.append(MisfitError.of(word))
        return
    noun = next((noun for noun in senses.nouns if noun in dimensions), None)
    if noun is None and senses.nouns and not (is_ours or word.marks("filler")):
        noun = senses.nouns[0]
    if noun:
        roles.nouns[place] = noun
        roles.found.add(noun)
        if roles.at(place - 1).marks("how_many") and roles.at(place - 1).text != "how much":
            roles.found.add(f"count:{noun}")
        if word.text == "job" and roles.at(place - 1).text in ("my", "the", "this", "that", "our"):
            roles.found |= set() if roles.at(place + 1).is_plural else {"one_job"}
    roles.found |= {"more", "most", "how_many", "now", "any", "which"} & senses.markers | {"month" for _ in {"monthly"} & senses.markers}
    if is_ours or word.marks("filler") or word.number is not None or (noun in PERIODS):
        return
    has_other_sense = bool(noun or senses.markers - {"orders"})
    if senses.topics - _WEAK_TOPICS or not (has_other_sense or senses.unit or senses.topics & {"have", "run"}):
        roles.misfits.append(MisfitError.of(word))
