"""Checks of everything that a config names. They run side by side, only read, and say what to do."""

from racksense.tools.doctor.checks import Check
from racksense.tools.doctor.examination import examine

__all__ = ["Check", "examine"]
