"""All that a model is told. No row, log line or name from the history is among it."""

from racksense.assistant.endpoint.chat import Message
from racksense.assistant.tools import Schema, catalogue, object_schema, query_schema
from racksense.queries.questions.measures import ANALYSTS, Analyst
from racksense.queries.questions.query import Outcome, Query
from racksense.queries.questions.site import Site

# A model only picks one. What the asker reads is ours.
REASONS: dict[str, tuple[Outcome, str]] = {
    "off_topic": ("off_topic", "I only answer questions about this fleet and its history."),
    "wants_a_change": ("off_topic", "I only read the history, and can't change anything."),
    "not_recorded": ("unanswerable", "The history has no measure that answers that."),
    "forecast": ("unanswerable", "I know only the past, and make no forecasts."),
    "ambiguous": ("ambiguous", "That can be read in several ways. Say what to measure, of what, and when."),
}


def _tool(name: str, description: str, parameters: Schema) -> Message:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _choice(name: str, values: list[str]) -> Schema:
    return object_schema({name: {"type": "string", "enum": values}}, name)


_DECLINE = _tool("decline", "Give no answer, for this reason.", _choice("reason", list(REASONS)))

ORCHESTRATOR_TOOLS = [
    _tool("route", "Hand the question to one analyst.", _choice("analyst", list(ANALYSTS))),
    _DECLINE,
]


def analyst_tools(analyst: Analyst) -> list[Message]:
    return [
        _tool("query", "Run a typed query. The asker is shown its result.", query_schema(analyst)),
        _DECLINE,
    ]


def orchestrator(previous: Query | None) -> str:
    analysts = "\n".join(f"- {name}: {field}" for name, field in ANALYSTS.items())
    return f"""You route questions about the recorded history of a GPU data centre. The analysts are:
{analysts}
Call `route` with the one who can answer. Call `decline` if the question is about anything else, asks for a \
change or a forecast, or is too vague. Reply with one tool call and no text.{_following(previous)}"""


def analyst(name: Analyst, site: Site, previous: Query | None) -> str:
    """What varies comes last, so that a server can reuse its work on the rest."""
    first, now = (moment.astimezone(site.zone) for moment in (site.first, site.now))
    return f"""You turn a question about a GPU data centre into a typed query. Your measures are:
{catalogue(name)}
Rules:
- Call `query` once, or up to three times if the question has several parts. Reply with no text.
- Set only the fields that the question calls for. Copy names and numbers from it, and invent none.
- "Which X had the most" is group_by [X] with order highest. "How many X had" is count X.
- A trend is group_by hour, day, week or month.
- Give start and end only if the question names a time. They are local times, and the end is not included.
- "Last week" is the calendar week before this one, from Monday. "The past week" is the 7 days to now.
- A night lasts from 18:00 to 06:00. A reading "now" is that of the last 5 minutes.
- "Hottest", "peak" and "went above" take the statistic max.
- A wrong answer is worse than none. If no query says exactly what is asked, call `decline`.
The history begins on {first:%Y-%m-%d}.
It is now {now:%A %Y-%m-%dT%H:%M} in {site.zone}.{_following(previous)}"""


def _following(previous: Query | None) -> str:
    if previous is None:
        return ""
    return (
        f"\nThe asker's last query was {previous.model_dump_json(exclude_defaults=True)}. If the question "
        "only changes something in it, keep the rest. If the question stands alone, ignore it."
    )
