"""What every format is read into."""

from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from racksense.schemas.telemetry import GpuInfo

FACTS = frozenset(GpuInfo.__struct_fields__)  # A GPU's values that are not measurements.


class Kind(Enum):
    """What an observation is about, and so what its values are."""

    GPU = "gpu"  # any fields of GpuSample and GpuInfo, and dcgm_fields.INGREDIENTS
    HOST = "host"  # fields of HostSample
    EVENT = "event"  # the fields of one DeviceEvent
    DECISION = "decision"  # the fields of one Decision


class Device(NamedTuple):
    """As far as the file tells. The rest is settled once all files are read."""

    host: str | None = None
    uuid: str | None = None
    gpu_index: int | None = None
    label: str | None = None  # whatever else tells it from its neighbours, such as a PCI address
    instance: int | None = None  # of MIG
    cluster: str | None = None
    kind: Kind = Kind.GPU
    interval_ms: int | None = None  # how often its source means to report


# A time in milliseconds, a device, and values in the fields' own units. A value of None was reported as
# unknown, which is not the same as being left out.
Observation: TypeAlias = tuple[int, Device, dict[str, Any]]
