"""What a question ranks, lists or bounds when it says neither "by" nor "which"."""

from racksense.assistant.local.grammar import is_modifier
from racksense.assistant.local.roles import Roles
from racksense.queries.questions.query import Dimension

_SMALLEST_FIRST: tuple[Dimension, ...] = (
    "job",
    "incident",
    "part",
    "gpu",
    "nic",
    "port",
    "breaker",
    "pdu",
    "host",
)


def subject_of(roles: Roles, bare: list[int], *, has_limit: bool) -> Dimension | None:
    """`bare` are the places of the nouns that nothing leads."""
    intent, measure = roles.intent, roles.measure
    others = [
        place for place in bare if roles.nouns[place] != intent.counts and not is_modifier(roles, place)
    ]
    plural = next((place for place in others if roles.words[place].is_plural), None)
    smallest = intent.counts or next((each for each in _SMALLEST_FIRST if each in measure.dimensions), None)
    wants_number = bool(roles.marked("how_many", "any")) and not roles.says("list them")
    says_each_of_them = any(roles.words[place].marks("compare") for place in roles.marked("by"))

    if plural is not None and (has_limit or says_each_of_them or _is_about(roles, plural)):
        return roles.nouns[plural]
    if says_each_of_them:
        return smallest
    if roles.bounds:
        return roles.nouns[others[0]] if others else smallest
    if roles.marked("breakdown") or (
        roles.marked("commonest", "usual") and measure.adds_up and not wants_number
    ):
        return intent.kinds
    if (
        roles.words[0].text.startswith("what")
        and roles.says("about")
        and intent.kinds == "cause"
        and not intent.group_by
    ):
        return intent.kinds  # "What were the tickets about?"
    if not wants_number and (listed := intent.group_by or _listed(roles, bare)):
        return listed
    return smallest if has_limit else None


def _is_about(roles: Roles, place: int) -> bool:
    """As "hosts with Xids" is about hosts, where "Xids on our hosts" is not."""
    if (
        roles.nouns[place] in ("port", "breaker")
        and roles.at(place + 1).text == "of"
        and not roles.measure.adds_up
    ):
        return True
    if roles.bounds or roles.marked("rank", "compare") or roles.says("which"):
        return True
    opens = place == 0 or (place <= 3 and bool(roles.marked("list")))
    is_listed = opens and not roles.marked("how_many", "any")
    return roles.measure.adds_up and (is_listed or bool(roles.marked("most", "least")))


def _listed(roles: Roles, bare: list[int]) -> Dimension | None:
    intent = roles.intent
    is_ranked = bool(roles.marked("most", "least", "rank"))
    if intent.kinds in ("code", "part", "pattern"):  # Each is many of a kind, and only kinds are listed.
        return intent.kinds if is_ranked or "recur" in roles.found or _asks_for_kinds(roles) else None
    # "The GPUs that ran hot", and "incident history"
    following = (roles.at(place + 1).text for place in bare if roles.nouns[place] == intent.counts)
    is_described = any(text in ("that", "history", "log", "details") for text in following)
    return intent.counts if is_ranked or is_described or roles.marked("list", "which") else None


def _asks_for_kinds(roles: Roles) -> bool:
    kinds = roles.intent.kinds
    topics = roles.intent.topics - {"rate"} if roles.measure.adds_up else set()
    if roles.says("which") or any(
        roles.at(place + 1).senses.topics & topics for place in roles.marked("which")
    ):
        return True
    if kinds == "code" or roles.filters.keys() & {kinds, "text"}:
        return False
    if roles.marked("list") and (kinds == "pattern" or kinds in roles.nouns.values()):
        return True
    first, second, third = (roles.at(place).text for place in range(3))
    return (
        roles.intent.counts is not None
        and first == "what"
        and (second != "is" or (kinds == "pattern" and third != "the"))
    )
