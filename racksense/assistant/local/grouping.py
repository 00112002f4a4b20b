"""What a question groups by, and what it counts."""

from datetime import timedelta

from racksense.assistant.local.roles import MisfitError, Roles
from racksense.assistant.query import PERIODS, Dimension

# What a measure counts. "How many" of these is the measure itself, and "which" lists them.
_UNITS: dict[str, Dimension] = {
    "gpus": "gpu", "hot_gpus": "gpu", "incidents": "incident", "tickets": "incident", "nvlink_racks": "rack",
    "jobs": "job", "failed_jobs": "job", "jobs_hit": "job", "log_lines": "pattern",
    "replacements": "part", "stock": "part", "technicians": "technician",
}  # fmt: skip
# What "a breakdown" or "the most common" is by.
_KINDS: dict[str, Dimension] = {
    "gpus": "status", "incidents": "cause", "tickets": "cause", "xids": "code", "nvlink_racks": "state",
    "jobs": "state", "failed_jobs": "cause", "log_lines": "pattern",
    "replacements": "part", "stock": "part", "lead_time": "part",
}  # fmt: skip
# What a question about just one of them wants to know.
_OF_ONE: dict[str, Dimension] = {"nvlink_racks": "state", "gpus": "status", "technicians": "skill"}
_QUALITIES = ("cause", "severity", "priority", "level", "effect")
_EVERY: dict[str, Dimension] = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
_ASKED_BY: dict[str, tuple[Dimension, ...]] = {
    "who": ("user", "technician", "supplier", "host"),
    "where": ("host", "cluster"),
    "when": ("day",),
}
_SMALLEST_FIRST: tuple[Dimension, ...] = ("job", "incident", "part", "gpu", "nic", "port", "breaker", "pdu", "host")
_LEADS = {"how_many": "how_many", "by": "by", "rank": "by", "which": "which", "most": "most", "least": "most"}
_ARTICLES = ("the", "our", "a", "all", "single", "its", "their", "own")


class Grouping:
    def __init__(self, roles: Roles, span: timedelta, *, has_limit: bool, is_follow_up: bool) -> None:
        self._roles, self._has_limit = roles, has_limit
        self._unit = _UNITS.get(roles.intent.measure)
        self._bare: list[int] = []  # the nouns that nothing leads
        self.groups: list[Dimension] = []
        self.count: Dimension | None = None
        self.is_table = False  # "The highest for each" is, where "which is highest" ranks them.

        for place, noun in roles.nouns.items():
            self._take_noun(place, noun)
        if self._unit in self.groups and self.groups[1:] and self._unit not in ("part", "pattern"):
            self.groups.remove(self._unit)  # "Which incidents, by cause"
        self._take_markers(span)
        self._take_none()
        if is_follow_up:
            self._take_them()
        else:
            self._take_implied()
        self._check_bare()

    def _group(self, dimension: Dimension) -> None:
        if dimension not in self.groups:
            self.groups.append(dimension)

    def _take_noun(self, place: int, noun: Dimension) -> None:
        roles, lead = self._roles, self._lead(place)
        if "switch" in roles.filters and "port" in roles.words[place].senses.nouns:
            noun = roles.nouns[place] = "port"  # A switch's interfaces
        word, before, after = roles.words[place], roles.at(place - 1), roles.at(place + 1)
        # Such a measure is per GPU already.
        is_its_unit = "per GPU" in roles.measure.title and (before.text, noun) == ("per", "gpu")
        is_its_unit = is_its_unit and bool(roles.marked("average", "usual") or roles.marked("by", "which")[1:])
        if is_its_unit or self._is_modifier(place):
            self._bare.append(place)
        elif lead == "by" or (noun != self._unit and (after.text == "wise" or (after.marks("breakdown") and not word.is_plural))):
            self.is_table |= lead == "by" and not (self.groups or roles.marked("rank", "where"))
            self._group(noun)
        elif lead == "how_many" and (noun != self._unit or roles.marked("distinct")):
            self._counted(place, noun)
        elif lead == "most" and self.groups and word.is_plural and noun not in PERIODS:
            if noun != self._unit:  # "Which cluster has the most hosts with Xids?"
                self._counted(place, noun)
        elif lead == "which" or (lead == "most" and noun != self._unit):
            self._group(noun)
        elif after.text in ("with", "that", "having") and roles.marked("most", "least") and not self.groups:
            self._group(noun)
        else:
            self._bare.append(place)

    def _lead(self, place: int) -> str | None:
        """The shaping word that a noun belongs to, past any adjectives."""
        roles, word = self._roles, self._roles.words[place]
        for before in range(place - 1, -1, -1):
            other, following = roles.words[before], roles.at(before + 1)
            if other.clause != word.clause or other.period or (other.text == "own" and before - 1 in roles.nouns):
                break
            if other.text in ("and", "then") and roles.nouns.get(before - 1) in self.groups:
                return "by"
            if before in roles.used or other.number is not None:
                continue
            if other.marks("across"):
                return "by" if roles.marked("compare", "breakdown", "most", "least") and word.is_plural and not self.groups else None
            is_agent = other.text == "by" and (following.text in ("the", "our", "all") or bool(following.names and not following.is_ordinary))
            if is_agent or other.marks("amount") or (other.text == "whose" and before > 0):
                break
            if lead := next((lead for marker, lead in _LEADS.items() if other.marks(marker)), None):
                return lead if lead != "how_many" or word.is_plural or other.text == "how many" else None
            is_adjective = (before in roles.nouns or other.senses.topics) and not other.is_plural
            is_part = other.text == "of" and (roles.at(before - 1).marks(*_LEADS) or before - 1 in roles.used)
            is_article = other.text in _ARTICLES or other.marks("distinct")
            if not (is_article or is_part or (is_adjective and not other.marks("filler"))):
                break
        return None

    def _is_modifier(self, place: int) -> bool:
        """As "GPU" is in "GPU model" and in "GPU errors"."""
        roles = self._roles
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

    def _counted(self, place: int, noun: Dimension) -> None:
        if noun in PERIODS and self._roles.measure.kind == "each":
            return  # "How many hours do jobs wait?"
        if self.count:
            raise MisfitError.of(self._roles.words[place])
        self.count = noun

    def _take_markers(self, span: timedelta) -> None:
        roles = self._roles
        for marker, dimension in _EVERY.items():
            if roles.marked(marker):
                self._group(dimension)
        for marker, choices in _ASKED_BY.items():
            for place in roles.marked(marker):
                choice = next((each for each in choices if each in roles.measure.dimensions), None)
                asks = roles.opens_clause(place) or (marker == "who" and choice != "host" and place - 1 not in roles.nouns)
                if (asks and choice is None) or (marker == "when" and not asks):
                    raise MisfitError.of(roles.words[place])
                if asks and choice and not self.count and (marker == "when" or not self.groups):
                    self._group(choice)
        is_asked = [place for place in roles.marked("trend") if not roles.words[place].senses.topics & roles.intent.topics]
        if is_asked and not self.groups:
            days = span / timedelta(days=1)
            self._group("hour" if days <= 2 else "day" if days <= 45 else "week" if days <= 80 else "month")

    def _take_none(self) -> None:
        """Only "had no" and "never" can be said, as a bound."""
        roles = self._roles
        if not (places := roles.marked("none")):
            return
        subjects = {*self.groups, self.count, *(roles.nouns[place] for place in self._bare)} - {None, self._unit}
        after = roles.at(places[0] + 1)
        leaves_out = after.names.keys() & {"host", "cluster", "rack"} or after.text in ("in", "on", "from", "counting")
        can_be_none = roles.intent.measure == "stock" or (roles.measure.adds_up and subjects)
        if roles.words[places[0]].text in ("free", "free of") and not subjects and not places[1:]:
            return  # "Was it free of Xids?" is answered by their number.
        if places[1:] or roles.bounds or leaves_out or not can_be_none:
            raise MisfitError(f"I can't leave things out, as “{roles.words[places[0]].text}” asks.")
        roles.bounds["at_most"] = 0

    def _take_them(self) -> None:
        """As in the follow-up "which ones?"."""
        roles = self._roles
        changes_more = roles.marked("most", "least") or roles.filters or roles.bounds or roles.has_period
        if self._unit and roles.marked("list", "which") and not (self.groups or self._has_limit or changes_more):
            self._group(self._unit)

    def _take_implied(self) -> None:
        """What a question ranks, lists or bounds without saying "by" or "which"."""
        roles = self._roles
        asks_why = "why" in roles.found & roles.intent.topics and "cause" not in roles.filters
        if asks_why and not (self.count or (self.groups and roles.marked("most"))):
            self._group("cause")
        is_compared = roles.marked("compare", "more", "less")
        is_compared += [] if self.groups else roles.marked("most", "least", "breakdown", "by", "which")
        is_compared += [place for place in roles.marked("above", "below") if roles.words[place].text.endswith("than")]
        has_room = not self.count and (not self.groups or (self.groups[0] in PERIODS and not self.groups[1:]))
        for dimension in roles.filters if has_room else ():
            names = [word for word in roles.words if dimension in word.names]
            values = [word for word in roles.words if dimension in word.senses.values or word.number]
            is_side_by_side = names[1:] and not (roles.measure.adds_up or roles.marked("total"))
            if roles.filters[dimension][1:] and (is_side_by_side or (is_compared and (names + values)[1:])):
                self._group(dimension)
        for place in () if self.count else self._bare:  # "Incident cause against severity"
            if roles.nouns[place] in _QUALITIES and roles.nouns[place] not in roles.filters and not self._is_modifier(place):
                if len(self.groups) < 2 and not roles.words[place].marks("filler") and not roles.words[place].senses.topics & roles.intent.topics:
                    self._group(roles.nouns[place])
        if self.groups or self.count:
            return
        if self._unit in roles.filters and (kind := _OF_ONE.get(roles.intent.measure)):
            if kind != "skill" or kind not in roles.filters:  # "Is r3 whole?" is best answered by its state.
                roles.filters.pop(kind, None)
                self._group(kind)
            return
        subject = self._subject()
        if subject and roles.bounds and roles.marked("how_many"):
            self.count = subject
        elif subject:
            self._group(subject)
        elif self._has_limit or any(roles.words[place].text == "which" for place in roles.marked("which")):
            raise MisfitError("Which what? Name it, such as hosts or clusters.")

    def _subject(self) -> Dimension | None:
        roles, measure, kind = self._roles, self._roles.measure, _KINDS.get(self._roles.intent.measure)
        others = [place for place in self._bare if roles.nouns[place] != self._unit and not self._is_modifier(place)]
        plural = next((place for place in others if roles.words[place].is_plural), None)
        smallest = self._unit or next((each for each in _SMALLEST_FIRST if each in measure.dimensions), None)
        wants_number = roles.marked("how_many", "any")
        is_ranked = bool(roles.marked("most", "least", "rank"))
        asks_which = any(
            roles.words[place].text == "which" or roles.at(place + 1).senses.topics & roles.intent.topics - {"rate"}
            for place in roles.marked("which")
        )
        if plural is not None:
            opens = plural == 0 or (plural <= 3 and roles.marked("list"))
            is_listed = opens and measure.adds_up and not wants_number
            is_chosen_from = any(roles.words[place].text == "which" for place in roles.marked("which")) or (is_ranked and measure.adds_up)
            if roles.bounds or self._has_limit or roles.marked("rank", "compare") or is_listed or is_chosen_from:
                return roles.nouns[plural]
        if roles.bounds:
            return roles.nouns[others[0]] if others else smallest
        if roles.marked("breakdown") or (roles.marked("commonest", "usual") and measure.adds_up and not wants_number):
            return kind
        if roles.intent.group_by and not wants_number:
            return roles.intent.group_by
        if kind in ("code", "part", "pattern"):
            is_named = kind in roles.filters or "text" in roles.filters
            is_listed = roles.marked("list") and kind != "code" and (kind == "pattern" or kind in roles.nouns.values())
            is_listed = is_listed or (kind != "code" and roles.words[0].text == "what" and (roles.at(1).text != "is" or kind == "pattern" and roles.at(2).text != "the"))
            if not wants_number and (is_ranked or asks_which or "recur" in roles.found or (is_listed and not is_named)):
                return kind
        elif self._unit and not wants_number and (is_ranked or roles.marked("list", "which") or self._describes_them()):
            return self._unit
        return smallest if self._has_limit else None

    def _describes_them(self) -> bool:
        """As "the GPUs that ran hot" and "incident history" do."""
        following = (self._roles.at(place + 1) for place in self._bare if self._roles.nouns[place] == self._unit)
        return any(word.text in ("that", "history", "log", "details") for word in following)

    def _check_bare(self) -> None:
        """A noun that is neither grouped nor counted must be one that narrows nothing."""
        roles, measure = self._roles, self._roles.measure
        for place in self._bare:
            noun, word = roles.nouns[place], roles.words[place]
            keys = {*self.groups, self.count, *roles.filters}
            if noun in keys or noun == self._unit or word.marks("filler"):
                continue
            if noun in ("switch", "port") and measure.sources[1:]:  # NICs count it too.
                if not keys & {"switch", "port"}:
                    self._group("switch")
                continue
            # "GPU incidents" are no cause's.
            is_vague = roles.nouns.get(place + 1) == "incident" and not {"cause", "cluster"} & {noun, *roles.filters}
            is_time = noun in PERIODS and measure.kind != "each"
            if noun not in (*measure.dimensions, *roles.intent.topics) or is_time or (is_vague and not word.is_plural):
                raise MisfitError.of(word)
