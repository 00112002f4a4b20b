"""racksense history: load the topics into ClickHouse."""

import argparse

from racksense.cli.options import add_config, config_from, stop_on_signal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, kafka=True, data_dir=True)


def run(options: argparse.Namespace) -> None:
    config, stop = config_from(options), stop_on_signal()
    # Imported late, so that a signal during these slow imports already stops the role cleanly.
    from racksense.roles.history import keep_history

    keep_history(config, stop)
