"""A question cut into words: the site's names, numbers, periods, and phrases of the vocabulary."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from string import ascii_lowercase

from racksense.assistant.local.periods import NUMBERS, TIME_WORDS, Period, take_periods
from racksense.assistant.local.vocabulary import LONGEST_PHRASE, Phrase, Senses, stems, vocabulary
from racksense.assistant.query import Dimension, Query
from racksense.assistant.site import FIXED_NAMES, Site

_TOKEN = re.compile(r"\d{1,3}(?:,\d{3})+|\w(?:[\w./:@-]*\w)?|[<>]=?|°c?|[%#+~,;:.?!\x00]")
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"]+)"|'([^']+)'|`([^`]+)`)(?!\w)""")
_NUMBER = re.compile(r"(\d+(?:[,.]\d+)*)(k\b|m\b)?")
_SPELLED_OUT = {
    r"\bwk(s?)\b": r"week\1", r"\bmth(s?)\b": r"month\1", r"\byr(s?)\b": r"year\1", r"\by'?day\b": "yesterday",
    r"\btil\b": "until", r"\bsince the (week|month|year) (began|started)": r"this \1", r"\bif i may( ask)?": "",
    r"\bfrom (?:one )?(day|week|month) to (?:the next|\1)": r"by \1", r"\b(\w+) rather than (the )?\w+": r"\1",
    r"\bas the (day|week|month)s (go by|pass)": r"by \1", r"^k\b": "ok", r"\bb4\b": "before", r"\b(i\.e|e\.g)\b\.?": "", r"\b(day|week|month) after \1": r"by \1",
    r"(?<=than |over )half\b|(?<=under )half\b|(?<=at least )half\b": "50 %", r"\bmake (it|that) (?=\w+\W*$)": "top ", r"\bsince(?= ?[?.]?$)": "since then", r"\b(\w+) by \1\b": r"by \1", r"\bgrep -c\b": "count mentions",
    r"\bas the year went on": "over time", r"\bnite\b": "night", r"\b(since|from) (the )?(new year|(begin\w*|start) of (the )?year)": "this year",
    r"\bgo back (?:one more|another|a) (day|week|month)": r"the \1 before", r"\ba dozen\b": "12", r"\b(more|less) then\b": r"\1 than", r"\bi meant?\b": "", r"\b(the )?first (?=(three|five|ten|\d+)\b(?! (day|week)))": "top ",
    r"(?<=than |east )once\b": "1 times", r"\btwice\b": "2 times",
    r"(?:(?<=than )|(?<=over )|(?<=under )|(?<=at least ))an? (?=hour|day|week|minute)": "1 ",
    r"\bwon't": "will not", r"\bcan't": "can not", r"n't\b": " not", r"'ve\b": " have", r"'re\b": " are",
    r"'ll\b": " will", r"'m\b": " am", r"(?<=rma)'e?d\b": "d", r"(?<=oom)'e?d\b": "ed", r"'d\b": " would",
    r"\b(what|who|how|where|when|there|that|it)'s\b": r"\1 is", r"\b(what|who|how)s\b": r"\1 is", r"(?<=let)'s\b": "", r"'s\b": " own",
    r"\bw/": "with ", r"&": " and ", r"\s[-–—]+\s(?=[a-z]{1,5}\b(?<!may)(?! \d))|—": " , ", r"≥": ">=", r"≤": "<=",
}  # fmt: skip
_LONGEST_WORD = 16
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "billion": 1e9, "hundred": 100}
# Names that are made of ordinary words, and that people shorten.
_WORDY: tuple[Dimension, ...] = ("part", "skill", "supplier", "model", "program")


@dataclass(eq=False)
class Word:
    text: str
    senses: Senses = field(default_factory=Senses)
    names: dict[Dimension, list[str]] = field(default_factory=dict)
    number: float | None = None
    clause: int = 0
    period: Period | None = None

    @property
    def is_known(self) -> bool:
        return self.is_ordinary or bool(self.names or self.period) or self.number is not None

    @property
    def is_ordinary(self) -> bool:
        return self.senses != Senses()

    @property
    def is_stray(self) -> bool:
        """No query can say what it does."""
        return not self.is_known or (self.marks("beyond", "act") and not self.names)

    @property
    def is_plural(self) -> bool:
        return any(re.search(r"[^s]s$|people|staff", word) and word != "status" for word in self.text.split())

    def marks(self, *markers: str) -> bool:
        return not self.senses.markers.isdisjoint(markers)


NOTHING = Word("")


def neighbours(words: list[Word]) -> Iterator[tuple[Word, Word, Word]]:
    """Each word between those beside it in its clause."""
    for before, word, after in zip([NOTHING, *words], words, [*words[1:], NOTHING], strict=False):
        yield before if before.clause == word.clause else NOTHING, word, after if after.clause == word.clause else NOTHING


def plain(question: str) -> str:
    text = unicodedata.normalize("NFKC", question).translate(str.maketrans("‘’“”º\x00~", "''\"\"°  "))
    return " ".join(text.casefold().split())


def cut(question: str, site: Site, previous: Query | None, is_word: Callable[[str], bool]) -> list[Word]:
    """`is_word` tells common English from a slip of the finger."""
    text = plain(question)
    quotations = ["".join(groups) for groups in _QUOTED.findall(text)]
    text = _QUOTED.sub(" \x00 ", text)
    for short, whole in _SPELLED_OUT.items():
        text = re.sub(short, whole, text)
    aliases = _aliases(site)
    theirs = {word for phrase in aliases for word in phrase}

    acronyms = {word.casefold() for word in re.findall(r"\b[A-Z]{3,5}\b", question)}

    def is_known(word: str) -> bool:
        is_ours = word in vocabulary().words or word in TIME_WORDS or word in NUMBERS or vocabulary().senses((word,))
        return bool(is_ours) or word in site.meanings or stems([word])[0] in theirs

    def mend(match: re.Match[str]) -> str:
        word = match[0]
        if word in acronyms or is_known(word) or is_word(word) or len(word) > _LONGEST_WORD:
            return word
        if any(is_word(word.removesuffix(ending)) for ending in ("s", "ed", "ing", "ly") if len(word) > 3 + len(ending)):
            return word
        return min(filter(is_known, _slips(word)), key=lambda slip: not (slip in vocabulary().words or is_word(slip)), default=word)

    text = re.sub(r"(?<![\w./-])[a-z]{3,}(?![\w/-])", mend, text)
    earlier = previous and previous.start and previous.start.replace(tzinfo=previous.start.tzinfo or site.zone)
    text, periods = take_periods(text, site.now.astimezone(site.zone), earlier)
    tokens = [piece for token in _TOKEN.findall(text) for piece in _pieces(token, site, aliases)]
    words = list(_words(tokens, site, aliases, iter(quotations)))
    for word, period in zip((word for word in words if word.text == "~"), periods, strict=False):
        word.period = period._replace(end=None) if "since then" in text else period
    return _with_devices(words, site)


def _slips(word: str) -> list[str]:
    """What is one slip of the finger away, the likeliest first. A short word has too many such neighbours."""
    halves = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    slips = [
        *(head + tail[1::-1] + tail[2:] for head, tail in halves),
        *(head + letter + tail for head, tail in halves for letter in ascii_lowercase),
        *(head + tail[1:] for head, tail in halves if len(word) > 4),
        *(head + letter + tail[1:] for head, tail in halves for letter in ascii_lowercase if len(word) > 5),
    ]
    return [slip for slip in slips if slip[:1] == word[0]]


def _aliases(site: Site) -> dict[Phrase, dict[Dimension, list[str]]]:
    """A wordy name answers to its plural, its synonyms, and any word of it that is no filler."""
    whole: defaultdict[Phrase, dict[Dimension, list[str]]] = defaultdict(dict)
    partial: defaultdict[Phrase, dict[Dimension, list[str]]] = defaultdict(dict)
    for dimension in _WORDY:
        for name in site.names.get(dimension, ())[:1000]:
            words = re.findall(r"[^\W_]+", name.casefold())
            whole[stems(words)].setdefault(dimension, []).append(name)
            pieces = {tuple(words[first:last]) for last in range(len(words) + 1) for first in range(last)}
            pieces |= {
                tuple(other.split())
                for group in vocabulary().synonyms
                for other in group
                if any(tuple(one.split()) in pieces for one in group)
            }
            for piece in pieces if dimension != "program" or len(words) == 1 else ():
                senses = vocabulary().senses(piece) or Senses()
                is_telling = dimension != "model" or re.search(r"[a-z]\d+$|^\d{4}$|\d\d[a-z]$", piece[-1])
                if is_telling and not senses.markers - {"beyond"} and not {"part", "supplier"} & {*senses.nouns}:
                    partial[stems(piece)].setdefault(dimension, []).append(name)
    return {phrase: partial.get(phrase, {}) | whole.get(phrase, {}) for phrase in {*whole, *partial}}


def _pieces(token: str, site: Site, aliases: dict[Phrase, dict[Dimension, list[str]]]) -> list[str]:
    """Hyphens part words, and a number parts from its unit, unless the whole is a name."""
    if _names(token, site) or stems([token]) in aliases or vocabulary().senses((token,)):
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
    return parts if len(parts) > 1 and stems(parts) in aliases else [token]


def _words(
    tokens: list[str], site: Site, aliases: dict[Phrase, dict[Dimension, list[str]]], quotations: Iterator[str]
) -> Iterator[Word]:
    place = clause = 0
    while place < len(tokens):
        token = tokens[place]
        if token in ",;:.?!":
            place, clause = place + 1, clause + 1
            continue
        if token == "\x00":
            quotation = next(quotations)
            names = _names(quotation, site)
            yield Word(quotation, names=names or {"text": [quotation]}, clause=clause)
            place += 1
            continue
        for length in range(min(LONGEST_PHRASE, len(tokens) - place), 0, -1):
            phrase = tuple(tokens[place : place + length])
            text = " ".join(phrase)
            names = aliases.get(stems(phrase), {}) | _names(text, site)
            if length == 2 and not names:  # tech 01, pdu r1a
                names = _names("-".join(phrase), site)
            word = Word(text, vocabulary().senses(phrase) or Senses(), names, _number(text), clause)
            if word.is_known:
                break
        yield word
        place += length


def _names(text: str, site: Site) -> dict[Dimension, list[str]]:
    meanings = site.meanings.get(text, {})
    return {dimension: [name] for dimension, name in meanings.items() if dimension not in FIXED_NAMES}


def _number(text: str) -> float | None:
    digits, _, scale = text.partition(" ")
    if scale and scale not in _SCALES:
        return None
    if digits in NUMBERS or (scale and digits == "a"):
        return float(NUMBERS.get(digits, 1) * _SCALES.get(scale, 1))
    if (match := _NUMBER.fullmatch(digits)) and digits.count(".") < 2 and len(digits) < 20:
        return float(match[1].replace(",", "")) * _SCALES.get(scale or match[2], 1)
    return None


def _with_devices(words: list[Word], site: Site) -> list[Word]:
    """Makes one name of a device and its owner: GPU 3 of n01, mlx5_0 on n01, bank 1 of pdu-r1a."""
    owners = [word for word in words if word.names.keys() & {"host", "switch", "pdu"}]
    if len(owners) != 1:
        return words
    (owner,) = owners
    for before, word in zip([Word(""), *words], words, strict=False):
        is_labelled = bool({"gpu", "breaker"} & {*before.senses.nouns}) and not before.is_plural
        names = _names(f"{owner.text}/{word.text}", site)
        if names and (is_labelled or not word.is_known):
            word.names, word.number, word.senses = names, None, Senses()
            owner.names, owner.senses = {}, Senses(markers={"filler"})
            break
    return words
