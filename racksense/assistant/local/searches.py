"""The words that a question wants the logs searched for."""

import re
from itertools import count, takewhile

from racksense.assistant.local.roles import Roles
from racksense.assistant.local.words import Word
from racksense.queries.questions.query import PLACES

_ENDS_A_QUOTE = re.compile(
    r"across the|in|on|from|for|at|over|across|during|"
    r"were|was|are|is|did|do|have|has|show\w* up|appear\w*|since|and"
)
_LEADS_TO_LOGS = re.compile(
    r"mentions?|occurrences?|in|the|our|their|its|show\w* up|turn\w* up|appear\w*|"
    r"were|was|are|is|there|been|got|get|reported|seen|written"
)


def take_search(roles: Roles) -> None:
    if any("text" in word.names for word in roles.words):  # It was in quotes.
        return
    for place in range(len(roles.words)):
        if places := _after_mention(roles, place) or _after_logs(roles, place) or _before_logs(roles, place):
            text = " ".join(roles.words[each].text for each in places)
            roles.filter("text", [re.sub(r"(?<=[a-z]{4}[^s])s$", "", text)], *places)
            return


def _after_mention(roles: Roles, place: int) -> list[int]:
    """As in "lines that mention link down"."""

    def is_quoted(word: Word) -> bool:
        ends = word.period or word.marks("by", "most", "now") or word.names.keys() & PLACES
        return (
            word.clause == roles.words[place].clause
            and bool(word.text)
            and not (ends or _ENDS_A_QUOTE.fullmatch(word.text))
        )

    if not roles.words[place].marks("mention"):
        return []
    first = next(
        each
        for each in count(place)
        if not (roles.at(each).marks("mention") or roles.at(each).text in ("a", "an", "the"))
    )
    return list(takewhile(lambda each: is_quoted(roles.at(each)), count(first)))


def _after_logs(roles: Roles, place: int) -> list[int]:
    """As in "which hosts logged segfaults", or "grep the logs for nfs"."""
    if "log" not in roles.words[place].senses.topics:
        return []
    first = place + 1 + (roles.at(place + 1).text in ("for", "with", "a", "an", "any"))
    return list(takewhile(lambda each: _has_no_other_use(roles, each), count(first)))


def _before_logs(roles: Roles, place: int) -> list[int]:
    """As in "segfaults in the logs", or "link down messages"."""
    senses = roles.words[place].senses
    if "log" not in senses.topics or senses.values:
        return []
    last = next(each for each in count(place - 1, -1) if not _LEADS_TO_LOGS.fullmatch(roles.at(each).text))
    return sorted(takewhile(lambda each: _has_no_other_use(roles, each), count(last, -1)))


def _has_no_other_use(roles: Roles, place: int) -> bool:
    word = roles.at(place)
    senses = word.senses
    return bool(word.text) and not (
        word.period
        or word.number is not None
        or word.names.keys() - {"part", "skill"}
        or senses.topics & {*roles.intent.topics, "have"}
        or senses.markers - {"beyond"}
        or senses.nouns
        or "level" in senses.values
    )
