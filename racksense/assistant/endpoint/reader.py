"""The orchestrator picks an analyst, who fills in typed queries. Either may decline."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from racksense.assistant.answers import MAX_QUERIES
from racksense.assistant.endpoint import prompts
from racksense.assistant.endpoint.chat import Call, Chat, Message
from racksense.assistant.endpoint.grounding import grounded, require_whole
from racksense.assistant.tools import ArgumentsError, filled
from racksense.config.assistant import EndpointConfig, ModelRole
from racksense.queries.questions.checking import check
from racksense.queries.questions.measures import ANALYSTS, Analyst
from racksense.queries.questions.query import DeclinedError, Query
from racksense.queries.questions.site import Site

ATTEMPTS = 3  # for each of the two roles
NONSENSE = "The model could not turn that into a valid query. Try other words."

Taken = TypeVar("Taken")

log = logging.getLogger(__name__)


class EndpointReader:
    """Raises EndpointError where the endpoint fails, and DeclinedError where its model does."""

    def __init__(self, config: EndpointConfig) -> None:
        self._chat, self._seconds = Chat(config), config.timeout_seconds

    def read(self, question: str, site: Site, previous: Query | None) -> Sequence[Query]:
        deadline = time.monotonic() + self._seconds

        def consult(
            role: ModelRole, brief: str, tools: list[Message], take: Callable[[list[dict[str, Any]]], Taken]
        ) -> Taken:
            names = [tool["function"]["name"] for tool in tools]
            messages: list[Message] = [
                {"role": "system", "content": brief},
                {"role": "user", "content": question},
            ]
            for attempt in range(ATTEMPTS):
                calls = self._chat.calls(role, messages, tools, deadline)
                try:
                    return take(_arguments(calls, names))
                except ArgumentsError as error:
                    log.debug("the model for %s was told %r", role, str(error))
                    messages += _correction(calls, names, str(error), attempt)
            raise DeclinedError("ambiguous", NONSENSE)

        analyst = consult(
            "orchestrator", prompts.orchestrator(previous), prompts.ORCHESTRATOR_TOOLS, _analyst
        )
        return consult(
            analyst,
            prompts.analyst(analyst, site, previous),
            prompts.analyst_tools(analyst),
            lambda calls: _queries(calls, analyst, question, site, previous),
        )


def _arguments(calls: list[Call], names: list[str]) -> list[dict[str, Any]]:
    """Those of the role's own tool. One call to decline outweighs any others."""
    if not 0 < len(calls) <= MAX_QUERIES or any(call.name not in names for call in calls):
        raise ArgumentsError(f"reply with a call of {' or '.join(names)}; there are no other tools")
    sound = [call.arguments for call in calls if call.arguments is not None]
    if len(sound) < len(calls):
        raise ArgumentsError("the arguments must be one short JSON object")
    for call, arguments in zip(calls, sound, strict=True):
        if call.name == "decline":
            reason = prompts.REASONS.get(str(arguments.get("reason")), prompts.REASONS["not_recorded"])
            raise DeclinedError(*reason)
    return sound


def _analyst(calls: list[dict[str, Any]]) -> Analyst:
    named = {str(arguments.get("analyst")) for arguments in calls}
    if not named <= set(ANALYSTS):
        raise ArgumentsError(f"analyst: must be one of {', '.join(ANALYSTS)}")
    analyst, *others = (name for name in ANALYSTS if name in named)
    if others:
        raise DeclinedError("ambiguous", "Ask one thing at a time.")
    return analyst


def _queries(
    calls: list[dict[str, Any]], analyst: Analyst, question: str, site: Site, previous: Query | None
) -> list[Query]:
    queries: list[Query] = []
    for arguments in calls:
        query = grounded(filled(analyst, arguments), question, site, previous)
        if query not in queries:
            queries.append(query)
    require_whole(queries, question, site)
    for query in queries:
        # An unknown name is left for the asker to hear of. The refusal suggests the site's own names, which
        # the model must not see, and a model would mend it by asking about something else.
        try:
            check(query.model_copy(update={"filters": {name: [] for name in query.filters}}), site)
        except DeclinedError as error:
            if error.outcome != "no_data":
                raise ArgumentsError(f"{error} Mend that, or decline if the question needs it") from None
    return queries


def _correction(calls: list[Call], names: list[str], problem: str, attempt: int) -> list[Message]:
    """The calls are written anew: servers refuse a history with broken JSON, or with ids of another form."""
    known = [call for call in calls if call.name in names]
    if not 0 < len(known) == len(calls) <= MAX_QUERIES:
        return [{"role": "assistant", "content": "..."}, {"role": "user", "content": f"Error: {problem}."}]
    made = [
        {
            "id": f"call{attempt}000{place}",  # Mistral's models take nine letters or digits.
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments or {})},
        }
        for place, call in enumerate(known)
    ]
    return [
        {"role": "assistant", "content": "", "tool_calls": made},
        *({"role": "tool", "tool_call_id": call["id"], "content": f"Error: {problem}."} for call in made),
    ]
