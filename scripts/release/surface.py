"""The public surface, as names that each have a list of members."""

import hashlib
import inspect
import re
from argparse import ArgumentParser, _SubParsersAction
from collections import defaultdict
from collections.abc import Collection, Iterator
from importlib.resources import files
from typing import Any
from unittest.mock import patch

import msgspec
from packaging.version import Version

import racksense
from racksense import cli
from racksense.api.app import new_app
from racksense.api.backend import Backend
from racksense.config import Config
from racksense.inventory.document import Document
from racksense.monitoring import Vitals
from racksense.monitoring.catalogue import METRICS
from racksense.processors.pipeline import PipelineState
from racksense.processors.state import STATE_VERSION
from racksense.queries.questions.measures import MEASURES
from racksense.queries.questions.query import Query
from racksense.schemas.topics import TOPICS
from racksense.schemas.versions import Schema
from racksense.sinks.history import History
from racksense.sinks.servicenow import ledger
from racksense.sinks.servicenow.entry import Entry, Lane

# A name that ends so lists what a caller must give. It may only shrink, where all others may only grow.
REQUIRES = " requires"

Surface = dict[str, list[str]]
_Facts = Iterator[tuple[str, str]]


def broken(released: Surface, today: Surface, announced: Collection[str] = ()) -> list[str]:
    """What a program that was written against `released` would trip over, less what is `announced`."""
    breaks = []
    for name, members in released.items():
        if name.endswith(REQUIRES):
            new = (each for each in today.get(name, ()) if each not in members)
            breaks += [(f"{name} {each}, which is new", _spelling(name, each)) for each in new]
        elif name not in today:
            breaks.append((f"{name} is gone", _spelling(name)))
        else:
            lost = (each for each in members if each not in today[name])
            breaks += [(f"{name} has lost {each}", _spelling(name, each)) for each in lost]
    return [f"{problem} (`{spelling}`)" for problem, spelling in breaks if spelling not in announced]


def announced(changelog: str, version: str) -> set[str]:
    """What the steps to upgrade from `version`, or from a later one, name in backticks."""
    sections = re.findall(r"(?ms)^### To upgrade from ([\d.]+)$(.*?)(?=^#{1,3} |\Z)", changelog)
    steps = (text for start, text in sections if Version(start) >= Version(version))
    return {name for text in steps for name in re.findall(r"`([^`\n]+)`", text)}


def _spelling(name: str, member: str = "") -> str:
    """As users write it: `assistant.timezone`, or `racksense sql --json`."""
    words = [*name.removesuffix(REQUIRES).split(), *re.sub(r":.*|=VALUE$", "", member).split()]
    return ".".join(words[1:]) if words[0] == "config" else " ".join(words)


def surface() -> Surface:
    return _gathered(_commands(), _settings(), _routes(), _catalogues())


def views(history: History) -> Surface:
    query = """
        SELECT table, name, type FROM system.columns WHERE database = currentDatabase() AND table IN
            (SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View')"""
    return _gathered((view, f"{column}:{kind}") for view, column, kind in history.query(query).rows)


def stored_fields() -> Surface:
    """Of what is stored by field name, since no sample fills them all. Each name starts with a version."""
    version = ledger._FORMAT.version
    kinds = {f"state.v{STATE_VERSION}": PipelineState, f"ticket.v{version}": Entry, f"lane.v{version}": Lane}
    schemas = {name: msgspec.json.schema(kind) for name, kind in kinds.items()}
    return _gathered(*(_fields(name, schema, schema, is_input=True) for name, schema in schemas.items()))


def fingerprints() -> dict[str, str]:
    """By path in the package. Neither a schema's docs nor a migration's comments count."""
    found = {}
    for path in (files("racksense.schemas") / "avro").iterdir():
        found[f"schemas/avro/{path.name}"] = Schema.parse(path.read_text("utf-8")).fingerprint.hex()
    for path in (files("racksense.sinks.history") / "migrations").iterdir():
        statements = " ".join(re.sub(r"--.*", "", path.read_text("utf-8")).split())
        found[f"sinks/history/migrations/{path.name}"] = hashlib.sha256(statements.encode()).hexdigest()
    return dict(sorted(found.items()))


def _gathered(*sources: _Facts) -> Surface:
    """An empty member only says that its name exists."""
    members = defaultdict(set)
    for facts in sources:
        for name, member in facts:
            members[name].add(member)
    return {name: sorted(members[name] - {""}) for name in sorted(members)}


def _commands() -> _Facts:
    with patch.object(ArgumentParser, "parse_args", lambda parser, _: parser):
        parsers: dict[str, Any] = {name: cli.parse([name]) for name in cli.COMMANDS}
    for name, parser in parsers.items():
        (commands,) = (action for action in parser._actions if isinstance(action, _SubParsersAction))
        yield from _arguments(f"racksense {name}", commands.choices[name])


def _arguments(command: str, parser: ArgumentParser) -> _Facts:
    yield command + REQUIRES, ""
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in (each for each in parser._actions if each.dest != "help"):
        # A positional argument's name is no part of a command line; its place is.
        for name in action.option_strings or [f"#{positionals.index(action) + 1}"]:
            yield command, name
            yield from ((command, f"{name}={choice}") for choice in action.choices or ())
            if action.nargs != 0:
                yield command, f"{name}=VALUE"
            if action.required and action.nargs != "*":
                yield command + REQUIRES, name
        if isinstance(action, _SubParsersAction):
            for verb, subparser in action.choices.items():
                yield from _arguments(f"{command} {verb}", subparser)


def _settings() -> _Facts:
    for name, model in ("config", Config), ("inventory", Document), ("query", Query):
        schema = model.model_json_schema()
        yield from _fields(name, schema, schema, is_input=True)


def _routes() -> _Facts:
    gate: Any = new_app(Backend(Config(), Vitals()))
    document = gate._app.openapi()
    for path, methods in document["paths"].items():
        if not path.startswith(("/api/v1", "/metrics", "/healthz")):
            continue  # the console's own
        for method, operation in methods.items():
            route = f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            given = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            parameters = {
                "properties": {each["name"]: each["schema"] for each in given},
                "required": [each["name"] for each in given if each["required"]],
            }
            yield from _fields(route, parameters, document, is_input=True)
            parts = {"body": operation.get("requestBody", {})}
            parts |= {status: each for status, each in operation["responses"].items() if status[0] == "2"}
            for part, description in parts.items():
                if content := description.get("content", {}).get("application/json"):
                    yield from _fields(
                        f"{route} {part}", content["schema"], document, is_input=part == "body"
                    )


def _fields(name: str, schema: Any, document: Any, *, is_input: bool) -> _Facts:
    """By their paths in a JSON Schema, since a class may be renamed."""
    yield name, ""
    for form in _forms(schema, document):
        if is_input and "properties" in form:
            yield from ((name + REQUIRES, field) for field in ("", *form.get("required", ())))
        for field, value in form.get("properties", {}).items():
            for each in _forms(value, document):
                # An answer may stop being null, and harm nobody.
                if (kind := each.get("type", "any")) != "null" or is_input:
                    yield name, f"{field}:{kind}"
                for word in each.get("enum", [each["const"]] if "const" in each else ()):
                    yield name, f"{field}={word}"
                if "properties" in each:
                    yield from _fields(f"{name} {field}", each, document, is_input=is_input)


def _forms(schema: Any, document: Any) -> Iterator[dict[str, Any]]:
    """Each thing that a value can be or hold."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        # Any JSON at all, which is defined by itself.
        yield from [{}] if step == "JsonValue" else _forms(target, document)
        return
    if not (choices := [*schema.get("anyOf", ()), *schema.get("oneOf", ())]):
        yield schema
    for part in (*choices, *schema.get("prefixItems", ()), schema.get("items")):
        yield from _forms(part, document)
    yield from _forms(schema.get("additionalProperties"), document)


def _catalogues() -> _Facts:
    for topic in TOPICS:
        yield from ((f"topic {topic.name}", kind.__name__) for kind in topic.records)
        yield f"topic {topic.name}", f"spread={topic.spread}"
    for metric in METRICS:
        yield from ((f"metric {metric.name}", each) for each in (f"type={metric.kind}", *metric.labels))
    for name, measure in MEASURES.items():
        members = (f"unit={measure.unit}", *measure.dimensions, *measure.statistics)
        yield from ((f"measure {name}", each) for each in members)
    for name in racksense.__all__:
        value, name = getattr(racksense, name), f"racksense.{name}"
        if inspect.isclass(value):
            yield from ((name, f"is {base.__name__}") for base in value.__mro__)
            continue
        yield name + REQUIRES, ""
        for place, parameter in enumerate(inspect.signature(value).parameters.values(), 1):
            yield name, f"#{place} {parameter.name}"
            if parameter.default is parameter.empty:
                yield name + REQUIRES, parameter.name
