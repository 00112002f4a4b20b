"""Each analyst's typed query as a tool, for a chat model or an MCP client. Nothing here is a site's own."""

from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

from pydantic import ValidationError

from racksense.queries.questions.measures import CAUSES, Analyst, Measure, measures_of
from racksense.queries.questions.query import COMPARISONS, MAX_ROWS, PERIODS, Dimension, Query, Statistic
from racksense.queries.questions.site import FIXED_NAMES, INCIDENT_STATES, JOB_STATES, RACK_STATES
from racksense.text.quoting import quoted

Schema: TypeAlias = dict[str, Any]

_PROBLEMS_NAMED = 3
_SPELLINGS: dict[Dimension, str] = {
    "gpu": "HOST/INDEX, or a UUID",
    "nic": "HOST/NIC",
    "port": "SWITCH/PORT",
    "breaker": "PDU/BANK",
    "code": "an Xid's number",
    "text": "words that a log line contains",
}


class ArgumentsError(Exception):
    """A call that could be put right. The message is for the caller, and may quote the call."""


def query_schema(analyst: Analyst) -> Schema:
    """Flat, with no references, unions or formats, which some servers drop or can't make a grammar of."""
    dimensions = list({name: 0 for each in measures_of(analyst).values() for name in each.dimensions})
    groups = {"type": "string", "enum": [name for name in dimensions if name != "text"]}
    filters: dict[str, Schema] = {name: _filter(name, analyst) for name in dimensions if name not in PERIODS}
    time = {"type": "string"}
    fields: dict[str, Schema] = {
        "measure": {"type": "string", "enum": list(measures_of(analyst))},
        "statistic": {"type": "string", "enum": list(get_args(Statistic))},
        "filters": object_schema(filters),
        "group_by": {"type": "array", "items": groups, "maxItems": 2},
        "count": groups,
        **{name: {"type": "number"} for name in COMPARISONS},
        "start": time,
        "end": time,
        "order": {"type": "string", "enum": ["highest", "lowest"]},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_ROWS},
    }
    for name, field in Query.model_fields.items():
        if field.description:
            form = " Written as YYYY-MM-DDTHH:MM." if name == "start" else ""
            fields[name] = fields[name] | {"description": field.description + form}
    return object_schema(fields, "measure")


def object_schema(properties: Mapping[str, Schema], *required: str) -> Schema:
    schema = {"type": "object", "properties": dict(properties), "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def catalogue(analyst: Analyst) -> str:
    """A line for each measure."""
    return "\n".join(_described(name, measure) for name, measure in measures_of(analyst).items())


def filled(analyst: Analyst, arguments: Mapping[str, Any]) -> Query:
    """Raises ArgumentsError. Whether the site can answer it is for `check` to say."""
    given = _given(arguments)
    if isinstance(filters := given.get("filters"), dict):
        given["filters"] = {name: _as_list(values) for name, values in _given(filters).items()}
    if "group_by" in given:
        given["group_by"] = _as_list(given["group_by"])
    try:
        query = Query.model_validate(given)
    except ValidationError as error:
        raise ArgumentsError(problems(error)) from None
    if query.measure not in (measures := measures_of(analyst)):
        raise ArgumentsError(f"measure: {quoted(query.measure)} is not one of {', '.join(measures)}")
    return query


def problems(error: ValidationError) -> str:
    return "; ".join(map(_problem, error.errors()[:_PROBLEMS_NAMED]))


def _filter(dimension: Dimension, analyst: Analyst) -> Schema:
    words = FIXED_NAMES.get(dimension)
    if dimension == "state":
        racks = RACK_STATES if analyst == "power" else ()
        words = (*INCIDENT_STATES, *racks) if analyst in CAUSES else JOB_STATES
    schema: Schema = {"type": "array", "items": {"type": "string"} | ({"enum": list(words)} if words else {})}
    return schema | ({"description": _SPELLINGS[dimension]} if dimension in _SPELLINGS else {})


def _described(name: str, measure: Measure) -> str:
    unit = f" in {measure.unit}" if measure.unit else ""
    statistics = f" Statistic: {', '.join(measure.statistics)}." if measure.statistics else ""
    by = "Only filters" if measure.kind == "report" else "By"
    dimensions = ", ".join(measure.dimensions)
    return f"- {name}: {measure.title}{unit} ({measure.meaning}).{statistics} {by}: {dimensions}."


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Models like to fill in every field, and write something empty where they mean none."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _problem(problem: Mapping[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"]))[:60]
    text = "not known here" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{place}: {text.removeprefix('Value error, ')}".removeprefix(": ")
