"""racksense dead-letters"""

import argparse
import json
import sys
from collections import Counter

from racksense.cli.lines import printable
from racksense.cli.options import add_config, config_from
from racksense.config.kafka import KafkaConfig
from racksense.errors import InputError, RacksenseError
from racksense.times import iso
from racksense.tools.dead_letters import CheckedLetter, examine, resend

_NOT_SENT = {
    "resent": "sent before",
    "unusable": "still unusable",
    "outdated": "outdated",
    "usable": "commands, which are sent only by their id",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    listing = verbs.add_parser("list", help="show the messages that workers could not use")
    add_config(listing, kafka=True)
    listing.add_argument("--json", action="store_true", help="one object a line")
    sending = verbs.add_parser("resend", help="send again those that have become usable")
    add_config(sending, kafka=True)
    sending.add_argument("ids", nargs="*", metavar="ID", help="as `list` shows it")
    sending.add_argument("--all", action="store_true", help="all usable telemetry")


def run(options: argparse.Namespace) -> None:
    kafka = config_from(options).kafka
    if options.verb == "list":
        _list(kafka, options.json)
    elif bool(options.ids) == options.all:
        raise InputError("give either the ids of dead letters or --all")
    else:
        _resend(kafka, set(options.ids))


def _list(kafka: KafkaConfig, as_json: bool) -> None:
    checked = None
    for checked in examine(kafka):
        fields = _fields(checked)
        print(
            json.dumps(fields) if as_json else printable("{time}  {id}  {state}  {reason}".format(**fields))
        )
    if checked is None and not as_json:
        print("No dead letters.")


def _fields(checked: CheckedLetter) -> dict[str, object]:
    letter = checked.letter
    return {
        "id": checked.id,
        "time": iso(letter.time_ms),
        "state": checked.state,
        "reason": checked.reason,
        "key": None if letter.key is None else letter.key[:1000].decode(errors="replace"),
        "value_bytes": len(letter.value or b""),
    }


def _resend(kafka: KafkaConfig, ids: set[str]) -> None:
    counts = Counter({"sent": 0})
    refusals = []
    for checked, sent in resend(kafka, ids):
        counts["sent" if sent else _NOT_SENT[checked.state]] += 1
        if sent:
            print(printable(f"{checked.id}: sent"))
        elif ids and checked.state != "resent":
            refusals.append(f"{checked.id} is {_NOT_SENT[checked.state]}: {checked.reason}")
    print("; ".join(f"{outcome}: {count}" for outcome, count in counts.items()), file=sys.stderr)
    if refusals:
        raise RacksenseError(printable("; ".join(refusals)))
