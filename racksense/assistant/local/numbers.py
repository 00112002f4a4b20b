"""Numbers in a question that name something, as in "Xid 79", or that bound the measure."""

import re

from racksense.assistant.local.roles import Roles
from racksense.queries.questions.query import COMPARISONS, MAX_ROWS, Dimension

_IN_UNITS = {
    ("TB", "GB"): 1000, ("GB", "GiB"): 1, ("kW", "W"): 1000, ("W", "kW"): 0.001, ("weeks", "days"): 7,
    ("h", "min"): 60, ("min", "h"): 1 / 60, ("days", "h"): 24, ("days", "min"): 1440, ("h", ""): 1,
}  # fmt: skip
_TOPIC_OF_UNIT = {
    "°C": "temperature", "W": "power", "kW": "power", "kWh": "energy", "MHz": "clock", "%": "rate",
    "GB": "bytes", "TB": "bytes", "GiB": "bytes", "h": "duration", "min": "duration", "days": "duration",
}  # fmt: skip
_JOB_ID = re.compile(r"\d+[_+]\d+|[\w.-]+/[\w.-]+")
INCIDENT_ID = re.compile(r"[a-z]+-\d{4,}|(?=.*\d)[0-9a-f]{12,}")
_BEFORE_AN_ID = ("#", "id", "number", "code", "error", "no")
_LISTS = ("and", "or", "vs", "versus")


def take_numbers(roles: Roles) -> None:
    for place, word in enumerate(roles.words):
        is_id = not word.is_known and (_JOB_ID.fullmatch(word.text) or INCIDENT_ID.fullmatch(word.text))
        if place in roles.used or (word.number is None and not is_id):
            continue
        if word.number is not None and _take_bound(roles, place, word.number):
            continue
        if dimension := _named(roles, place):
            roles.filter(dimension, [f"{word.number:g}" if word.text.isalpha() else word.text], place)
            roles.found.add(f"{dimension}_id")
            if dimension == "job" and roles.intent.measure != "job_story":
                roles.misfits.append(word)


def _named(roles: Roles, place: int) -> Dimension | None:
    """What a number is the name of. The word that says so is used up."""
    word = roles.words[place]
    if INCIDENT_ID.fullmatch(word.text) and word.number is None:
        return "incident"
    label = place - 1
    while label >= 0 and (roles.at(label).number is not None or roles.at(label).text in _LISTS):
        label -= 1
    if roles.at(label).text in _BEFORE_AN_ID and roles.at(label - 1).senses.topics | {
        *roles.at(label - 1).senses.nouns
    } & {"job"}:
        roles.used.add(label)
        label -= 1
    senses = roles.at(label).senses
    is_beside = roles.at(label).clause == roles.at(label + 1).clause and not roles.at(place + 1).senses.unit
    if is_beside and word.text not in ("one", "zero"):
        for dimension in ("code", "job", "priority"):
            if dimension in senses.nouns:
                roles.used.add(label)
                roles.found |= {dimension, *senses.topics}
                return dimension
        if "xid" in senses.topics:
            return "code"
    after = place + 1
    while roles.at(after).number is not None or roles.at(after).text in (*_LISTS, "a", "an"):
        after += 1
    if (
        "xid" in roles.at(after).senses.topics
        and not roles.marked("most", "least")
        and (word.number or 0) > 10
    ):
        return "code"  # "Any 79 or 119 Xids?"
    is_long = word.text.isdigit() and int(word.text) > MAX_ROWS
    return "job" if is_long and roles.intent.measure == "job_story" else None


def _take_bound(roles: Roles, place: int, number: float) -> bool:
    before, unit = roles.at(place - 1), roles.at(place + 1).senses.unit
    places = {place, place + 1} if unit else {place}
    comparison = next((marker for marker in COMPARISONS if before.marks(marker)), None)
    if comparison:
        places.add(place - 1)
    # "5 or more Xids", and "5 Xids or more"
    for tail in range(place + 1, place + 4):
        if roles.at(tail).marks("or_more", "or_less"):
            comparison = "at_least" if roles.at(tail).marks("or_more") else "at_most"
            places.add(tail)
        if roles.at(tail).number is not None:
            break
    if comparison is None:
        return False
    factor = 1 if unit in (None, roles.measure.unit) else _IN_UNITS.get((unit or "", roles.measure.unit))
    if factor is None or comparison in roles.bounds:
        roles.misfits.append(roles.at(place + 1))
    roles.bounds[comparison] = number * (factor or 1)
    roles.used |= places
    roles.found |= {*before.senses.topics, _TOPIC_OF_UNIT.get(unit or "", "bound")}
    roles.found |= {"passing"} & before.senses.markers
    return True
