"""The scoreboard: racksense beside Prometheus and Alertmanager, on the same simulated faults."""
