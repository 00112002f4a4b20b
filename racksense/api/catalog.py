"""The causes and the kinds of action that this release knows."""

from fastapi import APIRouter

from racksense.api.queries import Model
from racksense.schemas.catalog.actions import KINDS
from racksense.schemas.catalog.causes import CAUSES, CUSTOM_PREFIX, Area, RecommendedAction, describe

router = APIRouter(tags=["Overview"])


class Cause(Model):
    title: str
    area: Area
    recommended_action: RecommendedAction
    """The usual first step. An incident's `advice` also weighs its evidence."""
    charts: list[str]
    """The metrics of `/traces` that bear it out."""


class Catalog(Model):
    causes: dict[str, Cause]
    """`custom:` stands for all of your own rules."""
    actions: dict[str, str]
    """The label of each kind."""


@router.get("/catalog")
def show_catalog() -> Catalog:
    """Every cause, and every kind of action."""
    causes = {
        name: Cause(
            title=each.title, area=each.area, recommended_action=each.action, charts=list(each.charts)
        )
        for name, each in (*CAUSES.items(), (CUSTOM_PREFIX, describe(CUSTOM_PREFIX)))
    }
    return Catalog(causes=causes, actions={name: kind.label for name, kind in KINDS.items()})
