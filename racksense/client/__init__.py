"""Sending commands to the pipeline and asking it about racks, wherever it runs."""
