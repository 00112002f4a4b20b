"""racksense mcp: the typed queries for any assistant, over the Model Context Protocol on stdio."""

import argparse

import anyio
from mcp import stdio_server

from racksense.assistant.mcp_server import new_server
from racksense.cli.ask import add_history, visitor_from
from racksense.cli.options import config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_history(parser)


def run(options: argparse.Namespace) -> None:
    visitor = visitor_from(config_from(options), options)

    async def serve() -> None:
        server = new_server(visitor.visit)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)
