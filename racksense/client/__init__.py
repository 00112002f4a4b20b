"""Sending commands to the pipeline and asking it about actions and racks, wherever it runs."""
