"""Proposing actions and following them to their outcome: drains, failovers, tuning and proposals."""
