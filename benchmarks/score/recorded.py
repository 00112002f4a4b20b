"""Recordings of a production cluster, GWDG's, through the code of `racksense replay` with its defaults."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.score.episodes import Episode, Samples, Verdict, mark_slice, mark_window
from racksense.config import Config
from racksense.producers.files import open_recording
from racksense.producers.files.options import ReadOptions
from racksense.schemas.control import Decision
from racksense.schemas.findings import Incident
from racksense.schemas.telemetry import Telemetry, Tick
from racksense.tools.replay import Replay, changes

_WINDOW, _SLICE = "-gpu.csv.gz", ".csv.gz"

Input = Telemetry | Tick | Decision


class Recording(NamedTuple):
    name: str
    files: list[Path]
    episodes: list[Episode] | None  # None for a slice
    inventory: Path | None = None


def find_recordings(folder: Path) -> list[Recording]:
    """Every window that has a file or a row in episodes.csv, then every slice."""
    episodes = {path.name.removesuffix(_WINDOW): [] for path in folder.glob(f"*{_WINDOW}")}
    with (folder / "episodes.csv").open(newline="") as rows:
        for row in csv.DictReader(rows):
            gpus, reboot = frozenset(map(int, row["gpus"].split())), row["next_reboot_or_off"]
            episode = Episode(
                row["host"], gpus, _ms(row["first_xid_79"]), _ms(reboot) if reboot else math.inf
            )
            episodes.setdefault(row["window"], []).append(episode)
    found = []
    for name in sorted(episodes):
        files = [folder / f"{name}{_WINDOW}", folder / f"{name}-ib.csv.gz"]
        found.append(Recording(name, [path for path in files if path.is_file()], episodes[name]))
    for path in sorted(folder.glob(f"slices/*{_SLICE}")):
        name = path.name.removesuffix(_SLICE)
        inventory = path.with_name(f"{name}-inventory.csv")
        found.append(Recording(f"slices/{name}", [path], None, inventory if inventory.is_file() else None))
    return found


def judge(recording: Recording) -> Verdict:
    name, files, episodes, inventory = recording
    if not files:
        return Verdict(name, 0, len(episodes or ()), 0, 0, 0, [], ["it has episodes, but no files"])
    revisions, samples = _replay(files, inventory)
    if episodes is None:
        return mark_slice(name, revisions, samples)
    return mark_window(name, revisions, episodes, samples)


def _replay(files: list[Path], inventory: Path | None) -> tuple[list[Incident], Samples]:
    samples = defaultdict(list)

    def noting(inputs: Iterable[Input]) -> Iterator[Input]:
        for record in inputs:
            for reading in record.readings if isinstance(record, Telemetry) else ():
                for gpu in reading.gpus:
                    if gpu.temperature_celsius is not None:
                        samples[record.source, gpu.index].append(reading.time_ms)
            yield record

    with open_recording(files, ReadOptions()) as opened:
        inputs = Replay(opened, Config().model_copy(update={"inventory": inventory})).inputs()
        return [each for each in changes(noting(inputs)) if isinstance(each, Incident)], samples


def _ms(text: str) -> int:
    """The recordings' times are read as UTC too."""
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)
