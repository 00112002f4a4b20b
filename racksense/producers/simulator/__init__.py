"""A seeded, simulated GPU fleet with injected faults. It shares no thresholds with the detectors."""

from racksense.producers.simulator.faults import Injection
from racksense.producers.simulator.fleet import Fleet

__all__ = ["Fleet", "Injection"]
