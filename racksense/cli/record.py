"""racksense record"""

import argparse
import sys
from pathlib import Path

from racksense.cli.options import add_config, config_from, positive_number, stop_on_signal
from racksense.schemas.topics import RECORD_TOPICS
from racksense.tools.record import record_topics

_TOPICS = {topic.name: topic for topic in RECORD_TOPICS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="gets a file TOPIC.avro for each topic")
    add_config(parser, kafka=True)
    parser.add_argument(
        "--topic",
        action="append",
        choices=_TOPICS,
        help="repeat it for several (default: telemetry, all that a replay needs)",
    )
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--duration", type=positive_number, metavar="SECONDS", help="stop after this long")
    when.add_argument("--past", action="store_true", help="write what Kafka holds now, and stop")


def run(options: argparse.Namespace) -> None:
    topics = [_TOPICS[name] for name in dict.fromkeys(options.topic or ["telemetry"])]
    written = record_topics(
        config_from(options).kafka, topics, options.folder, options.past, options.duration, stop_on_signal()
    )
    for path, count in written.items():
        print(f"{path}: {count:,} records", file=sys.stderr)
