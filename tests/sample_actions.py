from msgspec.structs import replace

from racksense.schemas.actions import Action

_APPROVED = Action(
    "live",
    "a1",
    1,
    1000,
    "c1",
    "ecn_window",
    "leaf/leaf1",
    "30-65",
    "55-90",
    "pauses",
    "auto",
    "approved",
    9000,
)


def action(**changes):
    return replace(_APPROVED, **changes)
