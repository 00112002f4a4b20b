"""The rules on one PDU: its breakers, their load, and the air around it."""

from racksense.config.rules import Thresholds
from racksense.inventory import Inventory
from racksense.processors.detection.context import Moment
from racksense.processors.detection.probe import Probe
from racksense.processors.detection.watch import Watch
from racksense.processors.signals import Condition, Rule
from racksense.processors.state import State
from racksense.schemas.facility import BankSample, PduSample
from racksense.schemas.findings import BankLoad
from racksense.schemas.telemetry import Reading

TRIPPED = Rule("breaker_tripped", "breaker_trip", "critical", metrics=("breaker_tripped",))
OVERLOADED = Rule("breaker_load", "breaker_overload", "warning", metrics=("current_amps",))
INLET_TEMPERATURE = Rule("inlet_temperature", "cooling", "critical", metrics=("temperature_celsius",))
HUMIDITY = Rule("humidity", "cooling", "warning", metrics=("humidity_percent",))

MAX_BANKS_PER_PDU = 256

# The correlator hears of a bank's load when it has moved by this share, and at least this often.
_NOTABLE_LOAD_CHANGE = 0.03
_LOAD_EVERY_MS = 30_000


def trip_advice(inventory: Inventory, feed: str) -> str:
    hosts = inventory.hosts_on_feed.get(feed, ())
    spared = sum(len(host.feeds) > 1 for host in hosts)
    effects = [
        f"Hosts that have no other feed: {len(hosts) - spared}." if spared < len(hosts) else "",
        f"Hosts whose redundancy is lost: {spared}." if spared else "",
    ]
    return " ".join(filter(None, [*effects, "Find the short or overload before you reset the breaker."]))


def check_inlet(probe: Probe, celsius: float | None, time_ms: int, limits: Thresholds) -> list[Condition]:
    bounds = (limits.inlet_lowest_celsius, limits.inlet_highest_celsius)
    return _check_range(probe, INLET_TEMPERATURE, "inlet air", celsius, "°C", bounds, time_ms, limits)


def _check_range(
    probe: Probe,
    rule: Rule,
    what: str,
    value: float | None,
    unit: str,
    bounds: tuple[float, float],
    time_ms: int,
    limits: Thresholds,
) -> list[Condition]:
    outside = None if value is None else not bounds[0] <= value <= bounds[1]
    level = "" if value is None else f" at {value:g} {unit}"
    text = f"{what}{level}, outside {bounds[0]:g} to {bounds[1]:g} {unit},"
    return probe.sustained(rule, outside, time_ms, limits.air_seconds, text)


class BankWatch(Probe, kw_only=True):
    rated_amps: float | None = None
    has_breaker_state: bool = False
    told: BankLoad | None = None

    def check(self, sample: BankSample, feed: str, moment: Moment, limits: Thresholds) -> list[Condition]:
        time_ms, amps = moment.time_ms, sample.current_amps
        self.rated_amps = sample.rated_amps or self.rated_amps
        self.has_breaker_state |= sample.breaker_tripped is not None
        advice = trip_advice(moment.context.inventory, feed) if sample.breaker_tripped or self.streaks else ""
        conditions = self.sustained(
            TRIPPED, sample.breaker_tripped, time_ms, 0, "the breaker is open", advice
        )
        high, what = None, "the load is high"
        if amps is not None and self.rated_amps:
            high = amps * 100 > self.rated_amps * limits.breaker_load_percent
            what = f"{amps:g} A is over {limits.breaker_load_percent:g} % of its {self.rated_amps:g} A"
        if amps is not None and feed in moment.context.inventory.hosts_on_feed:
            self._tell(
                BankLoad(time_ms, moment.outbox.cluster, feed, amps, self.rated_amps, self.has_breaker_state),
                moment,
            )
        return conditions + self.sustained(OVERLOADED, high, time_ms, limits.breaker_load_seconds, what)

    def interrupt(self) -> None:
        trip = self.streaks.get(TRIPPED.name)
        super().interrupt()
        if trip:  # A breaker stays open until someone says otherwise.
            self.streaks[TRIPPED.name] = trip

    def _tell(self, load: BankLoad, moment: Moment) -> None:
        told = self.told
        if (
            told is None
            or load.time_ms - told.time_ms >= _LOAD_EVERY_MS
            or abs(load.current_amps - told.current_amps) > _NOTABLE_LOAD_CHANGE * told.current_amps
        ):
            self.told = load
            moment.context.loads.append(load)


class Pdu(State):
    banks: dict[str, BankWatch] = {}
    air: Probe | None = None

    def watches(self) -> list[Watch]:
        return [*self.banks.values(), *filter(None, [self.air])]

    def follow(self, reading: Reading, moment: Moment) -> None:
        limits = moment.limits()
        for sample in reading.banks:
            if sample.name not in self.banks and len(self.banks) < MAX_BANKS_PER_PDU:
                self.banks[sample.name] = BankWatch()
            if (bank := self.banks.get(sample.name)) and bank.cadence.is_new(moment.time_ms):
                bank.hear(moment, limits)
                feed = f"{moment.outbox.source}/{sample.name}"
                conditions = bank.check(sample, feed, moment, limits) + bank.check_custom(
                    "bank", sample, moment
                )
                bank.judge(f"breaker/{feed}", sample, conditions, moment, limits)
        if reading.pdu:
            self._check_air(reading.pdu, moment, limits)

    def _check_air(self, sample: PduSample, moment: Moment, limits: Thresholds) -> None:
        air, name, time_ms = self.air or Probe(), moment.outbox.source, moment.time_ms
        if not air.cadence.is_new(time_ms):
            return
        self.air = air
        air.hear(moment, limits)
        bounds = (limits.humidity_lowest_percent, limits.humidity_highest_percent)
        conditions = check_inlet(air, sample.temperature_celsius, time_ms, limits)
        conditions += _check_range(
            air, HUMIDITY, "humidity", sample.humidity_percent, "%", bounds, time_ms, limits
        )
        racks = {host.rack for host in moment.context.inventory.hosts_on_pdu.get(name, ())}
        for condition in conditions:
            condition.name_after(name)
            condition.devices = tuple(f"rack/{rack}" for rack in racks if rack and len(racks) == 1)
        air.judge(f"pdu/{name}", sample, conditions + air.check_custom("pdu", sample, moment), moment, limits)
