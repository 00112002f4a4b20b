"""What the tests of infra/ share."""

import subprocess
import sys
from pathlib import Path

from racksense.cli import parse
from racksense.cli.options import config_from

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"
BIN = Path(sys.executable).parent
ROLES = {"agent", "worker", "history", "tickets", "actuator"}


def role_config(arguments, config_file):
    """As the real CLI arrives at it."""
    options = parse(list(arguments))
    options.config = config_file
    return config_from(options)


def succeeds(*line, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
