"""Everything that is done to racksense. Each fault mends what it broke before it returns."""

import fcntl
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmarks.chaos.fleets import CHANGED_RULES, LIVE_RULES, LIVE_SPEED, WRONG_CLOCK_HOSTS
from benchmarks.chaos.rig import PATIENCE_SECONDS, SESSION_SECONDS, SETTLE_SECONDS, SPARE_WORKER, WORKERS
from benchmarks.chaos.roles import wait_until
from benchmarks.chaos.schedule import Fault, Injection, Scene
from racksense.sinks.servicenow import LEDGER_FILE
from racksense.sinks.servicenow.ledger import read_entries
from racksense.sinks.servicenow.standin import PERSON, StandIn
from racksense.sinks.servicenow.standin import Fault as Answer
from racksense.sinks.servicenow.standin_tables import CLOSE_CODES, ApiError
from racksense.sinks.servicenow.ticket import NEW
from racksense.storage.spool import Message, Spool

_DAY_MS = 86_400_000
_ALL_WORKERS = (*WORKERS, SPARE_WORKER)
_UNTIL_THE_END = float("inf")

# Processes


def ending(name: str, how: signal.Signals = signal.SIGKILL) -> Fault:
    def inject(injection: Injection) -> None:
        role = injection.scene.rig.roles[name]
        role.await_work()
        injection.linger(0, 2)
        if role.is_at_work():
            injection.strike()
        role.stop(how)
        if name == "agent":
            injection.scene.spooled_at_kills += _spooled(injection.scene.rig.data_dir / "spool")
        injection.linger(0, 2)
        role.start()

    kind = name.partition("-")[0]
    return Fault(f"kill -9 of {kind}" if how == signal.SIGKILL else f"a {kind} leaves", inject, (name,))


def _spooled(folder: Path) -> list[Message]:
    messages = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        Spool(shutil.copytree(folder, Path(scratch, "spool")), 2**30) as spool,
    ):
        while oldest := spool.oldest(timeout_seconds=0):
            messages += oldest
            spool.release()
    return messages


def pausing(name: str) -> Fault:
    def inject(injection: Injection) -> None:
        role = injection.scene.rig.roles[name]
        role.await_work()
        injection.linger(0, 2)
        if role.is_at_work():
            injection.strike()
        role.send(signal.SIGSTOP)
        injection.linger(SESSION_SECONDS + 2, 2 * SESSION_SECONDS)
        role.send(signal.SIGCONT)

    return Fault("a worker is paused past its session", inject, (name,))


def _join(injection: Injection) -> None:
    spare = injection.scene.rig.roles[SPARE_WORKER]
    spare.start()
    if spare.await_work():
        injection.strike()
    injection.linger(1, 5)
    spare.stop()


def workers_down(fleet_seconds: float) -> Fault:
    def inject(injection: Injection) -> None:
        rig, feed = injection.scene.rig, injection.scene.feed
        injection.strike()
        rig.stop(*_ALL_WORKERS, how=signal.SIGKILL)
        until_ms = feed.time_ms + 1000 * fleet_seconds
        injection.scene.fleet_must_go_on.set()
        wait_until(lambda: feed.time_ms >= until_ms, _UNTIL_THE_END)
        injection.scene.fleet_must_go_on.clear()
        for name in WORKERS:
            rig.roles[name].start()

    return Fault("every worker is down for ten simulated minutes", inject, _ALL_WORKERS, (0.4, 0.5))


def _change_config(injection: Injection) -> None:
    rig = injection.scene.rig
    # The restart may leave a gap in the ticks, and the first silence should be an incident by then.
    wait_until(lambda: "No telemetry" in str(rig.standin.tickets()), LIVE_RULES["silence_seconds"])
    injection.strike_when(lambda: _open_tickets(rig.standin), PATIENCE_SECONDS)
    rig.configure(CHANGED_RULES, group="Data Centre Operations")
    for name in (*WORKERS, "tickets"):
        rig.stop(name)
        rig.roles[name].start()


WORKER_JOINS = Fault("a worker joins", _join, (SPARE_WORKER,))
LIVE_WORKERS_DOWN = workers_down(600 / LIVE_SPEED)._replace(window=(0.55, 0.6))
CONFIG_CHANGE = Fault(
    "the config changes with incidents open", _change_config, (*WORKERS, "tickets"), (0.1, 0.2)
)

# Kafka


def broker_restart(how: signal.Signals, down_seconds: float = 0) -> Fault:
    def inject(injection: Injection) -> None:
        broker = injection.scene.rig.broker
        injection.strike()
        broker.process.send_signal(how)
        broker.process.wait()
        time.sleep(down_seconds)
        broker.start()

    return Fault(f"the broker restarts after {how.name}", inject, ("broker",))


# Longer than a host may be silent, so that only the grace after a gap in the ticks keeps the fleet quiet.
BROKER_OUTAGE = broker_restart(signal.SIGTERM, LIVE_RULES["silence_seconds"])._replace(
    name="the broker is away for longer than a silence", window=(0.25, 0.27)
)
AGENT_KILLED_WHILE_SPOOLING = ending("agent")._replace(window=(0.3, 0.36))


def _repeat(injection: Injection) -> None:
    if injection.scene.feed.repeat(injection.random):
        injection.strike()


def _delay(injection: Injection) -> None:
    feed = injection.scene.feed
    overtaken = feed.overtaken
    feed.delay(injection.random)
    injection.strike_when(lambda: feed.overtaken > overtaken, _UNTIL_THE_END)


def _damage(injection: Injection) -> None:
    if injection.scene.feed.damage(injection.random):
        injection.strike()


def wrong_clock(direction: str) -> Fault:
    def inject(injection: Injection) -> None:
        feed, host = injection.scene.feed, WRONG_CLOCK_HOSTS[direction]
        feed.clock_errors_ms[host] = _DAY_MS if direction == "ahead" else -_DAY_MS
        injection.strike_when(lambda: host in feed.misdated, _UNTIL_THE_END)

    return Fault("a host's clock is a day off", inject, window=(0.03, 0.5))


REPEATED = Fault("messages come twice", _repeat)
LATE = Fault("messages come late", _delay)
UNDECODABLE = Fault("messages can't be decoded", _damage)

# History


def _fill_disk(injection: Injection) -> None:
    rig = injection.scene.rig
    # ClickHouse begins no part with under 1 MiB free. A little more lets a batch fail half way.
    role, spare_bytes = rig.roles["history"], 2**20 + injection.random.randrange(-(2**16), 2**18)
    role.await_work()
    failures = role.logged("is unavailable")

    def has_failed() -> bool:
        rig.disk.fill(role, spare_bytes)  # Again and again, since merges free some room.
        return role.logged("is unavailable") > failures

    injection.strike_when(has_failed, 20)
    injection.linger(0, 3)
    rig.disk.free(role)


def _lock_history(injection: Injection) -> None:
    rig = injection.scene.rig
    rig.roles["history"].await_work()
    rig.stop("history")
    lock = os.open(rig.data_dir / "history", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    failures = rig.roles["history"].logged("another process has")
    rig.roles["history"].start()
    injection.strike_when(lambda: rig.roles["history"].logged("another process has") > failures, 30)
    injection.linger(3, 8)
    os.close(lock)


DISK_FULL = Fault("history's disk is full", _fill_disk, ("history",))
HISTORY_LOCKED = Fault("history is unavailable", _lock_history, ("history",))

# ServiceNow


def answering(name: str, answer: Answer, method: str | None = None, most_times: int = 2) -> Fault:
    def inject(injection: Injection) -> None:
        standin, times = injection.scene.rig.standin, injection.random.randint(1, most_times)
        script = standin.fail(answer, times, method)
        if injection.strike_when(lambda: script.times < times, _UNTIL_THE_END):
            wait_until(lambda: not script.times, 10)
        script.times = 0
        if answer is Answer.STORE_LATE:
            injection.linger(0, SETTLE_SECONDS / 2)
            standin.land_late_tickets()

    return Fault(f"ServiceNow {name}", inject, window=(0.03, 0.8))


def _store_after_the_next_try(injection: Injection) -> None:
    """Later than racksense is told to wait, so that there are two tickets and it must merge them."""
    standin, ended = injection.scene.rig.standin, injection.scene.fleet_ended
    script = standin.fail(Answer.STORE_LATE, 1)
    wait_until(lambda: not script.times or ended.is_set(), _UNTIL_THE_END)
    script.times = 0

    def is_posted_again() -> bool:
        late = {each["correlation_id"] for each in standin.late_tickets()}
        return any(each["correlation_id"] in late for each in standin.tickets())

    # Not landing it at all is as true to life as landing it, and leaves no ticket to come after the verdict.
    wait_until(lambda: is_posted_again() or not standin.late_tickets(), PATIENCE_SECONDS)
    if is_posted_again():
        injection.strike()
        standin.land_late_tickets()


def _expire_token(injection: Injection) -> None:
    standin = injection.scene.rig.standin
    wait_until(lambda: standin.grants, 20)
    grants = len(standin.grants)
    standin.expire_tokens()
    injection.strike_when(lambda: 0 < grants < len(standin.grants), _UNTIL_THE_END)


def _refuse_close_codes(injection: Injection) -> None:
    rig = injection.scene.rig
    tickets = rig.roles["tickets"]
    with injection.scene.close_codes:  # Not one of its `needs`, which would hold up the fleet.
        refusals = tickets.logged("refused the close code")
        # racksense falls back on the first of these, and does not know the second.
        rig.standin.allow_close_codes([injection.random.choice(["Solved (Permanently)", "Known error"])])
        if injection.strike_when(lambda: tickets.logged("refused the close code") > refusals, _UNTIL_THE_END):
            injection.linger(0, 3)
        rig.standin.allow_close_codes(CLOSE_CODES)


def _open_tickets(standin: StandIn) -> list[str]:
    return [
        each["number"]
        for each in standin.tickets()
        if each["state"] == NEW and each["sys_created_by"] != PERSON
    ]


def _person(verb: str, act: Callable[[Injection, str], None]) -> Fault:
    def inject(injection: Injection) -> None:
        standin = injection.scene.rig.standin
        wait_until(lambda: _open_tickets(standin) or injection.scene.fleet_ended.is_set(), _UNTIL_THE_END)
        if numbers := _open_tickets(standin):
            with suppress(ApiError):  # Someone else has just closed it.
                act(injection, injection.random.choice(numbers))
                injection.strike()

    return Fault(f"a person {verb} a ticket", inject, window=(0.15, 0.9))


def _edit(injection: Injection, number: str) -> None:
    injection.scene.rig.standin.edit(number, short_description="Ask Facilities first")
    injection.scene.titles_by_people[number] = "Ask Facilities first"


def _resolve(injection: Injection, number: str) -> None:
    injection.scene.rig.standin.resolve(number)
    _note_ending(injection.scene, number)


def _close(injection: Injection, number: str) -> None:
    injection.scene.rig.standin.close(number)
    _note_ending(injection.scene, number)


def _note_ending(scene: Scene, number: str) -> None:
    id = next(each["correlation_id"] for each in scene.rig.standin.tickets() if each["number"] == number)
    entries = read_entries(scene.rig.data_dir / LEDGER_FILE)
    scene.ended_by_people[number] = next(each.incident.revision for each in entries if each.incident.id == id)


DROPS_AFTER_POST = answering("stores a ticket, then drops the connection", Answer.STORE_THEN_DROP, "POST")
DROPS_AFTER_PATCH = answering("stores a change, then drops the connection", Answer.STORE_THEN_DROP, "PATCH")
STORES_LATE = answering("drops the connection, then stores the ticket", Answer.STORE_LATE, most_times=1)
STORES_TOO_LATE = Fault(
    "ServiceNow stores a ticket after it was sent again", _store_after_the_next_try, window=(0.03, 0.7)
)
RATE_LIMIT = answering("answers 429", Answer.RATE_LIMIT)
SERVER_ERROR = answering("answers 500", Answer.SERVER_ERROR)
ERROR_AFTER_POST = answering("stores a ticket, then answers 500", Answer.STORE_THEN_ERROR, "POST")
HTML_PAGE = answering("answers 200 with an HTML page", Answer.HIBERNATE)
IGNORES_QUERY = answering(
    "ignores the query, and returns others' incidents", Answer.IGNORE_QUERY, most_times=20
)
TOKEN_EXPIRES = Fault("ServiceNow expires the token", _expire_token)
CODE_REFUSED = Fault("ServiceNow rejects the close code", _refuse_close_codes, window=(0.1, 0.7))
EDITED, RESOLVED, CLOSED = _person("edits", _edit), _person("resolves", _resolve), _person("closes", _close)
