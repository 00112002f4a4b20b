"""racksense actuator"""

import argparse

from racksense.cli.options import add_config, config_from, stop_on_signal
from racksense.roles.actuator import run_actuator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, kafka=True, data_dir=True)


def run(options: argparse.Namespace) -> None:
    run_actuator(config_from(options), stop_on_signal())
