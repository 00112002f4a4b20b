"""A question cut into words."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from racksense.assistant.local.dates import NUMBERS
from racksense.assistant.local.names import Names
from racksense.assistant.local.periods import take_periods
from racksense.assistant.local.spelling import mended
from racksense.assistant.local.vocabulary import LONGEST_PHRASE, Senses, vocabulary
from racksense.assistant.local.words import NOTHING, Word
from racksense.queries.questions.query import Query
from racksense.queries.questions.site import Site

# What stands in the text for a quotation; a period has a ~.
_QUOTATION = "\x00"
_PLAIN_SIGNS = str.maketrans("\u2018\u2019“”º\u2013\x00~", "''\"\"°-  ")
_TOKEN = re.compile(r"\d{1,3}(?:,\d{3})+|\w(?:[\w./:@-]*\w)?|[<>]=?|°c?|[%#+~,;:.?!\x00]")
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"]+)"|'([^']+)'|`([^`]+)`)(?!\w)""")
_NUMBER = re.compile(r"(\d+(?:[,.]\d+)*)(k\b|m\b)?")
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "billion": 1e9, "hundred": 100}


def cut(question: str, site: Site, previous: Query | None) -> list[Word]:
    text = " ".join(unicodedata.normalize("NFKC", question.translate(_PLAIN_SIGNS)).casefold().split())
    quotations = ["".join(groups) for groups in _QUOTED.findall(text)]
    text = _QUOTED.sub(f" {_QUOTATION} ", text)
    for pattern, replacement in vocabulary().rewrites.items():
        text = re.sub(pattern, replacement, text)
    names = Names(site)
    acronyms = {word.casefold() for word in re.findall(r"\b[A-Z]{3,5}\b", question)}
    text = mended(text, names, acronyms)

    earlier = previous.start if previous else None
    earlier = earlier and earlier.replace(tzinfo=earlier.tzinfo or site.zone)
    text, periods = take_periods(text, site.now.astimezone(site.zone), earlier)
    tokens = [piece for token in _TOKEN.findall(text) for piece in _pieces(token, names)]
    words = list(_words(tokens, names, iter(quotations)))
    for word, period in zip((word for word in words if word.text == "~"), periods, strict=False):
        word.period = period._replace(end=None) if "since then" in text else period
    return _with_devices(words, names)


def _pieces(token: str, names: Names) -> list[str]:
    """Hyphens part words, and a number parts from its unit, unless the whole is a name."""
    if names.of((token,)) or vocabulary().senses((token,)):
        return [token]
    if match := re.fullmatch(r"(xid|gpu|job|top|prio|priority|bank)[-:_]?(\d+)s?", token):
        return list(match.groups())
    if re.fullmatch(r"\d+s", token):  # Xid 79s
        return [token[:-1]]
    if (match := re.fullmatch(r"([\d.]+)-?([a-z]+)", token)) and vocabulary().senses((match[2],)):
        return list(match.groups())
    if re.fullmatch(r"[a-z]+([-/_][a-z]+)+", token):
        return re.split(r"[-/_]", token)
    parts = token.split("-")
    return parts if len(parts) > 1 and names.of(tuple(parts)) else [token]


def _words(tokens: list[str], names: Names, quotations: Iterator[str]) -> Iterator[Word]:
    place = clause = 0
    while place < len(tokens):
        token = tokens[place]
        if token in (",", ";", ":", ".", "?", "!"):
            place, clause = place + 1, clause + 1
            continue
        if token == _QUOTATION:
            quotation = next(quotations)
            yield Word(quotation, names=names.exactly(quotation) or {"text": [quotation]}, clause=clause)
            place += 1
            continue
        for length in range(min(LONGEST_PHRASE, len(tokens) - place), 0, -1):
            phrase = tuple(tokens[place : place + length])
            text = " ".join(phrase)
            word = Word(
                text, vocabulary().senses(phrase) or Senses(), names.of(phrase), _number(text), clause
            )
            if word.is_known:
                break
        yield word
        place += length


def _number(text: str) -> float | None:
    digits, _, scale = text.partition(" ")
    if scale and scale not in _SCALES:
        return None
    if digits in NUMBERS or (scale and digits == "a"):
        return float(NUMBERS.get(digits, 1) * _SCALES.get(scale, 1))
    if (match := _NUMBER.fullmatch(digits)) and digits.count(".") < 2 and len(digits) < 20:
        return float(match[1].replace(",", "")) * _SCALES.get(scale or match[2], 1)
    return None


def _with_devices(words: list[Word], names: Names) -> list[Word]:
    """Makes one name of a device and its owner: GPU 3 of n01, mlx5_0 on n01, bank 1 of pdu-r1a."""
    owners = [word for word in words if word.names.keys() & {"host", "switch", "pdu"}]
    if len(owners) != 1:
        return words
    (owner,) = owners
    for before, word in pairwise([NOTHING, *words]):
        is_labelled = bool({"gpu", "breaker"} & {*before.senses.nouns}) and not before.is_plural
        device = names.exactly(f"{owner.text}/{word.text}")
        if device and (is_labelled or not word.is_known):
            word.names, word.number, word.senses = device, None, Senses()
            owner.names, owner.senses = {}, Senses(markers={"filler"})
            break
    return words
