"""The fleet as it is meant to be: what exists, and what is connected to what."""

from racksense.inventory.graph import EMPTY, Host, Inventory, Link, Nic, Plan, SwitchTray

__all__ = ["EMPTY", "Host", "Inventory", "Link", "Nic", "Plan", "SwitchTray"]
