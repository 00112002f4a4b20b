"""How a noun stands among the words around it."""

from collections.abc import Collection

from racksense.assistant.local.roles import Roles
from racksense.assistant.local.words import Word

_LEADS = {"how_many": "how_many", "by": "by", "rank": "by", "which": "which", "most": "most", "least": "most"}
_ARTICLES = ("the", "our", "all", "a", "an")


def lead_of(roles: Roles, place: int, groups: Collection[str]) -> str | None:
    """The shaping word that a noun belongs to, past any adjectives: how_many, by, which or most."""
    word = roles.words[place]
    for before in range(place - 1, -1, -1):
        other = roles.words[before]
        is_owned = other.text == "own" and before - 1 in roles.nouns  # "Which host's GPUs"
        if other.clause != word.clause or other.period or is_owned:
            return None
        if other.text in ("and", "then") and roles.nouns.get(before - 1) in groups:
            return "by"
        if before in roles.used or other.number is not None:
            continue
        if other.marks("across"):
            is_spread = roles.marked("compare", "breakdown", "most", "least") and word.is_plural
            return "by" if is_spread and not groups else None
        if _only_seems_to_lead(other, roles.at(before + 1), before):
            return None
        if lead := next((lead for marker, lead in _LEADS.items() if other.marks(marker)), None):
            return lead if lead != "how_many" or word.is_plural or other.text == "how many" else None
        if not _is_passed_over(roles, before):
            return None
    return None


def is_modifier(roles: Roles, place: int) -> bool:
    """As "GPU" is in "GPU model" and in "GPU errors"."""
    word, before, after = roles.words[place], roles.at(place - 1), roles.at(place + 1)
    if word.is_plural or after.clause != word.clause or after.marks("most", "least", "list", "breakdown"):
        return False
    if after.marks("filler"):
        return after.text in ("reading", "readings") and before.text != "which"
    if place + 1 in roles.nouns:
        return True
    is_head = before.text in ("which", "per") or before.text.endswith(("each", "every"))
    is_verb = after.text.endswith(("ed", "ing", "ew")) or after.text in ("have", "lost", "got")
    is_verb |= before.text == "what" and after.is_plural
    return bool(after.senses.topics or after.senses.values) and not (is_head or is_verb)


def _only_seems_to_lead(word: Word, following: Word, place: int) -> bool:
    """As in "used by the GPUs", "how often do hosts" and "hosts whose GPUs"."""
    is_agent = following.text in _ARTICLES or (bool(following.names) and not following.is_ordinary)
    return (
        (word.text == "by" and is_agent)
        or word.marks("amount")
        or word.text == "whose"
        or (word.text == "what" and place > 0 and bool(following.names))
    )


def _is_passed_over(roles: Roles, place: int) -> bool:
    word = roles.words[place]
    if word.text == "of":  # "Which of the hosts"
        return roles.at(place - 1).marks(*_LEADS) or place - 1 in roles.used
    if word.text in ("the", "our", "all", "single", "its", "their", "own") or word.marks("distinct"):
        return True
    return bool(place in roles.nouns or word.senses.topics) and not (word.is_plural or word.marks("filler"))
