"""Switch settings as Junos configuration, for a person to paste."""

from racksense.schemas.actions import Action, parts

_FILL_LEVEL = "class-of-service drop-profiles {profile} interpolate fill-level"
_LINES = {
    # `set` would add to the old levels.
    "ecn_window": [f"delete {_FILL_LEVEL}", f"set {_FILL_LEVEL} [ {{low}} {{high}} ]"],
    "flowlet_interval": [
        "set forwarding-options enhanced-hash-key ecmp-dlb flowlet inactivity-interval {microseconds}"
    ],
}


def junos_lines(action: Action, drop_profile: str) -> list[str]:
    """None for an action that is no switch setting."""
    try:
        values = parts(action.kind, action.target, action.value)
    except ValueError:
        return []
    return [line.format(profile=drop_profile, **values) for line in _LINES.get(action.kind, ())]
