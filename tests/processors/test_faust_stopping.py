"""A worker that is told to stop while Faust can't, as when Kafka is away."""

import subprocess
import sys

from tests.processes import write_config

STUCK_WORKER = """
import asyncio, os, signal, sys, mode
from racksense.cli import main
from racksense.processors.runners import faust_runner

class Stuck(mode.Service):
    async def on_start(self):
        os.kill(os.getpid(), signal.SIGTERM)

    async def on_stop(self):
        await asyncio.Future()

def stuck_app(kafka, new_app=faust_runner._new_app):
    app = new_app(kafka)
    app.add_dependency(Stuck())
    app.add_dependency(Stuck())
    return app

faust_runner._new_app, faust_runner._STOP_SECONDS = stuck_app, 0.2
sys.exit(main(sys.argv[1:]))
"""


def test_it_ends_although_faust_swallows_the_cancellation(kafka, tmp_path):
    command = [sys.executable, "-c", STUCK_WORKER, "worker", "--config", write_config(tmp_path, kafka)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "without a goodbye" in done.stderr) == (1, True), done.stderr
