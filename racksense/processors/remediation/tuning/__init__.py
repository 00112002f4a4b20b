"""The ECN and flowlet tuners: a leaf's traffic in, proposed actions out."""

from racksense.processors.remediation.tuning.knobs import Traffic
from racksense.processors.remediation.tuning.tuners import Tuners, TunersState

__all__ = ["Traffic", "Tuners", "TunersState"]
