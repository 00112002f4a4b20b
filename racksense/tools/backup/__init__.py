"""Backing up a data directory while its roles run, and restoring it."""
