"""What each cause is called, what it explains, and when many faults make one cause."""

from typing import NamedTuple

from racksense.processors.custom import CAUSE_PREFIX


class Cause(NamedTuple):
    title: str
    advice: str
    # It also accounts for these causes, on its culprit and on all that is part of that or depends on it.
    explains: tuple[str, ...] = ()


CAUSES = {
    "gpu_overheat": Cause(
        "GPU overheating",
        "Compare it with the other GPUs of its host. If it is hot alone, check its heat sink or cold plate "
        "and what blocks its air. If they are hot too, check fans, coolant and inlet temperature.",
    ),
    "gpu_fault": Cause("GPU fault", "Drain the GPU and reset it."),
    "gpu_memory": Cause(
        "GPU memory errors",
        "Drain the GPU and reset it, so that the faulty rows are remapped. Jobs that ran on it since the "
        "first uncorrectable error may have failed.",
        explains=("gpu_fault",),
    ),
    "gpu_lost": Cause(
        "GPU lost",
        "Drain the host, save the output of nvidia-bug-report.sh, and reboot. If a GPU does not come back, "
        "check its seating and power. If all are lost at once, first check the driver and the exporter.",
        explains=("gpu_memory", "gpu_fault"),
    ),
    "host_silent": Cause(
        "No telemetry",
        "Check power and network, then the racksense agent and its way to Kafka. If this was planned, "
        "declare it with `racksense lifecycle`; if a host is gone for good, use `racksense retire`.",
        explains=("link", "congestion", "telemetry_lost"),
    ),
    "telemetry_lost": Cause(
        "Source silent",
        "Its faults can't be seen now. Check the device's management port, its credentials, and the agent "
        "that reads it. If it is gone for good, use `racksense retire`.",
    ),
    "congestion": Cause(
        "Congestion",
        "Find which jobs converge here, and check that ECN marks before pause frames start. "
        "`racksense fabric` shows the traffic.",
    ),
    "load_balancing": Cause(
        "Bad load balancing",
        "If packets are out of sequence, lengthen the flowlet inactivity interval; a fabric that sprays "
        "packets can set reordering_expected. If uplinks are uneven, check their hashing and routes.",
    ),
    "link": Cause(
        "Link fault",
        "Check the cable and both transceivers: clean, reseat or replace them. If a whole switch is "
        "affected, check the switch first.",
        explains=("congestion", "load_balancing", "telemetry_lost"),
    ),
    "miscabling": Cause(
        "Cabling differs from the inventory",
        "Move the cables back, or correct the inventory and run `racksense apply`.",
        explains=("congestion", "load_balancing", "link"),
    ),
}


def describe(cause: str) -> Cause:
    return CAUSES.get(cause) or Cause(cause.removeprefix(CAUSE_PREFIX), "This rule is from your config.")


EXPLAINED_BY = {
    symptom: [name for name, cause in CAUSES.items() if symptom in cause.explains] for symptom in CAUSES
}


class Sharing(NamedTuple):
    """When most members of a group begin to show a symptom together, the group is at fault."""

    symptom: str
    member: str
    group: str
    cause: str | None = None  # None: the symptom's own
    at_least: int = 2
    enough: int | None = None  # so many are no coincidence, however large the group


SHARINGS = (
    Sharing("gpu_lost", "gpu", "host"),
    Sharing("gpu_fault", "gpu", "host", at_least=3),
    *(Sharing("host_silent", "host", group) for group in ("rack", "breaker", "cluster")),
    Sharing("telemetry_lost", "nic", "host"),
    *(Sharing("telemetry_lost", member, "cluster") for member in ("nic", "leaf", "spine", "pdu", "host")),
    *(
        sharing
        for symptom in ("congestion", "load_balancing", "link")
        for sharing in (
            Sharing(symptom, "nic", "host", at_least=3),
            Sharing(symptom, "nic", "leaf", enough=3),
            Sharing(symptom, "nic", "rail", enough=3),
            Sharing(symptom, "link", "leaf"),
            Sharing(symptom, "link", "spine"),
            *(Sharing(symptom, "nic", group, at_least=3) for group in ("spine", "stripe", "cluster")),
            *(Sharing(symptom, member, "cluster") for member in ("link", "leaf")),
        )
    ),
)

# These causes wait for related signals before they open an incident.
SHAREABLE = frozenset(sharing.symptom for sharing in SHARINGS)


def kind_of(node: str) -> str:
    return node.partition("/")[0]


def priority(cause: str, at: str, severity: str) -> int:
    """Priority follows reach."""
    if severity == "warning":
        return 4
    if cause == "host_silent" and kind_of(at) in ("rack", "cluster"):
        return 1
    return 3 if kind_of(at) in ("gpu", "nic", "link", "host") else 2
