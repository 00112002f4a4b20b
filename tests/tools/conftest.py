import json
import shutil
from types import SimpleNamespace

import pytest

from racksense.cli import main
from racksense.config import Config
from racksense.config.history import HistoryConfig
from racksense.producers.files import Recording
from racksense.schemas.findings import Incident
from racksense.schemas.telemetry import DeviceEvent, GpuInfo
from racksense.sinks.history import History
from racksense.tools.replay import Replay, changes
from tests.timeline import Timeline, during


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capsys.readouterr()
        out, err = capsys.readouterr()
        objects = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        return SimpleNamespace(out=out, err=err, objects=objects)

    return run


def troubled_hosts():
    """Under recorded rules that warn from 80 °C."""
    timeline = Timeline().command(-900, "rules", "", '{"temperature_warning_celsius": 80}')
    timeline.gpu(0, 1500, "A", "hot", temperature_celsius=during(600, 900, 82.0, 60.0))
    timeline.reading(0, "hot").gpus[0].info = GpuInfo(model="H100", serial="S1")
    timeline.gpu(0, 1500, "B", "capped", power_violation_ns=lambda at: at * 5 * 10**8)
    timeline.event(400, DeviceEvent("xid", "kernel", 13, "B"), "capped")
    timeline.gpu(0, 1500, "C", "spiky", temperature_celsius=during(100, 130, 83.0, 60.0))
    timeline.gpu(0, 300, "D", "gone")
    timeline.gpu(0, 1500, "E", "planned", ecc_dbe_volatile=during(300, 9999, 1, 0))
    timeline.command(205, "lifecycle", "host/planned", "rebooting")
    timeline.host(0, 1500, "bare").gpu(0, 200, "F", "bare").gpu(0, 200, "G", "bare", index=1)
    return timeline


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A history with the runs `night` (which may deliver) and `other`, and night's incidents by culprit."""
    folder = tmp_path_factory.mktemp("stored")
    revisions = []
    with History.open(HistoryConfig(), folder) as history:
        for run, timeline in (("night", troubled_hosts()), ("other", Timeline().gpu(0, 100, "A", "hot"))):
            with Recording(timeline.records(run)) as recording:
                replay = Replay(recording, Config(), run, deliver=True)
                revisions += [c for c in changes(replay.inputs(), history, run) if isinstance(c, Incident)]
    return SimpleNamespace(
        folder=folder, revisions=revisions, ids={revision.culprit: revision.id for revision in revisions}
    )


@pytest.fixture
def stored_copy(stored, tmp_path):
    return shutil.copytree(stored.folder, tmp_path / "data", symlinks=True)
