"""A few minutes of two simulated hosts. The samples are taken half way, while a GPU overheats."""

from collections.abc import Iterator

import msgspec

from racksense.client.commands import policy
from racksense.config import Config
from racksense.demo.logs import Logs
from racksense.inventory.loading import load_inventory
from racksense.kafka.receiving import Envelope, dead_letter
from racksense.processors.pipeline import Input
from racksense.producers.simulator import Fleet, Injection, Sensors
from racksense.schemas.actions import Offer
from racksense.schemas.control import Command, Silence
from racksense.schemas.fabric import PauseSample, QueueSample
from racksense.schemas.imports import HostLog, PartStock, Replacement, Technician
from racksense.schemas.jobs import BELIEVED_MS, Holder, Job
from racksense.schemas.logs import LogPattern
from racksense.schemas.racks import Order
from racksense.schemas.telemetry import LIVE, Reading, Telemetry, Tick
from racksense.schemas.topics import Record

START_MS = 1_772_323_200_000  # 2026-03-01T00:00:00Z
SAMPLED_MS = START_MS + 480_000
END_MS = START_MS + 1_200_000
OPERATOR = "user-03"

_STEP_SECONDS = 10
_FAULTS = [
    Injection("clogged_heat_sink", "n01/1", 30, 490),
    Injection("application_xid", "n02/0", 100, 110),
    Injection("link_down", "n02/mlx5_1", 200, 490),
]


def inputs(config: Config) -> Iterator[tuple[int, list[Input]]]:
    """Each step's time, and what the pipeline is given then."""
    assert config.inventory
    fleet = Fleet(
        start_ms=START_MS,
        injections=_FAULTS,
        plan=load_inventory(config.inventory),
        switch_data=True,
        sensors=Sensors(pdus=True, breaker_state=True, air=True, controllers=True, firmware=True),
        kernel_log=True,
        interval_seconds=_STEP_SECONDS,
    )
    fleet.hosts["n02"][1].mig_slices = (4, 3)
    logs, commands = Logs(fleet), _commands(config)
    while (time_ms := fleet.next_ms) < END_MS:
        messages = list(fleet.step())
        logs.step(messages, _FAULTS)
        for message in messages:
            _add_what_the_simulator_lacks(message.source, message.readings[0])
        if time_ms == START_MS:
            messages.append(Telemetry(LIVE, "c1", "slurm:c1", START_MS, 0, [Reading(time_ms, jobs=[_job()])]))
        due = [command for command in commands if command.time_ms == time_ms]
        yield time_ms, [*due, *messages, Tick(LIVE, time_ms + 1)]


def bystanders() -> list[Record]:
    """The records that no processor reads."""
    earlier_ms = START_MS - 86_400_000
    ended = Job(earlier_ms, "c1", "slurm", "4700", earlier_ms, "failed", LIVE, "eval", OPERATOR, exit_code=1)
    ended.started_ms, ended.ended_ms, ended.hosts = earlier_ms, earlier_ms + 60_000, ["n02"]
    pattern = LogPattern(earlier_ms, "kernel", "error", "<*> CE memory errors", 3, "2 CE memory errors")
    return [
        ended,
        HostLog(LIVE, "c1", "n02", [pattern]),
        Replacement(LIVE, "fan 1", earlier_ms, "c1", "n01", "fan", 1, "tech-01", "bearing noise"),
        PartStock(LIVE, START_MS, "fan", "c1", 16, 5.0, "supplier-a"),
        Technician(LIVE, START_MS, "tech-01", ["cooling"], ["c1"]),
        dead_letter(Envelope("racksense.telemetry", 0, 7, START_MS, b"n01", b"\xff", None), "not Avro"),
    ]


def _add_what_the_simulator_lacks(source: str, reading: Reading) -> None:
    if source == "n02" and reading.gpus:
        reading.gpus[0].holders = [Holder("kubernetes", "serving/chat-0", "server")]
        reading.nics[0].priorities = [PauseSample(3, frames_received=12, frames_sent=5)]
    if source == "spine1":
        reading.ports[0].queues = [QueueSample("3", drops=0, buffer_percent=4.5)]


def _job() -> Job:
    job = Job(START_MS, "c1", "slurm", "4711", START_MS, "running", "", "finetune", OPERATOR, "language")
    job.started_ms, job.known_until_ms, job.hosts = START_MS, START_MS + BELIEVED_MS, ["n01"]
    return job


def _commands(config: Config) -> list[Command]:
    def text(value: object) -> str:
        return msgspec.json.encode(value).decode()

    window = Silence("window-1", END_MS + 3_600_000, END_MS + 7_200_000)
    steps = [
        *((0, verb, "", value) for verb, value in policy(config)),
        (20, "launch", "reservation/training", text(Order(1, customer="language"))),
        (60, "silence", "host/n02", text(window)),
        (70, "lifecycle", "host/n02", "asleep"),  # refused
        (400, "propose", "host/n01", text(Offer("drain", "c1", "n01", "it overheats", 86_400_000))),
        (400, "propose", "host/n02", text(Offer("drain", "c1", "n02", "a link is down", 86_400_000))),
    ]
    return [
        Command(f"key-{number}", START_MS + seconds * 1000, OPERATOR, *command)
        for number, (seconds, *command) in enumerate(steps)
    ]
