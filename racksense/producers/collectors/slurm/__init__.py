"""Slurm: its jobs, its planned reboots and its maintenance reservations."""
