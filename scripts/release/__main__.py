"""`make release` writes tests/released/VERSION/, for the version in pyproject.toml."""

import argparse
import json
import lzma
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, get_args

import msgspec

import racksense
from racksense.audit import AUDIT_FOLDER, PUBLIC_KEY_FILE, read_entries, read_public_key
from racksense.config import Config
from racksense.config.loading import load
from racksense.kafka.checkpoints import Checkpoint, Checkpoints
from racksense.processors.pipeline import Pipeline, PipelineState
from racksense.processors.state import dump_state, load_state
from racksense.producers.files.formats.avro import RecordingWriter
from racksense.schemas.control import Decision
from racksense.schemas.findings import Incident
from racksense.schemas.framing import encode, to_plain
from racksense.schemas.telemetry import Telemetry
from racksense.schemas.topics import Record
from racksense.services.worker.stages import CORRELATORS, DECIDER, DETECTORS
from racksense.sinks.history import History
from racksense.sinks.servicenow import LEDGER_FILE
from racksense.sinks.servicenow.ledger import read_entries as read_ledger
from racksense.storage.journal import JOURNAL_FILE, Journal
from racksense.tools.backup.archive import pack
from racksense.tools.backup.taking import snapshot
from scripts.release import agent, server, story
from scripts.release.contents import digests
from scripts.release.surface import fingerprints, stored_fields, surface, views

HERE = Path(__file__).parent
ROOT = HERE.parent.parent


def write(folder: Path, data_dir: Path) -> None:
    for name in ("racksense.toml", "inventory.toml"):
        shutil.copy(HERE / name, folder)
    config = load(folder / "racksense.toml", Config).model_copy(update={"data_dir": data_dir})
    steps = list(story.inputs(config))
    with History.open(config.history, data_dir) as history:
        records = server.live(config, history, [step for step in steps if step[0] < story.SAMPLED_MS])
        columns = views(history)
        rows = digests(history, columns)
    invitation = server.register_passkey(data_dir)
    with snapshot(config) as copy, lzma.open(folder / "backup.tar.xz", "wb") as file:
        pack(copy, file)

    later = [record for time_ms, inputs in steps if time_ms >= story.SAMPLED_MS for record in inputs]
    with RecordingWriter(folder / "recording.avro", [Telemetry, Decision]) as recording:
        for record in (*records, *later):
            if isinstance(record, Telemetry | Decision):
                recording.write(record)
    unsent = [record for record in later if isinstance(record, Telemetry)][:2]
    agent.write(folder / "agent", unsent)

    with closing(Journal(data_dir / JOURNAL_FILE)) as journal:
        state, waiting = load_state(journal.state() or b"", PipelineState), journal.read(0)
    checkpoints, pipeline = _checkpoints(state), Pipeline(state)
    outputs = [output for record in later for output in pipeline.feed(record)]
    audit = data_dir / AUDIT_FOLDER
    contents = {
        "sampled_ms": story.SAMPLED_MS,
        "messages": [{"bytes": encode(each).hex(), "fields": _plain(each)} for each in _varied(records)],
        "checkpoints": checkpoints,
        "journal": [[place, _plain(record)] for place, record in waiting],
        "resolved": sorted(
            [each.id, each.cause, each.culprit, each.since_ms]
            for each in outputs
            if isinstance(each, Incident) and each.action == "resolve"
        ),
        "rows": rows,
        "ledger": read_ledger(data_dir / LEDGER_FILE),
        "audit": [entry for entry, *_ in read_entries(audit, read_public_key(audit / PUBLIC_KEY_FILE))],
        "invitation": invitation,
        "spool": list(map(_plain, unsent)),
        "replayed": list(racksense.replay([folder / "recording.avro"])),
        "fields": stored_fields(),
        "configs": list(_configs()),
    }
    (folder / "contents.json.xz").write_bytes(lzma.compress(msgspec.json.encode(contents)))
    for name, table in ("surface", surface()), ("views", columns), ("fingerprints", fingerprints()):
        lines = (f"{json.dumps(key)}: {msgspec.json.encode(value).decode()}" for key, value in table.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _plain(record: Record) -> dict[str, Any]:
    return {"type": type(record).__name__, **to_plain(record)}


def _varied(records: list[Record]) -> list[Record]:
    """Each that is the first to fill some field."""
    chosen: list[Record] = []
    filled: set[str] = set()
    for record in records:
        if new := set(_filled(to_plain(record), type(record).__name__)) - filled:
            chosen.append(record)
            filled |= new
    if missing := [kind.__name__ for kind in get_args(Record) if kind not in map(type, chosen)]:
        raise SystemExit(f"the story has no {', '.join(missing)}; add one in scripts/release/story.py")
    return chosen


def _filled(value: object, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _filled(member, f"{path}.{name}")
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _filled(member, path)
    elif value:
        yield path


def _checkpoints(state: PipelineState) -> list[dict[str, str]]:
    """The messages that workers with this state would send."""
    sent = []
    sender: Any = SimpleNamespace(
        send_bytes=lambda topic, key, value, _: sent.append(
            {"topic": topic.name, "key": key, "bytes": value.hex()}
        ),
        flush=lambda: None,
    )
    for stage, part in (DECIDER, state.decider), (DETECTORS, state.detector), (CORRELATORS, state.correlator):
        Checkpoints(Config().kafka, stage.state_topic, sender).save(0, Checkpoint(100, dump_state(part)))
    return sent


def _configs() -> Iterator[str]:
    """Every example in the manual, since people copy them."""
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))):
        yield from re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="only for a version that is not yet released")
    replace = parser.parse_args().replace
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    target = ROOT / "tests/released" / version
    if target.exists() and not replace:
        raise SystemExit(f"{version} has its samples, and they never change. Raise the version first")
    with TemporaryDirectory() as folder, TemporaryDirectory() as data_dir:
        write(Path(folder), Path(data_dir))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder, target)
    size_bytes = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    print(f"wrote {target.relative_to(ROOT)}: {size_bytes // 1000} kB")


if __name__ == "__main__":
    main()
