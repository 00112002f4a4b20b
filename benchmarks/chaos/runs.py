"""The two runs: a replay, which must come out exactly, and a live fleet, for the faults that need a clock."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.chaos import checks, fleets, planting
from benchmarks.chaos.checks import Failures, HistoryCheck, TicketCheck, latest
from benchmarks.chaos.feed import Feed
from benchmarks.chaos.rig import AGENT_HOST, PATIENCE_SECONDS, WORKERS, Rig
from benchmarks.chaos.roles import Role, wait_until
from benchmarks.chaos.schedule import Fault, Scene, Schedule
from racksense.config.history import HistoryConfig
from racksense.schemas import topics
from racksense.schemas.findings import Event, Incident, Status
from racksense.schemas.framing import Codec
from racksense.schemas.telemetry import LIVE, Telemetry, Tick
from racksense.schemas.topics import Record
from racksense.sinks.history import History
from racksense.sinks.servicenow import LEDGER_FILE
from racksense.sinks.servicenow.ledger import read_entries
from racksense.times import now_ms
from racksense.tools.replay import changes
from tests.fake_nvml import FakeNvml
from tests.processes import topic_records

# A replay's fleet waits for a fault that is this share of the run overdue, so that none meets an idle system.
_SLACK = 0.03
_FINDINGS = (topics.STATUS, topics.EVENTS, topics.INCIDENTS)


@dataclass
class Result:
    struck: Counter[str]  # with 0 for a kind that was dealt in vain
    failures: Failures
    figures: dict[str, int]


def replay_run(
    rig: Rig, deck: Mapping[Fault, int], seed: int, hosts: int, fleet_seconds: int, seconds: float
) -> Result:
    """Plays `fleet_seconds` of a fleet in `seconds`, or more slowly if the faults need that."""
    replay = fleets.recorded_fleet(seed, hosts, fleet_seconds)
    inputs = list(replay.inputs())
    trial = _Trial(rig, deck, seed, {})
    for number, record in enumerate(inputs):
        moment = number / len(inputs)
        if isinstance(record, Tick):
            trial.schedule.reach(moment)
            wait_until(lambda moment=moment: trial.schedule.may_pass(moment - _SLACK), float("inf"))
            time.sleep(seconds * 10 / fleet_seconds)
        trial.feed.send(record)
    trial.feed.flush()
    trial.end_faults()
    # A late sample rightly changes a judgement, so the in-process runner gets it just as late.
    expected = [each for each in changes(trial.feed.delivered) if isinstance(each, Status | Event | Incident)]
    trial.failures["findings unlike the undisturbed run's"] = checks.differing(
        trial.published(replay.run), expected
    )
    incidents = [each for each in expected if isinstance(each, Incident)]
    return trial.conclude(replay.run, incidents, lambda incident: incident.id, [])


def live_run(rig: Rig, deck: Mapping[Fault, int], seed: int, seconds: float) -> Result:
    expected = fleets.undisturbed_live_incidents(seed, seconds)
    if len(set(map(_cause, latest(expected).values()))) < len(latest(expected)):
        raise ValueError("two incidents of the live fleet have one cause and culprit")
    rig.roles["agent"] = Role("agent", rig.config, FakeNvml(rig.config.parent).env)
    trial = _Trial(rig, deck, seed, fleets.LIVE_RULES)
    # The start counts as an outage. A silence that has only outages and their grace raises no incident.
    time.sleep(fleets.LIVE_RULES["outage_grace_seconds"])
    start_ms, done = now_ms(), threading.Event()

    def report() -> None:
        for second, messages in enumerate(fleets.live_fleet(seed, start_ms, seconds)):
            if done.wait(max(0, start_ms - now_ms() + 1000 * second) / 1000):
                return
            trial.schedule.reach(second / seconds)
            for message in messages:
                trial.feed.send(message)

    def has_settled() -> bool:
        found = latest(topic_records(rig.kafka, topics.INCIDENTS))
        return _states(found.values(), _cause).items() >= _states(latest(expected).values(), _cause).items()

    fleet = threading.Thread(target=report, daemon=True)
    fleet.start()
    time.sleep(seconds + 1)
    trial.end_faults()
    wait_until(has_settled, PATIENCE_SECONDS, 2)  # If it never does, the tickets show what is amiss.
    # The workers go first, or they would find the whole fleet silent.
    rig.stop(*WORKERS)
    done.set()
    fleet.join()
    trial.feed.flush()
    rig.stop("agent")

    messages = [each for each in topic_records(rig.kafka, topics.TELEMETRY) if isinstance(each, Telemetry)]
    agents = list(
        {(each.epoch, each.sequence): each for each in messages if each.source == AGENT_HOST}.values()
    )
    spooled = [Codec().decode(message.value) for message in trial.scene.spooled_at_kills]
    trial.failures["agent's messages lost"] = checks.lost_by_agent(agents, spooled)
    warned = {each.host for each in trial.published(LIVE, [topics.EVENTS]) if each.kind == "clock_error"}
    trial.failures["wrong clocks unnoticed, or right ones blamed"] = sorted(warned ^ trial.feed.misdated)
    trial.figures["messages in the agent's spool at its kills"] = len(spooled)
    return trial.conclude(LIVE, expected, _cause, agents)


def _cause(incident: Incident) -> str:
    return f"{incident.cause} of {incident.culprit}"


def _states(incidents: Sequence[Incident], name: Callable[[Incident], str]) -> dict[str, bool]:
    return {name(each): each.action != "resolve" for each in incidents}


class _Trial:
    """What the two runs share, from the start of the roles to the verdict."""

    def __init__(self, rig: Rig, deck: Mapping[Fault, int], seed: int, rules: Mapping[str, object]) -> None:
        self.rig, self.feed = rig, Feed(rig.kafka)
        self.scene = Scene(rig, self.feed)
        self.schedule = Schedule(deck, self.scene, seed)
        self.failures: Failures = {"roles that never caught up": []}
        self.figures: dict[str, int] = {}
        rig.standin.open_ticket(short_description="The printer is out of paper")
        rig.standin.open_ticket(short_description="GPU 0 on n01 is overheating", correlation_id="rs-theirs")
        self._foreign = rig.standin.tickets()
        rig.configure(rules)
        rig.start()

    def end_faults(self) -> None:
        """On a slow machine many tickets come after the last sample. Faults lie in wait for those too."""
        self.schedule.await_processes()
        self.note_stall("workers", self.rig.await_workers())
        ledger = self.rig.data_dir / LEDGER_FILE
        wait_until(lambda: not any(entry.behind for entry in read_entries(ledger)), 20, 0.5)
        self.scene.fleet_ended.set()
        self.schedule.finish()

    def note_stall(self, role: str, caught_up: bool) -> None:
        self.failures["roles that never caught up"] += [] if caught_up else [role]

    def published(self, run: str, sources: Sequence[topics.Topic] = _FINDINGS) -> list[Record]:
        return [each for topic in sources for each in topic_records(self.rig.kafka, topic) if each.run == run]

    def conclude(
        self, run: str, expected: list[Incident], name: Callable[[Incident], str], agents: list[Telemetry]
    ) -> Result:
        rig, standin = self.rig, self.rig.standin
        findings = self.published(run)
        incidents = latest(each for each in findings if isinstance(each, Incident))
        tickets = TicketCheck(
            _states(latest(expected).values(), name),
            {id: name(incident) for id, incident in incidents.items()},
            [each for each in findings if isinstance(each, Incident)],
            self._foreign,
            self.scene.ended_by_people,
            self.scene.titles_by_people,
        )
        rows = HistoryCheck(
            run,
            [each for each in self.feed.delivered if isinstance(each, Telemetry)] + agents,
            findings + self.published(run, [topics.SIGNALS]),
            self.feed.clock_errors_ms,
        )
        self.note_stall("history", rig.await_history())
        wait_until(lambda: not any(tickets.failures(standin.tickets()).values()), PATIENCE_SECONDS)
        rig.stop(*WORKERS, how=signal.SIGKILL)
        rig.stop(*rig.roles)

        letters = {letter.value for letter in topic_records(rig.kafka, topics.DEAD_LETTERS)}
        failures = tickets.failures(standin.tickets()) | self.failures
        failures["findings sent again with other contents"] = checks.contradicting(findings)
        failures["dead letters missing or undue"] = sorted(letters ^ set(self.feed.damaged))
        failures["roles that ignored SIGTERM"] = [
            name for name, role in rig.roles.items() for _ in range(role.refusals_to_stop)
        ]
        figures = self._figures(tickets, rows, findings)
        with History.open(HistoryConfig(), rig.data_dir, create=False) as history:
            failures |= rows.failures(history)
            failures["planted failures unnoticed"] = planting.unnoticed(standin, tickets, history, rows)
        struck = Counter(dict.fromkeys((each.fault.name for each in self.schedule.injections), 0))
        struck.update(each.fault.name for each in self.schedule.struck())
        return Result(struck, failures, figures)

    def _figures(self, tickets: TicketCheck, rows: HistoryCheck, findings: list[Record]) -> dict[str, int]:
        held, company = self.rig.standin.tickets(), self.schedule.company()
        titles = {each["number"]: each["short_description"] for each in held}
        return {
            "faults dealt": len(self.schedule.injections),
            "faults that struck": len(company),
            "faults that struck while another held": sum(map(bool, company)),
            "most faults at once": max(company, default=-1) + 1,
            "incidents": len(tickets.expected),
            "tickets": len(held) - len(self._foreign),
            "passing duplicates": checks.passing_duplicates(held),
            "people's edits overwritten": len(self.scene.titles_by_people.items() - titles.items()),
            "findings sent twice": len(findings) - len(set(map(repr, findings))),
            "history rows": sum(n for row, n in rows.expected_rows().items() if not checks.is_rollup(row)),
            "roles that ended by themselves": sum(role.own_exits for role in self.rig.roles.values()),
        } | self.figures
