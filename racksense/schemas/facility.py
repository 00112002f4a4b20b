"""What PDUs and the controllers of hosts and racks report. Null means not reported."""

from msgspec import Struct


class BankSample(Struct, gc=False):
    """One bank of a PDU: the outlets behind one breaker."""

    name: str
    """As in the inventory's PDU/BANK."""
    breaker_tripped: bool | None = None
    """Null where the PDU reports no breaker state."""
    current_amps: float | None = None
    """The load."""
    rated_amps: float | None = None
    """The breaker's rating."""
    power_watts: float | None = None
    """Active power."""
    voltage_volts: float | None = None
    """RMS voltage."""


class PduSample(Struct, gc=False):
    """A PDU's inlet, and the air around it."""

    current_amps: float | None = None
    """On its most loaded phase."""
    power_watts: float | None = None
    """Active power, over all phases."""
    voltage_volts: float | None = None
    """RMS voltage."""
    temperature_celsius: float | None = None
    """Its warmest probe."""
    humidity_percent: float | None = None
    """Relative humidity."""


class PartSample(Struct, gc=False):
    """One part of a host, tray or rack, as its controller sees it."""

    kind: str
    """`fan`, `power_supply` (shelves too), `leak_detector`, `coolant`, `inlet` (air) or `chassis`."""
    name: str
    """Unique among the source's parts of this kind."""
    failed: bool | None = None
    """The controller calls it critical. For a leak detector: it is wet."""
    speed_rpm: float | None = None
    """A fan's speed."""
    power_watts: float | None = None
    """A power supply's output."""
    flow_liters_per_minute: float | None = None
    """Coolant flow."""
    temperature_celsius: float | None = None
    """Of the coolant's supply, or of the inlet air."""


class Firmware(Struct, gc=False):
    """The firmware of one component."""

    component: str
    """The same on all trays of a kind, such as BMC."""
    version: str
    """Free text."""
