"""Slurm's jobs, as `sacct --parsable2` prints them."""

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from racksense.errors import InputError
from racksense.producers.files.formats.accounting import NO_TIME_MS, UNFINISHED, Accounting, header_in
from racksense.producers.files.inputs import Input, NoTelemetryError
from racksense.producers.files.observations import Device, Kind, Observation
from racksense.schemas.jobs import BELIEVED_MS, Job
from racksense.schemas.plausible import TIME_RANGE_MS
from racksense.times import iso

MAX_HOSTS_PER_FILE = 20_000_000

_SOURCE = Device("slurm:sacct", kind=Kind.JOB)
_ALIGNED = re.compile(r"^[^\n|]*\bJobID(?:Raw)?\b[^\n|]*\n(?:-+ ){2}", re.M)
_LINES_ABOVE_HEADER = 30


def recognise(file: Input) -> bool:
    lines = file.head_text.split("\n")[:_LINES_ABOVE_HEADER]
    return any(map(header_in, lines)) or bool(header_in(file.options.columns or "", ",") and "|" in lines[0])


def recognise_aligned(file: Input) -> bool:
    return _ALIGNED.search(file.head_text[:4096]) is not None


def read(file: Input) -> Iterator[Observation]:
    """A job is told of as it starts and as it ends, so that a replay knows of no end ahead of its time."""
    for job in jobs(file):
        if job.started_ms and job.ended_ms and job.started_ms < job.ended_ms:
            start = replace(job, time_ms=job.started_ms, state="running", exit_code=None, ended_ms=None)
            yield start.time_ms, _SOURCE, msgspec.to_builtins(replace(start, known_until_ms=job.ended_ms))
        yield job.time_ms, _SOURCE, msgspec.to_builtins(job)


def jobs(file: Input) -> Iterator[Job]:
    notes, unfinished, count, host_count, placed = file.notes, [], 0, 0, False
    notes.say("read as Slurm's jobs, from sacct")
    accounting = Accounting(file.options, notes)
    for job in accounting.jobs(file.lines()):
        count, host_count = count + 1, host_count + len(job.hosts)
        placed = placed or bool(job.hosts and job.started_ms)
        if host_count > MAX_HOSTS_PER_FILE:
            raise InputError(f"its jobs name more than {MAX_HOSTS_PER_FILE:,} hosts in all; split it by time")
        if job.time_ms == NO_TIME_MS:
            notes.say(f"jobs without any time are filed under {iso(NO_TIME_MS)[:10]}")
        if job.state in UNFINISHED:
            unfinished.append(job)
        else:  # One that is over, but has no end, is known to have run only as it started.
            yield job if job.ended_ms else replace(job, known_until_ms=job.started_ms)
    known_until_ms = min(accounting.latest_ms + BELIEVED_MS, TIME_RANGE_MS[1] - 1)
    yield from (replace(job, known_until_ms=known_until_ms) for job in unfinished)
    if not count and not notes.problems:
        raise NoTelemetryError("it is sacct's table, with no jobs in it")
    if count and not placed:
        notes.say(
            "no job has both a Start and a NodeList, so none can be tied to an incident; see sacct --format"
        )
