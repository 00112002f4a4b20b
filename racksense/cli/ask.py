"""racksense ask: a question in plain language, answered from the history."""

import argparse
import json
from itertools import islice

from racksense.assistant.answers import Answer, ask
from racksense.assistant.wiring import Visitor, reader_for
from racksense.cli.options import add_config, config_from
from racksense.cli.sql import table
from racksense.config import Config
from racksense.config.assistant import AssistantConfig
from racksense.config.loading import validate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("question", metavar="QUESTION", nargs="+", help="such as 'which clusters had the most fan failures?'")
    add_history(parser)
    add("--json", action="store_true", help="print one JSON object: the answer, its queries and their rows")
    add("--sql", action="store_true", help="also print each query's SQL")


def add_history(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_config(parser, data_dir=True)
    add("--run", metavar="NAME", help="the run to ask about (default: live, or the last one with telemetry)")
    add("--timezone", metavar="ZONE", help="of dates, such as Europe/Berlin (default: assistant.timezone)")


def visitor_from(config: Config, options: argparse.Namespace) -> Visitor:
    if options.timezone is not None:
        validate({"timezone": options.timezone}, AssistantConfig, "--timezone")
    return Visitor(config, options.run, options.timezone)


def run(options: argparse.Namespace) -> None:
    config = config_from(options)
    with visitor_from(config, options).visit() as (site, select):
        answer = ask(" ".join(options.question), reader_for(config.assistant), site, select)
    if options.json:
        print(answer.model_dump_json())
    else:
        _show(answer, with_sql=options.sql)


def _show(answer: Answer, *, with_sql: bool) -> None:
    print(answer.answer)
    rest = iter(answer.rows)
    for ran in answer.queries:
        query = json.dumps(ran.query.model_dump(mode="json", exclude_defaults=True))
        print(f"\nQuery on run {answer.run}: {query}")
        if with_sql:
            print(f"{ran.sql}\n{json.dumps(ran.parameters)}")
        if rows := list(islice(rest, ran.row_count)):
            print(*table(list(rows[0]), [list(row.values()) for row in rows]), sep="\n")
