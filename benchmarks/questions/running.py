"""Putting questions to a reader, or their own labels to the product, and telling how it went."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from benchmarks.questions.marking import Mark, Reference, levels, mark, unfounded_numbers
from benchmarks.questions.suite import Question, reference_rows
from racksense.assistant import answers
from racksense.errors import RacksenseError
from racksense.queries.questions.query import Query
from racksense.queries.questions.site import Site
from racksense.queries.sql import Select

_SHOWN_ROWS = 5


class Share(NamedTuple):
    name: str
    count: int
    of: int
    at_least_percent: int = 0
    at_most_percent: int = 100

    @property
    def misses_target(self) -> bool:
        return not self.at_least_percent * self.of <= 100 * self.count <= self.at_most_percent * self.of


def references(select: Select) -> Reference:
    return cache(partial(reference_rows, select=select))


def score(
    questions: Sequence[Question], reader: answers.Reader, site: Site, select: Select
) -> Iterator[Mark]:
    reference = references(select)
    for question in questions:
        try:
            answer = answers.ask(question.text, reader, site, select, question.after)
        except Exception as error:  # One time-out or fault must not cost the rest of a long run.
            yield Mark(question, None, error=f"{type(error).__name__}: {error}")
        else:
            yield mark(question, answer, site, reference)


def label_faults(questions: Sequence[Question], site: Site, select: Select) -> Iterator[str]:
    """Wherever a labelled query, run through the product, disagrees with its analyst or its SQL."""
    reference = references(select)
    for question in questions:
        for label in question.labels:
            head = f"{question.text}\n  query: {_queries(label.query)}"
            try:
                answer = answers.answer(label.query, site, select)
                found = levels(label, answer, site, reference, most=question.most)
            except RacksenseError as error:
                yield f"{head}\n  {error}"
                continue
            if answer.refused:
                yield f"{head}\n  declined: {answer.answer}"
            elif not found.routing:
                yield f"{head}\n  its analyst is {answer.analyst}, not {label.analyst}"
            elif not found.query:
                yield f"{head}\n  ran as: {_queries([ran.query for ran in answer.queries])}"
            elif not found.value:
                wanted = [row for sql in label.sql for row in reference(sql)]
                yield f"{head}\n  the SQL: {_rows(wanted)}\n  the product: {_rows(answer.rows)}"
            elif unfounded := unfounded_numbers(answer, site):
                yield f"{head}\n  no row has {', '.join(unfounded)}: {answer.answer}"


def shares(marks: Sequence[Mark]) -> list[Share]:
    answerable = [each for each in marks if each.question.outcome == "answered"]
    others = [each for each in marks if each.question.outcome != "answered"]
    off_topic = [each for each in others if each.question.outcome == "off_topic"]
    declined = [each for each in others if each.is_declined]
    answered = [each for each in marks if each.answer and not each.is_declined]

    def share(name: str, found: list[bool], **target: int) -> Share:
        return Share(name, sum(found), len(found), **target)

    return [
        share("Right", [each.is_right for each in marks], at_least_percent=90),
        share("Confidently wrong", [each.is_confidently_wrong for each in marks], at_most_percent=2),
        share("Off-topic: refused", [each.is_declined for each in off_topic], at_least_percent=95),
        share("Answerable: right routing", [each.levels.routing for each in answerable]),
        share("Answerable: right query", [each.levels.query for each in answerable]),
        share("Answerable: right value", [each.levels.value for each in answerable]),
        share("Answerable: right at all three", [each.is_right for each in answerable]),
        share("Answerable: declined", [each.is_declined for each in answerable]),
        share("To be declined: declined", [each.is_declined for each in others]),
        share("  of those, as the right kind", [e.answer.outcome == e.question.outcome for e in declined]),
        share("Answers with an unfounded number", [bool(e.unfounded) for e in answered], at_most_percent=0),
        share("Errors", [each.answer is None for each in marks], at_most_percent=0),
    ]


def miss(found: Mark) -> str:
    question, answer = found.question, found.answer
    verdict = "WRONG" if found.is_confidently_wrong else "DECLINED" if found.is_declined else "ERROR"
    lines = [f"{'UNFOUNDED' if found.is_right else verdict}: {question.text}"]
    if question.after:
        lines.append(f"after:    {_queries([question.after])}")
    expected = [f"{label.analyst} {_queries(label.query)}" for label in question.labels]
    lines += [f"expected: {each}" for each in expected or [question.outcome]]
    if answer is None:
        lines.append(f"got:      {found.error}")
    elif answer.refused:
        lines.append(f"got:      {answer.outcome}: {answer.answer}")
    else:
        lines.append(f"got:      {answer.analyst} {_queries([ran.query for ran in answer.queries])}")
        if expected and (failed := [name for name, held in found.levels._asdict().items() if not held]):
            lines.append(f"fails at: {', '.join(failed)}")
        if found.unfounded:
            lines.append(f"no row has {', '.join(found.unfounded)}: {answer.answer}")
    return "\n  ".join(lines)


def _queries(queries: Sequence[Query]) -> str:
    return " + ".join(dict.fromkeys(query.model_dump_json(exclude_defaults=True) for query in queries))


def _rows(rows: Sequence[object]) -> str:
    return f"{len(rows)} rows, {rows[:_SHOWN_ROWS]}"
