"""Gives each word its role: a filter, a noun to group or count by, a topic, or none that fits."""

from racksense.assistant.local.intents import Intent
from racksense.assistant.local.numbers import take_numbers
from racksense.assistant.local.roles import Roles
from racksense.assistant.local.searches import take_search
from racksense.assistant.local.words import Word
from racksense.queries.questions.checking import states_of
from racksense.queries.questions.query import PERIODS

# A word of these topics may be meant in another of its senses. Any other topic must be the intent's.
_WEAK_TOPICS = {
    "worse", "recur", "have", "event", "status", "affect", "skill", "usage", "full", "current", "abnormal",
    "duration", "why", "happen", "rate", "incident", "log", "nvlink", "slow", "run", "wrong",
}  # fmt: skip
# A name that is also an ordinary word is taken for one of these even without its noun beside it.
_PLAIN_NAMES = ("cluster", "part", "skill", "program", "model")
# What a lenient intent can pass over, though another can't.
_IDLE_IN_AN_ACCOUNT = ("will", "going to", "before", "until", "half", "while", "after", "expect", "next")


def cast(words: list[Word], intent: Intent) -> Roles:
    roles = Roles(words, intent)
    if "text" in roles.measure.dimensions:
        take_search(roles)
    take_numbers(roles)
    for place, word in enumerate(words):
        if word.period:
            roles.found.add("period")
        elif place not in roles.used:
            roles.found |= word.senses.topics
            if not (_take_name(roles, place) or _take_value(roles, place)):
                _take_rest(roles, place)
    for place, noun in list(roles.nouns.items()):  # The noun in "host n01" or "critical severity"
        beside = [roles.at(near) for near in (place - 1, place + 1) if near in roles.used]
        if any(noun in word.names or noun in word.senses.values for word in beside):
            del roles.nouns[place]
            roles.used.add(place)
    return roles


def _take_name(roles: Roles, place: int) -> bool:
    word, before, dimensions = roles.words[place], roles.at(place - 1), roles.measure.dimensions
    labelled = {*before.senses.nouns, *roles.at(place + 1).senses.nouns}
    if not word.senses.nouns and (before.text in ("in", "on", "for") or "job" in labelled):
        labelled |= word.names.keys() - {"skill"}
    for dimension in sorted(word.names, key=lambda name: (name not in labelled, name not in dimensions)):
        is_meant = dimension in dimensions and (dimension in labelled or dimension in _PLAIN_NAMES)
        if is_meant or not word.is_ordinary:
            roles.filter(dimension, word.names[dimension], place)
            return True
    return False


def _take_value(roles: Roles, place: int) -> bool:
    for dimension, values in roles.words[place].senses.values.items():
        if dimension == "state":
            values = [state for state in values if _is_state(roles, place, state)]
        if dimension not in roles.measure.dimensions or not values:
            continue
        if dimension == "cause" and "cause" in roles.filters:
            # "Congestion on the fabric" is not every fault of the fabric.
            wide, narrow = sorted((values, roles.filters["cause"]), key=len, reverse=True)
            if {*narrow} < {*wide}:
                values = roles.filters["cause"] = narrow
        roles.filter(dimension, values, place)
        return True
    return False


def _is_state(roles: Roles, place: int, state: str) -> bool:
    word = roles.words[place]
    if state in ("running", "pending"):  # Any job that ran on Monday was running then.
        return roles.intent.measure == "jobs" and not (state == "running" and roles.has_period)
    is_verb = word.text == "open" and (
        roles.at(place - 1).text in ("we", "to") or roles.measure.kind == "each"
    )
    is_topic = word.senses.topics & roles.intent.topics - {"status", "trouble"}
    return state in states_of(roles.measure) and not (is_verb or is_topic)


def _take_rest(roles: Roles, place: int) -> None:
    word, before, intent = roles.words[place], roles.at(place - 1), roles.intent
    senses = word.senses
    is_ours = bool(senses.topics & intent.topics)
    if word.is_stray and not is_ours:
        is_named = before.text in ("in", "on") or before.senses.nouns in (["cluster"], ["host"])
        is_idle = word.text in _IDLE_IN_AN_ACCOUNT or (
            not word.is_known and word.text.isalpha() and not is_named
        )
        if not (intent.is_lenient and is_idle):
            roles.misfits.append(word)
        return

    roles.found |= senses.markers
    noun = next((noun for noun in senses.nouns if noun in roles.measure.dimensions), None)
    if noun is None and senses.nouns and not (is_ours or (word.marks("filler") and senses.nouns != ["gpu"])):
        noun = senses.nouns[0]  # It will be declined, for want of that dimension.
    if noun:
        roles.nouns[place] = noun
        roles.found |= {noun, *_with_its_lead(roles, place, noun)}
    if is_ours or word.marks("filler") or word.number is not None or noun in PERIODS:
        return
    has_other_sense = noun or senses.markers - {"orders"} or senses.unit or senses.topics & {"have", "run"}
    foreign = senses.topics - _WEAK_TOPICS - ({"trouble"} if word.marks("passing") else set())
    if (foreign or not has_other_sense) and not (
        intent.is_lenient and not foreign - {"resolve", "sequence", "wait"}
    ):
        roles.misfits.append(word)


def _with_its_lead(roles: Roles, place: int, noun: str) -> list[str]:
    before = roles.at(place - 1)
    if before.marks("how_many"):
        return [f"count:{noun}"]
    is_one = before.text in ("my", "the", "this", "that", "our") and not roles.words[place].is_plural
    return [f"one:{noun}"] if is_one and not roles.at(place + 1).is_plural else []
