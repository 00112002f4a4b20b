"""python -m benchmarks.questions: asks labelled questions about a simulated site, and marks the answers."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.questions import running
from benchmarks.questions.marking import Mark
from benchmarks.questions.site import open_site
from benchmarks.questions.suite import PARTS, read_questions
from racksense.assistant.wiring import reader_for
from racksense.config import Config
from racksense.config.assistant import AssistantConfig
from racksense.config.loading import load, validate
from racksense.errors import InputError, RacksenseError


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(prog="python -m benchmarks.questions", description=__doc__)
    which = options.add_mutually_exclusive_group()
    which.add_argument("--part", choices=[*PARTS, "all"], default="all")
    which.add_argument("--file", type=Path, help="any other file of questions")
    reader = options.add_mutually_exclusive_group()
    reader.add_argument("--config", type=Path, help="read questions as this file's [assistant] says")
    reader.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible server, with --model")
    options.add_argument("--model", metavar="NAME")
    options.add_argument("--misses", action="store_true", help="list each failure")
    options.add_argument(
        "--check-labels", action="store_true", help="run the labelled queries, with no reader"
    )
    options.add_argument("--data-dir", type=Path, help="keep the site here, and use it again")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        return _run(options)
    except RacksenseError as error:
        print(error, file=sys.stderr)
        return 2


def _run(options: argparse.Namespace) -> int:
    files = {name: path for name, path in PARTS.items() if options.part in (name, "all")}
    if options.file:
        files = {str(options.file): options.file}
    parts = {name: read_questions(path) for name, path in files.items()}
    config = _assistant(options)
    failed = False
    with open_site(options.data_dir) as (site, select):
        reader = None if options.check_labels else reader_for(config)
        for name, questions in parts.items():
            if reader is None:
                faults = list(running.label_faults(questions, site, select))
                labels = sum(len(question.labels) for question in questions)
                print(
                    *faults, f"{name}: {len(faults)} of {labels} labels disagree with the product", sep="\n\n"
                )
                failed |= bool(faults)
                continue
            marks = list(running.score(questions, reader, site, select))
            how = config.endpoint.model if config.endpoint else "local mode"
            has_targets = name == "held-out" and config.endpoint is None
            failed |= _tell(f"{name}, {how}", marks, misses=options.misses, has_targets=has_targets)
    return int(failed)


def _assistant(options: argparse.Namespace) -> AssistantConfig:
    if bool(options.endpoint) != bool(options.model):
        raise InputError("--endpoint and --model go together")
    if options.endpoint:
        table = {"endpoint": {"url": options.endpoint, "model": options.model}}
        return validate(table, AssistantConfig, "the command line")
    return load(options.config, Config).assistant if options.config else AssistantConfig()


def _tell(title: str, marks: list[Mark], *, misses: bool, has_targets: bool) -> bool:
    """Whether a target was missed, or a question could not be asked."""
    for each in marks:
        if misses and (not each.is_right or each.unfounded):
            print(running.miss(each), end="\n\n")
    print(f"{title}: {len(marks)} model-labelled questions about a simulated site")
    shares = running.shares(marks)
    for share in shares:
        percent = f"{100 * share.count / share.of:5.1f} %" if share.of else ""
        note = "  misses its target" if has_targets and share.misses_target else ""
        print(f"  {share.name:<34}{share.count:>4} of {share.of:<4} {percent}{note}")
    errors = [each.error for each in marks if each.error]
    print(f"  The first error: {errors[0]}\n" if errors else "")
    return bool(errors) or (has_targets and any(share.misses_target for share in shares))


if __name__ == "__main__":
    sys.exit(main())
