"""racksense topics"""

import argparse

from racksense.cli.options import add_config, config_from
from racksense.errors import RacksenseError
from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_codec
from racksense.schemas.topics import TOPICS
from racksense.schemas.versions import newest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, kafka=True)
    parser.add_argument("--check", action="store_true", help="only check; create nothing")


def run(options: argparse.Namespace) -> None:
    kafka = config_from(options).kafka
    admin = Admin(kafka)
    if options.check:
        if missing := admin.missing_topics():
            raise RacksenseError(f"missing topics: {', '.join(map(kafka.name, missing))}")
        admin.check(TOPICS)
        created = []
    else:
        created = admin.ensure_topics()
        if registry := new_codec(kafka).registry:
            for topic in TOPICS:
                for record_type in topic.records:
                    registry.register(kafka.name(topic), newest(record_type))
    width = max(len(kafka.name(topic)) for topic in TOPICS)
    for topic in TOPICS:
        outcome = "created" if topic in created else "exists"
        print(f"{kafka.name(topic):{width}}  {outcome:7}  partitions: {kafka.partitions(topic)}")
