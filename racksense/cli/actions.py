"""racksense actions: list them, and answer them through the control log."""

import argparse
import json
import re
import time

from racksense.cli import commanding
from racksense.cli.lines import action_text, json_object, printable
from racksense.cli.options import add_config, config_from
from racksense.client.actions import check_answer
from racksense.client.commands import new_command
from racksense.client.connection import Client, connect
from racksense.errors import InputError, RacksenseError
from racksense.schemas.actions import UNFINISHED, Action
from racksense.sinks.actuators import junos_lines
from racksense.times import now_ms

_ANSWERS = {
    "approve": "let a proposed action happen",
    "reject": "turn down a proposed or advised action",
    "applied": "say that you have made an advised change by hand",
    "undo": "put the target back to what it was before an action",
}
_STATES_AFTER = {"approve": ("approved", "started", "done", "failed", "unknown"), "reject": ("rejected",)}
_RECENT_MS = 86_400_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    listing = verbs.add_parser("list", help="show the last day's actions, and all that are unfinished")
    add_config(listing, kafka=True, data_dir=True)
    listing.add_argument("--all", action="store_true", help="older ones too")
    listing.add_argument("--json", action="store_true", help="one object a line")
    junos = verbs.add_parser("junos", help="print a switch setting as Junos configuration")
    junos.add_argument("id", metavar="ID")
    junos.add_argument("--drop-profile", metavar="NAME", help="the profile of the queue that carries RoCE")
    add_config(junos, kafka=True, data_dir=True)
    for verb, summary in _ANSWERS.items():
        asking = verbs.add_parser(verb, help=summary, description=summary)
        asking.add_argument("id", metavar="ID", help="the action's id, or its start")
        commanding.add_arguments(asking)


def run(options: argparse.Namespace) -> None:
    client = connect(config_from(options))
    if options.verb == "list":
        _list(client.actions(), options)
    elif options.verb == "junos":
        _print_junos(_find(client.actions(), options.id), options.drop_profile)
    else:
        print(printable(action_text(answer(client, options))))


def _list(actions: list[Action], options: argparse.Namespace) -> None:
    since_ms = 0 if options.all else now_ms() - _RECENT_MS
    shown = [action for action in actions if action.time_ms >= since_ms or action.state in UNFINISHED]
    for action in shown:
        print(json.dumps(json_object(action)) if options.json else printable(action_text(action)))
    if not shown and not options.json:
        print("No actions in the last day; --all shows older ones." if actions else "No actions yet.")


def _find(actions: list[Action], start: str) -> Action:
    start = start.removeprefix("action/")
    found = [action for action in actions if start and action.id.startswith(start)]
    if len(found) != 1:
        how_many = "more than one action" if found else "no action"
        raise InputError(f"{how_many} has an id that starts with {start!r}; see `racksense actions list`")
    return found[0]


def _print_junos(action: Action, drop_profile: str | None) -> None:
    if action.kind == "ecn_window" and not re.fullmatch(r"\w[\w.-]{0,63}", drop_profile or "", re.ASCII):
        raise InputError("give --drop-profile, a name of letters, digits, dots, dashes and underscores")
    if not (lines := junos_lines(action, drop_profile or "")):
        raise InputError(f"action {printable(action.id)} is not a switch setting")
    print("\n".join(lines))


def answer(client: Client, options: argparse.Namespace) -> Action:
    """The correlator has the last word, so this waits for the revision that shows it."""
    actions = client.actions()
    verb, action = options.verb, _find(actions, options.id)
    try:
        check_answer(verb, options.note, action, actions)
    except InputError as error:
        raise InputError(printable(str(error))) from None
    command = new_command(verb, f"action/{action.id}", note=options.note, key=options.key)
    if refusal := client.decide([command], options.timeout)[0].refusal:
        raise InputError(f"refused: {refusal}")
    known, deadline = {each.id for each in actions}, time.monotonic() + options.timeout
    while time.monotonic() < deadline:
        for now in client.actions():
            if verb == "undo" and now.undoes == action.id and now.id not in known:
                return now
            if verb != "undo" and now.id == action.id and now.revision > action.revision:
                if now.state not in _STATES_AFTER.get(verb, ("done",)):
                    raise RacksenseError(printable(f"too late: action {action.id} is {now.state}"))
                return now
        time.sleep(0.3)
    raise RacksenseError(
        f"the command is in the log, but has changed nothing within {options.timeout:g} s. "
        "The correlator may be behind, or the action too old for it to remember"
    )
