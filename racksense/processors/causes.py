"""What each cause is called, what it explains, and when many faults make one cause."""

from typing import NamedTuple

CAUSE_PREFIX = "custom:"


class Cause(NamedTuple):
    title: str
    advice: str
    # It also accounts for these causes, on its culprit and on all that is part of that or depends on it.
    explains: tuple[str, ...] = ()


# Raised by no rule, but by a person's approval of the supervisor's `ticket`.
AT_RISK = "at_risk"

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
    "breaker_trip": Cause(
        "Breaker tripped",
        "Find the short or overload before you reset the breaker.",
        explains=(
            "host_silent",
            "gpu_lost",
            "link",
            "telemetry_lost",
            "power_supply",
            "power_brake",
            "breaker_overload",
        ),
    ),
    "breaker_overload": Cause("Breaker overloaded", "Move load to another bank, or cap the GPUs' power."),
    "power_supply": Cause(
        "Power supply failed", "Check its cord and its feed, then replace it.", explains=("power_brake",)
    ),
    "power_brake": Cause(
        "Power brake on",
        "The host holds its GPUs back because it lacks power. Check its supplies and feeds.",
    ),
    "fan": Cause("Fan failed", "Replace the fan.", explains=("gpu_overheat",)),
    "cooling": Cause(
        "Cooling fault",
        "Check the air or coolant that reaches it: the room's units, the CDU, doors and blanking panels.",
        explains=("gpu_overheat",),
    ),
    "leak": Cause(
        "Coolant leak",
        "Send someone now. Shut off the coolant there, and power down what is wet.",
        explains=("cooling", "gpu_overheat", "host_silent"),
    ),
    "nvlink_domain": Cause(
        "NVLink domain degraded",
        "Check the rack's switch trays and fabric manager. Jobs that span the domain will slow down or fail.",
        explains=("gpu_fault",),
    ),
    "firmware_mismatch": Cause("Firmware differs", "Bring the odd component to the version of its peers."),
    AT_RISK: Cause("Host at risk", "Inspect the host before it fails again."),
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


# These spread, so a group that comes to share one takes in those who had it first, however long before.
SPREADING = frozenset(["congestion", "load_balancing"])

SHARINGS = (
    Sharing("gpu_lost", "gpu", "host"),
    Sharing("gpu_fault", "gpu", "host", at_least=3),
    *(Sharing("host_silent", "host", group) for group in ("rack", "breaker", "cluster")),
    Sharing("gpu_fault", "gpu", "domain", "nvlink_domain", at_least=8),
    *(Sharing("gpu_overheat", "gpu", group, "cooling", at_least=3) for group in ("host", "rack", "cluster")),
    *(Sharing("cooling", "host", group) for group in ("rack", "cluster")),
    Sharing("cooling", "rack", "cluster"),
    *(Sharing("power_brake", "gpu", group) for group in ("host", "rack", "breaker", "cluster")),
    *(Sharing("power_supply", "host", group) for group in ("rack", "breaker")),
    Sharing("breaker_overload", "breaker", "rack", enough=2),
    *(Sharing("telemetry_lost", "nic", group) for group in ("host", "leaf", "rail")),
    Sharing("telemetry_lost", "host", "rack"),
    *(Sharing("telemetry_lost", member, "cluster") for member in ("nic", "leaf", "spine", "pdu", "host")),
    *(
        sharing
        for symptom in ("congestion", "load_balancing", "link")
        for sharing in (
            Sharing(symptom, "nic", "host", at_least=3),
            Sharing(symptom, "nic", "leaf", enough=2 if symptom in SPREADING else 3),
            Sharing(symptom, "nic", "rail", enough=3),
            Sharing(symptom, "link", "leaf"),
            Sharing(symptom, "link", "spine"),
            *(Sharing(symptom, "nic", group, at_least=3) for group in ("spine", "stripe", "cluster")),
            *(Sharing(symptom, member, "cluster") for member in ("link", "leaf")),
        )
    ),
)


class Spill(NamedTuple):
    """A fault that its neighbours feel as another: the receivers of a bad link miss packets too."""

    cause: str
    rules: tuple[str, ...]  # those of the cause that spill
    member: str  # the kind of device that feels it
    groups: tuple[str, ...]  # how far it reaches


# By what the neighbours show.
SPILLS = {"load_balancing": Spill("link", ("link_errors", "reordering_with_errors"), "nic", ("leaf", "rail"))}
SPILL_GROUPS = frozenset(group for spill in SPILLS.values() for group in spill.groups)

# These causes wait for related signals before they open an incident.
SHAREABLE = frozenset(sharing.symptom for sharing in SHARINGS)
# But by the time that these are raised, any peers have shown their onsets.
GRADUAL = frozenset(["gpu_overheat"])
# These wait for nothing, not even for slower partitions.
URGENT = frozenset(["breaker_trip", "leak", "nvlink_domain", AT_RISK])
# These say nothing of a host's own hardware.
NO_WEAR = frozenset(["congestion", "load_balancing", "miscabling", "firmware_mismatch", "telemetry_lost"])
# Rules by which a device inflicts trouble on its peers, each with the rule by which it would suffer the same.
INFLICTING = {"sending_pauses": "paused"}
# These take a tray out of its NVLink domain.
DEGRADING = frozenset(["gpu_fault", "gpu_memory", "gpu_lost", "host_silent"])


def kind_of(node: str) -> str:
    return node.partition("/")[0]


def priority(cause: str, at: str, severity: str, *, rack_is_out: bool, in_domain: bool) -> int:
    """Priority follows reach."""
    if severity == "warning":
        return 4
    if cause == "leak" or rack_is_out or (cause == "host_silent" and kind_of(at) in ("rack", "cluster")):
        return 1
    if in_domain and cause in DEGRADING:
        return 2
    return 3 if kind_of(at) in ("gpu", "nic", "link", "host") else 2
