"""What each cause is called, what it explains, and when many faults make one cause."""

from typing import NamedTuple


class Cause(NamedTuple):
    title: str
    advice: str
    # A fault with this cause also accounts for these causes, on its device and on all that is part of it.
    explains: tuple[str, ...] = ()


CAUSES = {
    "gpu_overheat": Cause(
        "GPU overheating",
        "Compare it with the other GPUs of its host. If it is hot alone, check its heat sink or cold plate "
        "and what blocks its air. If they are hot too, check fans, coolant and inlet temperature.",
    ),
    "gpu_memory": Cause(
        "GPU memory errors",
        "Drain the GPU and reset it, so that the faulty rows are remapped. Jobs that ran on it since the "
        "first uncorrectable error may have failed. Have it replaced if a remap fails or the errors return.",
    ),
    "gpu_lost": Cause(
        "GPU lost",
        "Drain the host, save the output of nvidia-bug-report.sh, and reboot. If the GPU does not come "
        "back, check its seating and power.",
        explains=("gpu_memory",),
    ),
    "host_silent": Cause(
        "No telemetry",
        "Check power and network, then the racksense agent and its way to Kafka. If this was planned, "
        "declare it with `racksense lifecycle`; if a host is gone for good, use `racksense retire`.",
    ),
}


class Sharing(NamedTuple):
    """When most members of a group show the symptom at about the same time, the group is the culprit."""

    symptom: str
    member: str
    group: str
    cause: str
    at_least: int = 2


SHARINGS = (
    Sharing("gpu_lost", "gpu", "host", "gpu_lost"),
    Sharing("host_silent", "host", "cluster", "host_silent"),
)

# These causes wait for related signals before they open an incident.
SHAREABLE = frozenset(sharing.symptom for sharing in SHARINGS)


def kind_of(node: str) -> str:
    return node.partition("/")[0]


def priority(culprit: str, severity: str) -> int:
    """Priority follows reach."""
    if severity == "warning":
        return 4
    return 1 if kind_of(culprit) in ("rack", "cluster") else 3
