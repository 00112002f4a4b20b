"""What an operator runs once: replays, backups, the doctor, rule tests and the like."""
