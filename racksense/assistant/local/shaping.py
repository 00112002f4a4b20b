"""From the words' roles to a typed query: what is grouped, counted, ordered and bounded."""

from datetime import timedelta
from typing import Any

from racksense.assistant.local.intents import Intent
from racksense.assistant.local.periods import Period
from racksense.assistant.local.roles import COMPARING, MisfitError, Roles
from racksense.assistant.measures import MEASURES
from racksense.assistant.query import MAX_ROWS, PERIODS, Dimension, Statistic
from racksense.assistant.site import Site

NOW = timedelta(minutes=5)

# What a measure counts. "How many" of these is the measure itself, and "which" lists them.
_UNITS: dict[str, Dimension] = {
    **dict.fromkeys(["gpus", "hot_gpus"], "gpu"),
    **dict.fromkeys(["incidents", "tickets"], "incident"),
    **dict.fromkeys(["jobs", "failed_jobs", "jobs_hit"], "job"),
    **dict.fromkeys(["replacements", "stock"], "part"),
    "nvlink_racks": "rack",
    "technicians": "technician",
    "log_lines": "pattern",
}
_EVERY: dict[str, Dimension] = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
# Of these, the highest is a peak. Of the others every device has the same peak, and the mean is meant.
_PEAKED = ("gpu_temperature", "gpu_memory_temperature", "air_temperature", "buffer_use", "breaker_load", "humidity")
_TOTALS = ("total", "in total", "combined", "altogether", "sum")
_PER_GPU = ("gpu_power", "gpu_memory_used")
_NOW_STATES = {"incidents": "open", "jobs": "running"}
_ASKS: dict[str, tuple[Dimension, ...]] = {
    "who": ("user", "technician", "supplier"),
    "where": ("host", "cluster"),
    "when": ("day",),
}


class Shape:
    def __init__(self, roles: Roles, intent: Intent, site: Site, period: Period | None, *, is_follow_up: bool) -> None:
        self._period, self._is_follow_up = period, is_follow_up
        self._roles, self._intent, self._site = roles, intent, site
        self._name, self._measure = intent.measure, MEASURES[intent.measure]
        self._unit = _UNITS.get(intent.measure)
        self._groups: list[Dimension] = []
        self._count: Dimension | None = None
        self._limit: int | None = None
        self._bare: list[int] = []
        self._is_table = False  # "The highest for each", where "which is highest" ranks them.

    def fields(self) -> dict[str, Any]:
        """Those of a Query that the words give."""
        roles = self._roles
        period, is_follow_up = self._period, self._is_follow_up
        self._take_limit()
        fields: dict[str, Any] = {"measure": self._name}
        if self._measure.kind != "report":
            self._take_nouns()
            self._take_markers(period)
            self._take_none()
            if not is_follow_up:
                self._take_implied()
            elif self._unit and not self._groups and self._asks_for_them():
                self._group(self._unit)
            self._check_bare()
            fields |= {"group_by": self._groups, "count": self._count, **roles.bounds}
            fields |= {"statistic": self._statistic(), "order": self._order(is_follow_up)}
        else:
            self._check_report()
        self._check_sense(period)
        if roles.marked("now") and period is None:
            period = self._now()
        fields |= {"filters": roles.filters, "limit": self._limit, **(period._asdict() if period else {})}
        return {name: value for name, value in fields.items() if value not in (None, [], {})}

    def _take_limit(self) -> None:
        roles = self._roles
        for place, word in enumerate(roles.words):
            if word.number is None or place in roles.used or word.text in ("one", "zero"):
                continue
            everyone = self._site.names.get(roles.nouns.get(place + 1, "text"), ())
            if roles.at(place - 1).text in ("our", "the", "all") and word.number == len(everyone):
                continue  # "Of our three clusters"
            is_ranked = roles.marked("most", "least", "rank") and roles.at(place + 1).senses.unit is None
            is_ranked |= roles.marked("most", "least") and roles.nouns.get(place + 1) in PERIODS
            if self._limit or not is_ranked or not (word.number.is_integer() and 0 < word.number <= MAX_ROWS):
                raise MisfitError(f"What is the {word.text} in that question?")
            self._limit = int(word.number)

    def _take_nouns(self) -> None:
        roles = self._roles
        for place, noun in roles.nouns.items():
            lead = self._lead(place)
            is_per = roles.at(place - 1).text in ("per", "each", "every", "for each")
            is_per_gpu = is_per and noun == "gpu" and self._name in _PER_GPU and roles.at(place - 1).text == "per"
            if (self._is_modifier(place) and not is_per) or (is_per_gpu and roles.marked("average")):
                self._bare.append(place)
            elif lead == "by":
                if self._is_modifier(place, of_noun=True) or (noun == self._unit and self._groups):
                    continue
                self._group(noun)
                self._is_table |= not self._groups[1:] and not roles.marked("rank")
            elif lead == "how_many" and (noun != self._unit or roles.marked("distinct")):
                self._counted(noun, place)
            elif lead == "most" and self._groups and roles.words[place].is_plural and noun not in PERIODS:
                if noun != self._unit:
                    self._counted(noun, place)
            elif lead in ("which", "most", "across") and (noun != self._unit or lead == "which"):
                self._group(noun)
            elif roles.at(place + 1).text in ("with", "that", "having") and roles.marked("most", "least") and not self._groups:
                self._group(noun)
            else:
                self._bare.append(place)
        if self._unit in self._groups and len(self._groups) > 1 and self._unit not in ("part", "pattern"):
            self._groups.remove(self._unit)

    def _lead(self, place: int) -> str | None:
        """The shaping word that a noun belongs to, past any adjectives."""
        roles, word = self._roles, self._roles.words[place]
        for before in range(place - 1, -1, -1):
            other = roles.words[before]
            if other.clause != word.clause or other.period:
                return None
            if other.text in ("and", "then") and roles.nouns.get(before - 1) in self._groups:
                return "by"
            if before in roles.used or other.number is not None:
                continue
            for lead, markers in _LEADS.items():
                if other.marks(*markers):
                    is_pointless = lead == "across" and not self._roles.marked("compare", "breakdown")
                    is_amount = lead == "how_many" and (not word.is_plural or other.text in _AMOUNTS)
                    is_agent = other.text == "by" and roles.at(before + 1).text in ("the", "our", "all")
                    is_agent |= other.text == "whose" and before > 0
                    return None if is_pointless or is_amount or is_agent else lead
            is_adjective = before in roles.nouns and not other.is_plural
            is_adjective |= bool(other.senses.topics) and not other.is_plural and not other.marks("filler")
            is_part = other.text == "of" and (roles.at(before - 1).marks("which", "how_many") or before - 1 in roles.used)
            if not (is_adjective or is_part or other.marks("distinct") or other.text in _ARTICLES):
                return None
        return None

    def _is_modifier(self, place: int, *, of_noun: bool = False) -> bool:
        """As "GPU" is in "GPU model" and "GPU errors"."""
        roles = self._roles
        word, after = roles.words[place], roles.at(place + 1)
        if word.is_plural or after.clause != word.clause:
            return False
        if place + 1 in roles.nouns and not after.marks("filler"):
            return True
        is_verb = after.text.endswith(("ed", "ing")) or after.marks("filler", "most", "least") or after.text in _VERBS
        # "Which GPU throttles most?", but "what GPU temperature did it reach?"
        is_verb |= roles.at(place - 1).text in ("which", "each", "every") or (roles.at(place - 1).text == "what" and after.is_plural)
        is_verb &= after.text not in ("hours", "time", "core", "die") or roles.at(place - 1).text == "which"
        is_topic = bool(after.senses.topics or after.senses.values)
        return not of_noun and is_topic and not is_verb

    def _group(self, dimension: Dimension) -> None:
        if dimension not in self._groups:
            self._groups.append(dimension)

    def _counted(self, noun: Dimension, place: int) -> None:
        if noun in PERIODS and not self._measure.adds_up and not self._roles.bounds and self._measure.kind == "each":
            return  # "How many hours do jobs wait"
        if self._count:
            raise MisfitError.of(self._roles.words[place])
        self._count = noun

    def _take_markers(self, period: Period | None) -> None:
        roles = self._roles
        for marker, dimension in _EVERY.items():
            if roles.marked(marker):
                self._group(dimension)
        for marker, choices in _ASKS.items():
            asking = [word for word in roles.words if word.marks(marker)]
            opens = bool(asking) and roles.at(roles.words.index(asking[0]) - 1).clause != asking[0].clause
            opens |= bool(asking) and asking[0] is roles.words[0]
            if marker == "who" and asking and (self._groups or self._unit != "job" and "host" in self._measure.dimensions and self._measure.analyst not in ("jobs", "parts")):
                if not self._groups:
                    self._group("host")
            elif asking and (opens or (marker == "who" and asking[0].text != "whose")) and not self._count:
                choice = next((each for each in choices if each in self._measure.dimensions), None)
                if choice is None:
                    raise MisfitError.of(asking[0])
                if not (marker == "who" and self._groups):
                    self._group(choice)
            elif asking and marker == "when":
                raise MisfitError.of(asking[0])
        if roles.marked("trend") and not self._groups:
            start, end = period or (None, None)
            days = ((end or self._site.now) - (start or self._site.first)) / timedelta(days=1)
            self._group("hour" if days <= 2 else "day" if days <= 45 else "week" if days <= 80 else "month")

    def _take_none(self) -> None:
        """Only "had no" and "never" can be said, as a bound."""
        roles = self._roles
        words = [word for place, word in enumerate(roles.words) if word.marks("none") and place not in roles.used]
        if not words:
            return
        subjects = [each for each in (*self._groups, self._count) if each and each != self._unit]
        subjects += [roles.nouns[place] for place in self._bare if roles.nouns[place] != self._unit]
        if self._name == "stock":
            subjects = ["part"]
        if len(words) > 1 or not subjects or roles.bounds or not (self._measure.adds_up or self._name == "stock"):
            raise MisfitError(f"I can't leave things out, as “{words[0].text}” asks.")
        after = roles.at(roles.words.index(words[0]) + 1)
        if after.names.keys() & {"host", "cluster", "rack"} or after.text in ("in", "on", "from", "counting"):
            raise MisfitError(f"I can't leave things out, as “{words[0].text}” asks.")
        roles.bounds["at_most"] = 0

    def _take_implied(self) -> None:
        """What a question ranks, lists or bounds without saying "by" or "which"."""
        roles = self._roles
        if self._intent.group_by and not self._groups:
            self._group(self._intent.group_by)
        if "why" in roles.found and "why" in self._intent.topics and "cause" not in roles.filters:
            if "cause" not in self._groups and not (self._groups and roles.marked("most")):
                self._group("cause")
        for dimension, values in roles.filters.items():
            is_compared = roles.marked("compare", "more", "less", "most", "least", "breakdown", "by", "which")
            if len(values) > 1 and is_compared and not self._groups and self._named(dimension) > 1:
                self._group(dimension)
        if self._groups or self._count:
            return
        is_asked_how_many = roles.marked("how_many", "any")
        others = [place for place in self._bare if roles.nouns[place] != self._unit and not self._is_modifier(place)]
        plurals = [place for place in others if roles.words[place].is_plural]
        is_ranked = roles.marked("most", "least", "rank", "compare") and self._measure.kind != "each"
        is_listed = not is_asked_how_many and plurals and plurals[0] <= 3 and self._measure.adds_up
        is_listed = is_listed and (plurals[0] == 0 or roles.marked("list")) and not roles.at(plurals[0] + 1).senses.topics
        if roles.marked("breakdown") and self._name in _BREAKDOWNS:
            self._group(_BREAKDOWNS[self._name])
        elif plurals and (roles.bounds or is_listed or roles.marked("rank", "compare") or self._limit):
            self._subject(roles.nouns[plurals[0]])
        elif roles.bounds:
            self._subject(roles.nouns[others[0]] if others else self._unit or self._smallest())
        elif self._name == "xids" and ((roles.marked("most", "least", "rank") and not plurals) or self._asks_which()):
            self._group("code")
        elif self._name == "incidents" and is_ranked and "recur" in roles.found | self._topics():
            self._group("cause")
        elif self._unit and not is_asked_how_many and self._wants_list():
            self._group(self._unit)
        elif plurals and is_ranked and self._measure.adds_up:
            self._group(roles.nouns[plurals[0]])
        elif self._asks_which() and self._measure.adds_up or self._limit:
            raise MisfitError("Which what? Name it, such as hosts or clusters.")

    def _subject(self, dimension: Dimension) -> None:
        if self._roles.marked("how_many"):
            self._count = dimension
        else:
            self._group(dimension)

    def _smallest(self) -> Dimension:
        order: tuple[Dimension, ...] = ("job", "incident", "part", "gpu", "nic", "port", "breaker", "pdu", "host")
        return next(each for each in order if each in self._measure.dimensions)

    def _named(self, dimension: Dimension) -> int:
        words = self._roles.words
        return sum(dimension in word.names or dimension in word.senses.values or word.number is not None for word in words)

    def _topics(self) -> set[str]:
        return {"recur" for word in self._roles.words if "common" in word.text or "frequent" in word.text}

    def _asks_which(self) -> bool:
        roles = self._roles
        return any(
            word.text == "which" or (word.text == "what" and bool(roles.at(place + 1).senses.topics - {"have", "rate"}))
            for place, word in enumerate(roles.words)
        )

    def _asks_for_them(self) -> bool:
        return self._roles.marked("list", "which") and not (
            self._roles.marked("most", "least") or self._roles.filters or self._limit or self._period
        )

    def _wants_list(self) -> bool:
        roles = self._roles
        if self._unit in ("part", "pattern"):
            says_what = roles.marked("which", "list") and self._unit not in roles.filters and "text" not in roles.filters
            has_noun = self._unit in roles.nouns.values()
            is_ranked = roles.marked("most", "least", "rank") or "recur" in roles.found
            return is_ranked or (says_what and (has_noun or roles.words[0].text == "what" or self._unit == "pattern"))
        return roles.marked("list", "which", "most", "least")

    def _check_bare(self) -> None:
        """A noun that is neither grouped nor counted must be one that narrows nothing."""
        roles = self._roles
        for place in self._bare:
            noun, word = roles.nouns[place], roles.words[place]
            if noun in (*self._groups, self._count, self._unit, *roles.filters) or word.marks("filler"):
                continue
            if noun in ("switch", "port") and len(self._measure.sources) > 1:
                if not {"switch", "port"} & {*self._groups, self._count, *roles.filters}:
                    self._group("switch")
                continue
            is_kind = self._unit == "incident" and "cause" not in roles.filters and noun not in ("cluster", "cause")
            is_kind &= self._is_modifier(place) and place + 1 in roles.nouns and roles.nouns[place + 1] == "incident"
            is_time = noun in PERIODS and self._measure.kind != "each"
            if noun not in self._measure.dimensions and noun not in self._intent.topics or is_kind or is_time:
                raise MisfitError.of(word)

    def _check_sense(self, period: Period | None) -> None:
        """What a query could be made of, though it would answer another question."""
        roles, measure = self._roles, self._measure
        if measure.kind == "reading" and measure.unit != "%" and (totals := [w.text for w in roles.words if w.text in _TOTALS]):
            raise MisfitError(f"I can give {measure.title}, but not its total.")
        if measure.sources[0].time is None and period and period.start and period.end and period.end < self._site.now:
            raise MisfitError(f"I know {measure.title} at one moment: now, or “at the end of” a day.")
        if self._limit and len(self._groups) > 1:
            raise MisfitError("I can't find the top few within each group.")
        is_specific = roles.nouns or roles.filters or self._groups or roles.marked("average", "max", "min", "most", "least")
        if self._name in ("gpu_temperature", "humidity") and not (is_specific or self._is_follow_up):
            raise MisfitError(f"{measure.title[0].upper()}{measure.title[1:]} where? Name a cluster, rack or host.")

    def _check_report(self) -> None:
        roles = self._roles
        ours = {"job_story": ("job", "incident", "cause", "state", "host", "effect"), "supply_risk": ("part",)}
        for place, noun in roles.nouns.items():
            if noun not in ours.get(self._name, ("job", "month", "cause")) and self._lead(place):
                raise MisfitError.of(roles.words[place])
        if roles.bounds or roles.marked("least"):
            raise MisfitError(f"I can't bound or rank {self._measure.title}.")

    def _statistic(self) -> Statistic | None:
        roles, measure = self._roles, self._measure
        for statistic in ("average", "max", "min"):
            if roles.marked(statistic):
                if statistic == "max" and not measure.statistics and self._groups:
                    return None  # "Which day did they peak"
                return None if measure.kind == "ratio" and statistic == "average" else statistic
        if "max" not in measure.statistics:
            return None
        if roles.bounds:
            is_peak = self._name in _PEAKED or roles.marked("become", "any") or bool(roles.found & _PEAK_BOUNDS)
            if roles.bounds.keys() & set(COMPARING[:2]):
                return "max" if is_peak else None
            return "min" if roles.marked("become", "any") else None
        if self._is_follow_up and roles.marked("which"):
            return None
        is_each = not self._groups or (self._is_table and not self._limit) or (measure.kind == "each" and self._groups[-1] in ("job", "incident"))
        if roles.marked("most") and (is_each or self._name in _PEAKED):
            return "max"
        if roles.marked("least") and is_each:
            return "min"
        asks_how = any(word.text == "how" for word in roles.words) and roles.marked("become")
        return "max" if asks_how and self._name in _PEAKED and not self._groups else None

    def _order(self, is_follow_up: bool) -> str | None:
        roles = self._roles
        if is_follow_up and not self._groups and not self._measure.statistics or is_follow_up and roles.marked("which"):
            return "lowest" if roles.marked("least") else "highest" if roles.marked("most") else None
        if self._is_table and not self._limit and "min" in self._measure.statistics:
            return None
        if roles.marked("least", "less") or (roles.marked("min") and roles.marked("which", "when", "where")):
            return "lowest" if self._groups else None
        is_ranked = roles.marked("most", "rank") or (roles.marked("max") and roles.marked("which", "when"))
        return "highest" if is_ranked and set(self._groups) & set(PERIODS) else None

    def _now(self) -> Period | None:
        source, filters = self._measure.sources[0], self._roles.filters
        if source.device and self._measure.kind != "rise":
            return Period(self._site.now - NOW, None)
        if self._name in _NOW_STATES:
            filters.setdefault("state", [_NOW_STATES[self._name]])
        elif source.time and self._measure.kind != "report" and "state" not in filters:
            raise MisfitError(f"Over what time should I count {self._measure.title}?")
        return None


_LEADS = {
    "how_many": ("how_many",),
    "by": ("by", "rank"),
    "which": ("which",),
    "most": ("most", "least"),
    "across": ("across",),
}
_AMOUNTS = ("how much", "how often", "how many times", "number of times", "how frequently")
_ARTICLES = ("the", "our", "single", "a", "all")
_VERBS = ("drew", "lost", "ran", "threw", "ate")
_PEAK_BOUNDS = {f"bound:{word}" for word in ("exceed", "exceeded", "topped", "crossed", "hit", "reached", "reach")}
_BREAKDOWNS: dict[str, Dimension] = {
    "gpus": "status", "incidents": "cause", "jobs": "state", "xids": "code", "nvlink_racks": "state",
    "replacements": "part", "stock": "part", "failed_jobs": "cause",
}  # fmt: skip
