"""[rules]: every number that decides a status or an incident, for the fleet and for parts of it."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from racksense.config.actions import Policies
from racksense.config.causes import STORED
from racksense.config.custom import CustomRule
from racksense.config.racks import DrainRules, RackRules
from racksense.config.scope import Scope, overrides_for
from racksense.config.section import Section
from racksense.config.tuning import Tuning

Celsius = Annotated[float, Field(ge=1, le=150)]
Percent = Annotated[float, Field(ge=0, le=100)]
Hold = Annotated[float, Field(ge=0, le=604_800)]
Seconds = Annotated[float, Field(gt=0, le=604_800)]
Level = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class Thresholds(Section):
    idle_utilization_percent: Percent = 10
    idle_memory_percent: Percent = 20

    temperature_warning_celsius: Celsius = 85
    temperature_warning_seconds: Hold = 180
    temperature_critical_celsius: Celsius = 90
    temperature_critical_seconds: Hold = 120
    chronic_heat_window_seconds: Seconds = 1800
    chronic_heat_raise_percent: Annotated[float, Field(gt=0, le=100)] = 50
    chronic_heat_clear_percent: Annotated[float, Field(gt=0, le=100)] = 25
    hardware_slowdown_seconds: Hold = 60
    # None: the limit that the GPU reports, or 95 where it reports none.
    memory_temperature_celsius: Celsius | None = None
    memory_temperature_seconds: Hold = 60

    violation_window_seconds: Seconds = 300
    thermal_violation_warning_seconds: Seconds = 30
    thermal_violation_critical_seconds: Seconds = 180
    power_violation_warning_seconds: Seconds = 30
    reliability_violation_critical_seconds: Seconds = 270

    sbe_window_seconds: Seconds = 3600
    sbe_warning_count: Count = 1
    sbe_incident_count: Count = 100

    fabric_seconds: Hold = 120
    busy_packets_per_second: Level = 100
    reordered_per_million: Level = 5
    reordering_expected: bool = False
    cnps_per_million: Level = 5
    slowdown_percent: Percent = 20
    pause_frames_per_million: Level = 5
    pause_frames_per_second: Level = 10
    paused_percent: Annotated[float, Field(gt=0, le=100)] = 2
    drops_per_million: Level = 0.1
    link_errors_per_million: Level = 0.1
    # However little traffic there is, fewer reordered, dropped or corrupt packets than this are noise.
    fabric_errors_per_second: Level = 2
    link_down_seconds: Hold = 60
    flap_count: Count = 3
    flap_window_seconds: Seconds = 600
    buffer_percent: Percent = 90
    buffer_seconds: Hold = 300
    queue_drop_percent: Annotated[float, Field(gt=0, le=100)] = 50
    queue_drop_window_seconds: Seconds = 300
    uplink_imbalance_percent: Level = 50
    uplink_imbalance_seconds: Hold = 300
    bgp_down_seconds: Hold = 60
    miscabling_seconds: Hold = 30

    breaker_load_percent: Level = 80
    breaker_load_seconds: Hold = 300
    power_brake_seconds: Hold = 30
    inlet_lowest_celsius: float = 10
    inlet_highest_celsius: float = 35
    humidity_lowest_percent: Percent = 8
    humidity_highest_percent: Percent = 80
    air_seconds: Hold = 120
    coolant_highest_celsius: float = 45
    coolant_lowest_liters_per_minute: Annotated[float, Field(ge=0)] = 0
    coolant_seconds: Hold = 60
    nvlink_down_seconds: Hold = 30

    frozen_seconds: Seconds = 90
    source_silence_seconds: Seconds = 300
    silence_seconds: Seconds = 60
    silence_intervals: Annotated[float, Field(ge=1, le=100)] = 3
    # A silence of one host that ends within this much more was a restart of its agent.
    brief_silence_seconds: Hold = 50
    outage_grace_seconds: Hold = 120
    boot_expiry_seconds: Seconds = 1800

    recovery_seconds: Hold = 300
    reopen_seconds: Hold = 604_800
    correlation_wait_seconds: Hold = 15
    # Faults that began further apart than this don't count towards one shared cause.
    correlation_window_seconds: Seconds = 300
    shared_cause_percent: Annotated[float, Field(ge=0, lt=100)] = 50
    # So many hosts that begin one fault within this time share a cause, however large their group.
    crowd_hosts: Annotated[int, Field(ge=2)] = 8
    crowd_seconds: Seconds = 120


class Override(Scope, Thresholds):
    """Only the thresholds that it names apply."""

    @model_validator(mode="after")
    def _has_scope(self) -> Self:
        if not (self.cluster or self.model or self.host):
            raise ValueError("an override needs a cluster, a model or a host")
        return self


class XidEntry(Section):
    kind: (
        Literal["application", "informational", "reset", "reboot", "nvlink", "verdict", "unknown"] | None
    ) = None
    advice: Annotated[str, Field(max_length=500)] | None = None


class Rules(Thresholds):
    override: Annotated[list[Override], Field(max_length=1000)] = []
    custom: Annotated[list[CustomRule], Field(max_length=200)] = []
    xid: dict[int, XidEntry] = {}
    actions: Policies = {}
    tuning: Tuning = Tuning()
    racks: RackRules = RackRules()
    drains: DrainRules = DrainRules()

    @field_validator("custom")
    @classmethod
    def _distinct_names(cls, rules: list[CustomRule]) -> list[CustomRule]:
        if len({rule.name for rule in rules}) < len(rules):
            raise ValueError("two rules have the same name")
        return rules

    def resolve(self, cluster: str, host: str | None = None, model: str | None = None) -> Thresholds:
        changes = overrides_for(self.override, cluster, host, model)
        return self.model_copy(update=changes) if changes else self

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate_json(text, context=STORED)

    def to_json(self) -> str:
        """As it travels in the log: the fleet's numbers in full, so that later defaults don't alter it."""
        fleet = {name: getattr(self, name) for name in Rules.model_fields}
        fleet |= self.model_dump(include={"actions", "racks", "drains", "tuning"})
        return Rules(**fleet).model_dump_json(exclude_unset=True)
