"""Ranks hosts and clusters by risk, and proposes what to do about it."""
