"""What each cause is called, what it explains, and when many faults make one cause."""

from typing import NamedTuple

CAUSE_PREFIX = "custom:"


class Cause(NamedTuple):
    title: str
    advice: str
    # It also accounts for these causes, on its culprit and on all that is part of that or depends on it.
    explains: tuple[str, ...] = ()
    # And for these, but only on the very device that has it.
    explains_on_device: tuple[str, ...] = ()


# Raised by no rule, but by a person's approval of the supervisor's `ticket`.
AT_RISK = "at_risk"
SILENCE = "host_silent"

CAUSES = {
    "gpu_overheat": Cause(
        "GPU overheating",
        "Compare it with the other GPUs of its host. If it is hot alone, check its heat sink or cold plate "
        "and what blocks its air. If they are hot too, check fans, coolant and inlet temperature.",
    ),
    "gpu_fault": Cause("GPU fault", "Drain the GPU and reset it."),
    "gpu_memory": Cause("GPU memory errors", "Drain the GPU and reset it.", explains=("gpu_fault",)),
    "gpu_lost": Cause(
        "GPU lost",
        "Drain the host, save the output of nvidia-bug-report.sh, and reboot. If the GPU does not come back, "
        "check its seating and power.",
        explains=("gpu_fault",),
        explains_on_device=("gpu_memory", "gpu_overheat"),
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

LOST_WHILE_HOT = "It was overheating when it was lost, so check its cooling before anything else."


def describe(cause: str) -> Cause:
    return CAUSES.get(cause) or Cause(cause.removeprefix(CAUSE_PREFIX), "This rule is from your config.")


EXPLAINED_BY = {
    symptom: [name for name, cause in CAUSES.items() if symptom in cause.explains] for symptom in CAUSES
}
EXPLAINED_ON_DEVICE_BY = {
    symptom: [name for name, cause in CAUSES.items() if symptom in cause.explains + cause.explains_on_device]
    for symptom in CAUSES
}


class Sharing(NamedTuple):
    """When most members of a group begin to show a symptom together, the group is at fault."""

    symptom: str
    member: str
    group: str
    cause: str | None = None  # None: the symptom's own
    at_least: int = 2
    enough: int | None = None  # so many are no coincidence, however large the group

    def is_most(self, peers: int, size: float, percent: float) -> bool:
        return peers >= self.at_least and peers * 100 > size * percent

    def is_enough(self, peers: int) -> bool:
        return self.enough is not None and peers >= self.enough


# These spread, so a group that comes to share one takes in those who had it first, however long before.
SPREADING = frozenset(["congestion", "load_balancing"])

# These may take a cluster rack by rack, as when a room warms up or its batteries run down.
CREEPING = frozenset([SILENCE, "gpu_overheat", "cooling"])

SHARINGS = (
    Sharing("gpu_lost", "gpu", "host", enough=2),
    Sharing("gpu_fault", "gpu", "host", at_least=3),
    *(Sharing("host_silent", "host", group) for group in ("rack", "breaker", "cluster")),
    Sharing("gpu_fault", "gpu", "domain", "nvlink_domain", at_least=8),
    *(Sharing("gpu_overheat", "gpu", group, "cooling", at_least=3) for group in ("host", "rack", "cluster")),
    *(Sharing("cooling", "host", group) for group in ("rack", "cluster")),
    Sharing("cooling", "rack", "cluster"),
    Sharing("power_brake", "gpu", "host", enough=2),
    *(Sharing("power_brake", "gpu", group) for group in ("rack", "breaker", "cluster")),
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
# For a cause that no one device need report: what its members show.
SYMPTOM_OF = {sharing.cause: sharing.symptom for sharing in SHARINGS if sharing.cause}

# Where a crowd of hosts with one symptom is looked for, by the kind of device that shows it.
CROWD_GROUPS = {
    "gpu": ("rack", "cluster"),
    "host": ("rack", "cluster"),
    "nic": ("leaf", "rail", "stripe", "cluster"),
}
CROWD_CAUSES = {"gpu_overheat": "cooling"}  # Any other symptom stays its own cause.


def is_hosts_fault(symptom: str, gpus: int, of: int, percent: float) -> bool:
    """Whether so many of a host's GPUs with one symptom make the host the culprit."""
    return any(
        sharing.is_enough(gpus) or sharing.is_most(gpus, of, percent)
        for sharing in SHARINGS
        if (sharing.symptom, sharing.member, sharing.group) == (symptom, "gpu", "host")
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
# People reset or reboot for these, and replace the part when that fails.
MENDED_BY_RESET = frozenset(["gpu_fault", "gpu_memory", "gpu_lost", "link"])
# A host is taken down to mend these, so its silence meanwhile is no new fault.
MENDED_WHILE_DOWN = MENDED_BY_RESET | {
    "gpu_overheat",
    "cooling",
    "fan",
    "power_supply",
    "power_brake",
    AT_RISK,
}
SIGNS_OF_DOWNTIME = frozenset([SILENCE, "telemetry_lost", "link", "gpu_lost"])
# These rules judge a window of the past, and so stay raised for a while after their cause has gone.
LOOKING_BACK = frozenset(
    [
        "chronic_heat",
        "thermal_violation_warning",
        "thermal_violation_critical",
        "link_flapping",
        "queue_drops",
    ]
)
# The driver's verdict on what a GPU needs. It may give one on all of a host's GPUs for the fault of one.
VERDICTS = frozenset(["recovery_action", "xid_154"])


def is_xid_rule(name: str) -> bool:
    return name in VERDICTS or name.startswith(("xid_", "sxid_"))


def is_on_one_host(node: str) -> bool:
    return kind_of(node) in ("gpu", "nic", "host")


def is_named_by_uuid(node: str) -> bool:
    """Such a GPU is known wherever it turns up. Any other name stands for whatever part is in that place."""
    return kind_of(node) == "gpu" and node.count("/") == 1


def kind_of(node: str) -> str:
    return node.partition("/")[0]


def priority(cause: str, at: str, severity: str, *, is_outage: bool, in_domain: bool) -> int:
    """Priority follows reach."""
    if severity == "warning":
        return 4
    if cause == "leak" or is_outage:
        return 1
    if in_domain and cause in DEGRADING:
        return 2
    return 3 if kind_of(at) in ("gpu", "nic", "link", "host") else 2
