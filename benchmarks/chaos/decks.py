"""How often each fault is dealt in each run."""

from signal import SIGKILL, SIGTERM

from benchmarks.chaos import faults
from benchmarks.chaos.faults import broker_restart, ending, pausing, wrong_clock

REPLAY_SECONDS, REPLAY_FLEET_SECONDS, REPLAY_HOSTS = 150, 5400, 24
LIVE_SECONDS = 220

_MESSAGES = (faults.REPEATED, faults.LATE, faults.UNDECODABLE)
_SERVICENOW = (
    *(faults.DROPS_AFTER_POST, faults.DROPS_AFTER_PATCH, faults.STORES_LATE, faults.ERROR_AFTER_POST),
    *(faults.RATE_LIMIT, faults.SERVER_ERROR, faults.HTML_PAGE, faults.IGNORES_QUERY, faults.STORES_TOO_LATE),
    *(faults.TOKEN_EXPIRES, faults.CODE_REFUSED, faults.EDITED, faults.RESOLVED, faults.CLOSED),
)

REPLAY = {
    ending("worker-1"): 3,
    ending("worker-2"): 3,
    ending("worker-1", SIGTERM): 1,
    ending("worker-2", SIGTERM): 1,
    pausing("worker-1"): 1,
    pausing("worker-2"): 1,
    faults.WORKER_JOINS: 3,
    faults.workers_down(600): 1,
    broker_restart(SIGKILL): 1,
    broker_restart(SIGTERM): 1,
    ending("history"): 5,
    faults.DISK_FULL: 3,
    faults.HISTORY_LOCKED: 1,
    ending("tickets"): 7,
    **dict.fromkeys(_MESSAGES, 4),
    **dict.fromkeys(_SERVICENOW, 3),
}

LIVE = {
    ending("worker-1"): 2,
    ending("worker-2"): 1,
    pausing("worker-2"): 1,
    faults.WORKER_JOINS: 1,
    faults.LIVE_WORKERS_DOWN: 1,
    faults.BROKER_OUTAGE: 1,
    faults.CONFIG_CHANGE: 1,
    wrong_clock("ahead"): 1,
    wrong_clock("behind"): 1,
    ending("agent"): 3,
    faults.AGENT_KILLED_WHILE_SPOOLING: 2,
    ending("history"): 3,
    faults.DISK_FULL: 2,
    faults.HISTORY_LOCKED: 1,
    ending("tickets"): 4,
    **dict.fromkeys(_MESSAGES, 3),
    **dict.fromkeys(_SERVICENOW, 1),
}

# For CI, whose broker is shared.
SHORT = dict.fromkeys(
    [
        *(ending("worker-1"), ending("history"), ending("tickets"), faults.DISK_FULL, *_MESSAGES),
        *(
            faults.DROPS_AFTER_POST,
            faults.HTML_PAGE,
            faults.IGNORES_QUERY,
            faults.TOKEN_EXPIRES,
            faults.CLOSED,
            faults.CODE_REFUSED,
        ),
    ],
    1,
) | {faults.REPEATED: 8}  # Several, so that some fall into a later batch of history than their originals.
