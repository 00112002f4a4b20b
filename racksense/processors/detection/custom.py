"""Operators' own rules, on any device's samples."""

from racksense.config.custom import CustomRule
from racksense.processors.signals import Condition, Rule
from racksense.processors.state import State
from racksense.processors.windows import Rise, Share, Streak, follow_streak
from racksense.schemas.catalog.causes import CUSTOM_PREFIX
from racksense.times import span


class Custom(State):
    streaks: dict[str, Streak] = {}
    rises: dict[str, Rise] = {}
    shares: dict[str, Share] = {}

    def check(self, rules: list[CustomRule], sample: object, time_ms: int) -> list[Condition]:
        return [condition for rule in rules if (condition := self._check(rule, sample, time_ms))]

    def keep(self, rules: list[CustomRule]) -> None:
        """Forget what it has seen for any other, which starts afresh if it is ever put back."""
        keys = set(map(_key, rules))
        self.streaks = {key: each for key, each in self.streaks.items() if key in keys}
        self.rises = {key: each for key, each in self.rises.items() if key in keys}
        self.shares = {key: each for key, each in self.shares.items() if key in keys}

    def interrupt(self) -> None:
        self.streaks.clear()
        for share in self.shares.values():
            share.ongoing = False

    def _check(self, own: CustomRule, sample: object, time_ms: int) -> Condition | None:
        rule = Rule(CUSTOM_PREFIX + own.name, CUSTOM_PREFIX + own.name, own.severity, metrics=(own.field,))
        key, value = _key(own), getattr(sample, own.field)
        window = own.within_seconds or 0
        if own.rise is not None:
            rise = self.rises.setdefault(key, Rise())
            if (total := rise.follow(value, time_ms, window, own.rise)) < own.rise:
                return None
            text = f"{own.field} rose by {total:g} within {span(window)}"
            return Condition(rule, rise.since_ms(), text, advice=own.advice)

        breached = None if value is None else own.is_breached_by(value)
        condition = f"{own.field} " + (
            f"below {own.below:g}" if own.above is None else f"above {own.above:g}"
        )
        if own.share_percent is not None:
            share = self.shares.setdefault(key, Share())
            if (percent := share.follow(breached, time_ms, window)) < own.share_percent:
                return None
            text = f"{condition} for {percent:.0f} % of the last {span(window)}"
            return Condition(rule, share.spans[0][0], text, advice=own.advice)

        if streak := follow_streak(self.streaks, key, breached, time_ms):
            text = f"{condition} for {streak.span}" + ("" if value is None else f", now {value:g}")
            return Condition(rule, streak.since_ms, text, streak.lasted(own.for_seconds or 0), own.advice)
        return None


def _key(rule: CustomRule) -> str:
    """By metric too, so that a rule that is edited never compares one metric with another."""
    return f"{rule.name} {rule.metric}"
