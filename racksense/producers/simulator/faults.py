"""What can be made to go wrong."""

from typing import Literal, NamedTuple

Kind = Literal["clogged_heat_sink", "double_bit_error", "off_the_bus", "host_down"]


class Injection(NamedTuple):
    kind: Kind
    host: str
    gpu: int | None
    start_seconds: float  # from the fleet's start
    end_seconds: float

    def holds(self, elapsed_seconds: float) -> bool:
        return self.start_seconds <= elapsed_seconds < self.end_seconds
