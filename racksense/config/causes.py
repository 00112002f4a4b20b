"""Causes as a config names them. A misspelt one would quietly switch off whatever it was meant for."""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from racksense.config.section import Name
from racksense.schemas.catalog.causes import CAUSES, CUSTOM_PREFIX, why_unknown

# Rules that are in a log or a recording must open, whatever they name.
STORED = {"stored": True}


def _known(cause: str, info: ValidationInfo) -> str:
    if info.context != STORED and (why := why_unknown(cause)):
        raise ValueError(why)
    return cause


def _matching(pattern: str, info: ValidationInfo) -> str:
    # The rules may be in another file, so whatever could match one of the operator's own is taken on trust.
    before_wildcard, *rest = re.split(r"[*?\[]", pattern, maxsplit=1)
    if (rest and CUSTOM_PREFIX.startswith(before_wildcard)) or any(
        fnmatchcase(each, pattern) for each in CAUSES
    ):
        return pattern
    return _known(pattern, info)


CauseName = Annotated[Name, AfterValidator(_known)]
CausePattern = Annotated[Name, AfterValidator(_matching)]
