"""The intents of intents.toml, and the embedding model's ranking of them."""

import tomllib
from collections.abc import Collection
from importlib.resources import files

import msgspec

from racksense.assistant.local.embedding import Embedder
from racksense.queries.questions.query import Dimension


class Intent(msgspec.Struct, forbid_unknown_fields=True):
    measure: str
    examples: list[str]
    needs: list[
        str
    ] = []  # One of these sets of topics, nouns and markers must be in the question; | is "or".
    allows: str = ""  # other topics that may be
    counts: Dimension | None = None  # "How many" of these is the measure itself, and "which" lists them.
    kinds: Dimension | None = None  # what "a breakdown" or "the most common" is by
    of_one: Dimension | None = None  # what a question about just one wants to know
    group_by: Dimension | None = None  # unless the question says otherwise
    state_now: str | None = None  # what "now" means
    peaks: bool = False  # "The highest" is a peak. Where every device has the same peak, the mean is meant.
    is_lenient: bool = False  # Its answer is a whole account, which an unknown word would not change.
    ask: str | None = None  # It is really two questions, and this asks which.

    @property
    def topics(self) -> set[str]:
        return {*" ".join([*self.needs, self.allows]).replace("|", " ").split()}

    def needs_met(self, found: Collection[str]) -> int:
        """How many things the best of its sets asks for; 0 if none is there whole."""
        sets = (need.split() for need in self.needs)
        met = (
            each for each in sets if all(any(one in found for one in either.split("|")) for either in each)
        )
        return max(map(len, met), default=0)


class Intents:
    def __init__(self, embedder: Embedder) -> None:
        document = tomllib.loads((files(__package__) / "intents.toml").read_text("utf-8"))
        self._embedder = embedder
        self._off_topic = embedder.embed(document.pop("off_topic")["examples"])
        self._intents = [
            msgspec.convert({"measure": name, **table}, Intent) for name, table in document.items()
        ]
        self._owners = [place for place, intent in enumerate(self._intents) for _ in intent.examples]
        self._examples = embedder.embed([example for intent in self._intents for example in intent.examples])

    def ranked(self, text: str) -> tuple[list[tuple[Intent, float]], float]:
        """Each with the cosine of its nearest example, nearest first; and that of an off-topic one."""
        vector = self._embedder.embed([text])[0]
        best: dict[int, float] = {}
        for cosine, place in sorted(
            zip((self._examples @ vector).tolist(), self._owners, strict=True), reverse=True
        ):
            best.setdefault(place, cosine)
        ranked = [(self._intents[place], cosine) for place, cosine in best.items()]
        return ranked, float((self._off_topic @ vector).max())

    def of_measure(self, measure: str) -> list[Intent]:
        """Its main intent, if it has one."""
        return [intent for intent in self._intents if intent.measure == measure][:1]
