"""One scenario through racksense's live pipeline, with the same samples kept for the baseline."""

from typing import NamedTuple

from benchmarks.score.marking import Ticket
from benchmarks.score.scenarios import START_MS, Scenario
from benchmarks.score.series import Series
from racksense.config.servicenow import StormLimit
from racksense.intake import restamp
from racksense.inventory.packing import pack
from racksense.processors.runners.in_process import Pipeline
from racksense.producers.simulator import Noise
from racksense.schemas.control import Command, Decision
from racksense.schemas.findings import Incident
from racksense.schemas.telemetry import LIVE, Tick
from racksense.sinks.servicenow.storm import apply_limit

_TICK_MS = 5000


class Played(NamedTuple):
    tickets: list[Ticket]
    folded: int  # incidents that the storm limit held back; each is among the tickets all the same
    series: Series


def play(scenario: Scenario) -> Played:
    fleet, noise, pipeline, series = scenario.fleet(), Noise(scenario.seed), Pipeline(), Series(scenario)
    revisions: list[Incident] = []

    def feed(record, now_ms):
        for output in pipeline.feed(record):
            if isinstance(output, Incident):
                output.time_ms = now_ms  # when it came out, which no wrong clock can flatter
                revisions.append(output)

    for number, part in enumerate(pack(scenario.plan)):
        command = Command(f"inventory {number}", START_MS, "score", "inventory", value=part)
        feed(Decision(LIVE, number, command), START_MS)
    while (now_ms := fleet.next_ms) < START_MS + scenario.seconds * 1000:
        feed(Tick(LIVE, now_ms), now_ms)
        messages = list(noise.distort(fleet.step()))
        for message in messages:
            restamp(message, arrived_ms=now_ms, sent_ms=message.readings[0].time_ms)
            feed(message, now_ms)
        series.scrape(messages)  # The pipeline has nulled their sentinels, as an exporter would.
        for tick_ms in range(now_ms + _TICK_MS, fleet.next_ms, _TICK_MS):
            feed(Tick(LIVE, tick_ms), tick_ms)

    names = {f"gpu/{gpu.id}": f"gpu/{host}/{gpu.index}" for host, gpus in fleet.hosts.items() for gpu in gpus}
    folded = len(apply_limit(revisions, StormLimit(), now_ms).folded_ms)
    return Played(tickets_of(revisions, names), folded, series)


def tickets_of(revisions: list[Incident], names: dict[str, str]) -> list[Ticket]:
    """`names` has the labels' names for culprits that racksense knows by another."""
    lives, latest = [], {}
    for each in revisions:
        if each.action in ("open", "reopen"):
            latest[each.id] = []
            lives.append(latest[each.id])
        latest[each.id].append(each)
    return [
        Ticket(
            seconds=(first.time_ms - START_MS) / 1000,
            cause=last.cause,
            culprit=names.get(last.culprit, last.culprit),
            revised=(first.cause, first.culprit) != (last.cause, last.culprit),
            merged=last.resolution == "duplicate",
        )
        for first, last in ((life[0], life[-1]) for life in lives)
    ]
