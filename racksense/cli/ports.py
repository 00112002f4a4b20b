"""The options of the commands that listen."""

import argparse

from racksense.config import Config
from racksense.config.api import DEFAULT_PORT


def add_metrics_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metrics-port",
        type=_port,
        metavar="N",
        help="serve /metrics and /healthz (default: monitoring.ports)",
    )


def add_api_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=_port,
        metavar="N",
        help=f"for the API (default: {DEFAULT_PORT}, or a free one if taken)",
    )


def with_api_port(config: Config, options: argparse.Namespace) -> Config:
    if options.port is None:
        return config
    api = config.api.model_copy(update={"enabled": True, "port": options.port})
    return config.model_copy(update={"api": api})


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and int(text) <= 65_535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port between 0 and 65535")
    return int(text)
