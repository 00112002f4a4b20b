"""Deciding operators' commands, in the order of the log."""
